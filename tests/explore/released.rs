//! Schedules that a release has printed keep their meaning.

use membroker::explore::{Explorer, Run};
use membroker::{Admin, Backend, Envelope, Error, QueueConfig, runtime};

use crate::mishaps::call;
use crate::support::*;

/// A supervised process that exits at any error, and sends each job on once more.
async fn tell_how_it_went(run: Run) -> Outcome {
    let db = set_up(&run, &["q", "out"]).await?;
    serve(&run, "p", "q", &db, |process, db, job| async move {
        drop(process.stopping());
        db.note("start");
        call("db/save")
            .await
            .then_some(())
            .ok_or(Error::backend("down"))?;
        process.publish(&Envelope::new("out", ""), None).await?;
        match job.envelope().attempt {
            1 => job.retry_after(SECOND).await,
            _ => job.ack().await,
        }
    });
    run.backend().declare(&[QueueConfig::new("out")]).await?;
    run.finish_on(&["q"]).await?;
    let (starts, sent) = (db.count("start"), run.backend().pending("out"));
    Err(format!("<{starts} starts, {sent} sent>").into())
}

#[test]
fn each_kind_of_mishap_does_what_it_did_when_its_schedule_was_printed() {
    for line in include_str!("released.txt").lines() {
        let (schedule, how_it_went) = line.split_once(' ').unwrap();
        let found = check(Explorer::thorough().replay(schedule), tell_how_it_went).unwrap_err();
        assert_mentions(found, &[how_it_went]);
    }
}

#[test]
fn a_point_that_came_late_in_a_longer_quiet_is_still_struck() {
    let found = check(
        Explorer::thorough().replay("p:call:db:100:fails"),
        async |run| {
            run.backend().declare(&[QueueConfig::new("q")]).await?;
            let db = Db::default();
            let theirs = db.clone();
            run.spawn("p", move |process| {
                let db = theirs.clone();
                async move {
                    process.publish(&Envelope::new("q", ""), None).await?;
                    process.purge("q").await?;
                    while call("db").await {
                        runtime::sleep(SECOND).await;
                    }
                    db.note("struck");
                    Ok::<_, Error>(())
                }
            });
            run.finish().await?;
            (db.count("struck") == 0)
                .then_some(())
                .ok_or("it struck".into())
        },
    );
    assert_mentions(
        found.unwrap_err(),
        &["its 100th call to `db` fail", "it struck"],
    );
}
