//! `real_io`, with threads and a lock in the place of a database. `examples/postgres` has a real one.

use std::sync::Arc;
use std::time::Duration;

use futures::lock::Mutex;
use futures_timer::Delay;
use membroker::explore::{Explorer, Run, effect};
use membroker::{Backend, Envelope, Error, QueueConfig, Worker, runtime};

use crate::support::*;

const MILLI: Duration = Duration::from_millis(1);

fn explorer() -> Explorer {
    Explorer::thorough().real_io()
}

#[test]
fn effects_take_turns_however_long_each_takes_and_the_clock_stands_still() {
    check(explorer().max_mishaps(0), async |run| {
        let (order, start) = (
            Arc::new(std::sync::Mutex::new(String::new())),
            runtime::now(),
        );
        let exits = [("a", 9), ("b", 1), ("c", 4)].map(|(name, millis)| {
            let order = Arc::clone(&order);
            run.spawn(name, move |_| {
                let order = Arc::clone(&order);
                async move {
                    for _ in 0..2 {
                        let query = effect("inner", Delay::new(millis * MILLI));
                        effect("outer", query).await;
                        order.lock().unwrap().push_str(name);
                    }
                    Ok::<_, Error>(())
                }
            })
        });
        let own = runtime::timeout(MILLI, effect("own", Delay::new(5 * MILLI)));
        own.await?;
        futures::future::join_all(exits).await;
        assert_eq!(
            (&**order.lock().unwrap(), runtime::now()),
            ("abcabc", start)
        );
        Ok(())
    })
    .unwrap();
}

#[test]
fn handlers_that_share_a_lock_pass_every_mishap_since_a_crash_frees_it_and_a_wait_lets_time_pass() {
    let row = Arc::new(Mutex::new(()));
    let summary = check(explorer().max_mishaps(1), async |run| {
        set_up(&run, &["q"]).await?;
        run.backend().publish(&Envelope::new("q", ""), None).await?;
        let row = Arc::clone(&row);
        run.spawn("w", move |process| {
            let row = Arc::clone(&row);
            Worker::new(process, QueueConfig::new("q")).run(move |_| {
                let row = Arc::clone(&row);
                async move {
                    let locked = effect("select for update", row.lock()).await;
                    effect("commit", async { drop(locked) }).await;
                    Ok(())
                }
            })
        });
        run.finish().await?;
        assert_eq!(run.backend().stats("q").succeeded, 2);
        Ok(())
    });
    assert!(summary.unwrap().runs > 40);
}

#[test]
fn what_a_crashed_process_spawns_or_publishes_as_it_is_dropped_has_no_effect() {
    struct LastWords(membroker::explore::Process, Db);

    impl Drop for LastWords {
        fn drop(&mut self) {
            let (db, job) = (self.1.clone(), Envelope::new("q", ""));
            db.note("dropped");
            runtime::spawn(async move { db.note("spawned") });
            let _ = futures::FutureExt::now_or_never(self.0.publish(&job, None));
        }
    }

    check(
        explorer().replay("p:step:query:1:crash-before"),
        async |run| {
            let db = set_up(&run, &["q"]).await?;
            let theirs = db.clone();
            let exit = run.spawn("p", move |process| {
                let words = LastWords(process, theirs.clone());
                async move {
                    effect("query", async {}).await;
                    std::mem::forget(words);
                    Ok::<_, Error>(())
                }
            });
            exit.await;
            assert_eq!(["dropped", "spawned"].map(|it| db.count(it)), [1, 0]);
            assert_eq!(run.backend().pending("q"), 1);
            Ok(())
        },
    )
    .unwrap();
}

#[test]
fn a_query_that_is_merely_slow_fails_no_run() {
    check(explorer().replay("w:receive:q:1:stall"), async |run| {
        set_up(&run, &["q"]).await?;
        run.spawn("w", |process| {
            let worker = Worker::new(process, QueueConfig::new("q")).max_attempts(1);
            worker.timeout(2 * SECOND).run(async |_| {
                effect("query", Delay::new(400 * MILLI)).await;
                Ok(())
            })
        });
        run.finish().await?;
        (run.backend().dead_letters("q").is_empty())
            .then_some(())
            .ok_or("it timed out".into())
    })
    .unwrap();
}

async fn one_query(run: Run, name: &'static str) -> Outcome {
    let exit = run.spawn("p", move |_| async move {
        effect(name, async {}).await;
        Ok::<_, Error>(())
    });
    exit.await;
    Ok(())
}

#[test]
fn a_point_that_is_missed_only_makes_the_search_not_exhaustive() {
    let mut name = "first";
    let summary = check(explorer(), async |run| {
        one_query(run, std::mem::replace(&mut name, "later")).await
    });
    assert_mentions(
        summary.unwrap(),
        &["not exhaustive", "kept 5 runs from a planned point"],
    );
}

#[test]
fn an_effect_that_never_returns_is_named_also_in_a_process_with_no_job() {
    let found = check(
        explorer().backend(impatient_backend().wait_timeout(2 * SECOND)),
        async |run| {
            run.spawn("relay", |_| {
                effect("db/poll", std::future::pending::<membroker::Result<()>>())
            });
            Ok(run.finish().await?)
        },
    );
    assert_mentions(
        found.unwrap_err(),
        &["got stuck", "`db/poll` never returned"],
    );
}

#[cfg(feature = "tokio")]
#[test]
fn on_paused_tokio_it_fails_with_the_cure() {
    let found = check_on_paused_tokio(explorer(), async |run| one_query(run, "query").await);
    assert_mentions(found.unwrap_err(), &["Remove `start_paused = true`"]);
}

#[cfg(feature = "tokio")]
#[tokio::test(flavor = "multi_thread")]
async fn workers_in_a_join_set_fail_at_once_with_the_cause_and_the_cure() {
    let found = explorer().check(async |run| {
        set_up(&run, &["q"]).await?;
        run.spawn("shop", |process| async move {
            let mut workers = tokio::task::JoinSet::new();
            workers.spawn(Worker::new(process, QueueConfig::new("q")).run(async |_| Ok(())));
            workers.join_next().await.unwrap().unwrap()
        });
        Ok(run.finish().await?)
    });
    let cure = [
        "`shop` reads a queue in a task that no process owns",
        "JoinSet",
        "runtime::spawn",
    ];
    assert_mentions(found.await.unwrap_err(), &cure);
}
