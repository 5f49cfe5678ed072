use membroker::explore::{Counterexample, Exit, Explorer, Mishap, Process, Run, Summary};

use crate::support::*;

async fn charges_with_no_key(run: Run) -> Outcome {
    let db = set_up(&run, &["orders"]).await?;
    serve(
        &run,
        "billing",
        "orders",
        &db,
        |process, db, job| async move {
            db.write(&process, "charge").await;
            job.ack().await
        },
    );
    run.finish().await?;
    db.expect_once("charge")
}

#[test]
fn a_report_has_the_mishaps_the_failure_the_timeline_and_the_replay() {
    let found = check(Explorer::new(), charges_with_no_key).unwrap_err();
    assert_eq!(without_ids(&found), include_str!("report.txt").trim_end());
    assert_eq!(format!("{found:?}"), found.to_string());
}

#[test]
fn the_public_types_cross_threads_and_so_does_a_search() {
    fn shareable<T: std::fmt::Debug + Send + Sync + 'static>() {}
    shareable::<(
        Explorer,
        Run,
        Process,
        Exit,
        Mishap,
        Summary,
        Counterexample,
    )>();
    let search = Explorer::new().check(charges_with_no_key);
    assert!(async_std::task::block_on(async_std::task::spawn(search)).is_err());
}
