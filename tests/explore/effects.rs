//! `effect` and `try_effect`, in and outside a process.

use std::convert::Infallible;
use std::io;
use std::rc::Rc;
use std::sync::Arc;

use futures::FutureExt;
use membroker::BoxedError;
use membroker::explore::{Explorer, Mishap, effect, try_effect};

use crate::mishaps::call;
use crate::support::*;

#[test]
fn an_effect_is_just_its_future_outside_a_run() {
    let failing = try_effect("db/save", async {
        Err::<(), BoxedError>(std::fmt::Error.into())
    });
    assert!(
        failing
            .now_or_never()
            .unwrap()
            .unwrap_err()
            .is::<std::fmt::Error>()
    );
    assert_eq!(effect("add", async { 1 + 1 }).now_or_never(), Some(2));
}

#[test]
fn an_effect_is_send_if_its_future_is_whatever_that_gives() {
    fn send<F: Future + Send>(future: F) -> F::Output {
        future.now_or_never().unwrap()
    }
    assert_eq!(*send(effect("one", async { Rc::new(1) })), 1);
    let two = async { Ok::<_, Box<dyn std::error::Error>>(Rc::new(2)) };
    assert_eq!(*send(try_effect("two", two)).unwrap(), 2);
}

#[test]
fn a_crash_just_after_an_effect_does_not_free_the_lock_that_it_took() {
    let explorer = Explorer::thorough().replay("p:step:lock:1:crash-after");
    let found = check(explorer, async |run| {
        let row = Arc::new(futures::lock::Mutex::new(()));
        let exit = run.spawn("p", move |_| {
            let row = Arc::clone(&row);
            effect("lock", async move { row.try_lock_owned() })
                .map(|it| it.map(drop).ok_or("still locked"))
        });
        exit.await;
        Ok(())
    });
    assert_mentions(found.unwrap_err(), &["still locked"]);
}

#[test]
fn a_failed_effect_does_not_run_and_an_unconfirmed_one_does_and_says_so() {
    for (mishap, runs, words) in [
        ("fails", 0, "had no effect"),
        ("unconfirmed", 1, "answer was lost"),
    ] {
        let explorer = Explorer::thorough().replay(&format!("p:call:db:1:{mishap}"));
        let found = check(explorer, async |run| {
            let db = Db::default();
            let theirs = db.clone();
            let exit = run.spawn("p", move |_| {
                let db = theirs.clone();
                let write = async move { io::Result::Ok(db.insert("row").then(|| db.note("row"))) };
                try_effect("db", write).map(|made| made.err().map(drop).ok_or("it worked"))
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
    let explorer = Explorer::thorough().replay("p:call:db/save:2:down-1s");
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
