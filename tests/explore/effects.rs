//! `effect` and `try_effect`, in and outside a process.

use std::convert::Infallible;

use futures::FutureExt;
use membroker::JobError;
use membroker::explore::{Explorer, Mishap, effect, try_effect};

use crate::support::*;
use crate::thorough::call;

#[test]
fn an_effect_is_just_its_future_outside_a_run_and_gives_its_own_error_back() {
    let failing = try_effect("db/save", async { Err::<(), _>(std::fmt::Error) });
    let error = failing.now_or_never().unwrap().unwrap_err();
    assert!(
        std::error::Error::source(&error)
            .unwrap()
            .is::<std::fmt::Error>()
    );
    assert_mentions(
        JobError::from(error),
        &["`db/save` failed: an error occurred"],
    );
    assert_eq!(effect("add", async { 1 + 1 }).now_or_never(), Some(2));
}

#[test]
fn a_failed_effect_does_not_run_and_an_unconfirmed_one_does_and_says_so() {
    for (mishap, runs, words) in [
        ("fails", 0, "had no effect"),
        ("unconfirmed", 1, "answer was lost"),
    ] {
        let explorer = Explorer::new().replay(&format!("p:call:db:1:{mishap}"));
        let found = check(explorer, async |run| {
            let db = Db::default();
            let theirs = db.clone();
            let exit = run.spawn("p", move |_| {
                let db = theirs.clone();
                let write =
                    async move { Ok::<_, Infallible>(db.insert("row").then(|| db.note("row"))) };
                try_effect("db", write)
                    .map(|made| made.unwrap_err().into_inner().map_or(Ok(()), Err))
            });
            exit.await;
            Err(format!("rows: {}", db.count("row")).into())
        });
        assert_mentions(found.unwrap_err(), &[words, &format!("rows: {runs}")]);
    }
}

#[tokio::test(start_paused = true)]
async fn an_effect_in_a_task_that_no_process_owns_fails_the_run_and_names_the_cure() {
    let found = Explorer::thorough().check(async |run| {
        run.spawn("p", |process| async move {
            process.step("start").await;
            tokio::spawn(call("db/save")).await.map(drop)
        })
        .await;
        Ok(())
    });
    let cure = [
        "`db/save` ran in a task that no process owns",
        "runtime::spawn",
    ];
    assert_mentions(found.await.unwrap_err(), &cure);
    assert!(tokio::spawn(call("db/save")).await.unwrap());
}

#[test]
fn a_call_that_fails_without_running_has_one_line() {
    let explorer = Explorer::new().replay("p:call:db/save:2:down-1s");
    let found = check(explorer, async |run| {
        let exit = run.spawn("p", |_| async {
            let outcomes = [
                call("db/save").await,
                call("db/save").await,
                call("db/save").await,
            ];
            Err(format!("{outcomes:?}"))
        });
        exit.await;
        Ok(())
    });
    let text = found.unwrap_err().to_string();
    assert_mentions(&text, &["[true, false, false]", "finds `db` still down"]);
    assert_eq!(text.matches("does step").count(), 1, "{text}");
}

#[test]
fn a_crash_just_after_an_effect_keeps_its_work_and_is_not_tried_after_a_plain_step() {
    let explorer = Explorer::thorough()
        .only([Mishap::CrashAfter])
        .max_mishaps(1);
    let mut seen = Vec::new();
    let summary = check(explorer, async |run| {
        let db = Db::default();
        let theirs = db.clone();
        let exit = run.spawn("p", move |process| {
            let db = theirs.clone();
            async move {
                process.step("plain").await;
                effect("write", async { db.note("write") }).await;
                db.note("after");
                Ok::<_, Infallible>(())
            }
        });
        exit.await;
        seen.push(["write", "after"].map(|it| db.count(it)));
        Ok(())
    });
    summary.unwrap();
    assert_eq!(seen, [[1, 1], [2, 1]]);
}
