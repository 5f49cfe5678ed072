//! What a crash stops, and what a run leaves behind.

use std::future::pending;
use std::sync::Arc;

use futures::{FutureExt, StreamExt};
use membroker::explore::{Explorer, Mishap, Run};
use membroker::{Backend, Envelope, Error, QueueConfig, runtime};

use crate::support::*;

struct NoteOnDrop(Db);

impl Drop for NoteOnDrop {
    fn drop(&mut self) {
        self.0.note("dropped");
    }
}

#[test]
fn a_crash_stops_siblings_tasks_and_holds_and_runs_no_destructor_until_the_run_is_over() {
    let db = Db::default();
    let outcome = check(
        Explorer::thorough().replay("p:step:first:1:crash-before"),
        async |run| {
            let (theirs, start) = (db.clone(), runtime::now());
            let exit = run.spawn("p", move |process| {
                let db = theirs.clone();
                async move {
                    if !db.insert("started") {
                        return Ok::<_, Error>(());
                    }
                    let (_guard, task_db) = (NoteOnDrop(db.clone()), db.clone());
                    runtime::spawn(runtime::sleep(SECOND / 2).map(move |()| task_db.note("task")));
                    let first = runtime::hold(process.step("first"));
                    futures::join!(first, db.write(&process, "sibling"));
                    Ok(())
                }
            });
            exit.await;
            assert_eq!(runtime::now() - start, SECOND);
            assert_eq!(
                ["sibling", "task", "dropped"].map(|effect| db.count(effect)),
                [0; 3]
            );
            Ok(())
        },
    );
    outcome.unwrap();
    assert_eq!(db.count("dropped"), 1);
}

#[test]
fn a_dead_process_is_told_of_no_failure_and_a_destructor_that_panics_at_the_end_is_no_alarm() {
    struct PanicOnDrop;

    impl Drop for PanicOnDrop {
        fn drop(&mut self) {
            std::panic::resume_unwind(Box::new("dropped"));
        }
    }

    let outcome = check(
        Explorer::thorough()
            .without(Mishap::Fails)
            .without(Mishap::Down),
        async |run| {
            let db = Db::default();
            let theirs = db.clone();
            run.spawn("p", move |process| {
                let db = theirs.clone();
                async move {
                    let _guard = PanicOnDrop;
                    let sibling = async { process.fails("gateway").then(|| db.note("failure")) };
                    futures::join!(process.step("first"), sibling, pending::<()>());
                    Ok::<_, Error>(())
                }
            });
            run.finish().await?;
            assert_eq!(db.count("failure"), 0);
            Ok(())
        },
    );
    outcome.unwrap();
}

#[test]
fn a_stall_passes_inside_a_hold_which_then_keeps_the_clock_still_again() {
    let outcome = check(impatient().replay("p:step:query:1:stall"), async |run| {
        let start = runtime::now();
        let exit = run.spawn("p", |process| async move {
            let query = runtime::hold(async {
                process.step("query").await;
                futures_timer::Delay::new(SECOND / 200).await;
            });
            runtime::timeout(2 * SECOND, query).await
        });
        exit.await;
        assert_eq!(runtime::now() - start, SECOND);
        Ok(())
    });
    outcome.unwrap();
}

#[test]
fn a_process_that_returns_loses_its_tasks_and_its_connection() {
    let outcome = check(Explorer::thorough().max_mishaps(0), async |run| {
        let db = set_up(&run, &["q"]).await?;
        let (theirs, backend) = (db.clone(), run.backend().clone());
        let exit = run.spawn("p", move |process| {
            let (guard, backend) = (NoteOnDrop(theirs.clone()), backend.clone());
            async move {
                std::mem::forget(process.consume(&QueueConfig::new("q")).await?.next().await);
                runtime::spawn(pending().map(move |()| drop(guard)));
                assert_eq!(backend.stats("q").in_flight, 1);
                Ok::<_, Error>(())
            }
        });
        exit.await;
        assert_eq!((run.backend().pending("q"), db.count("dropped")), (1, 1));
        Ok(())
    });
    outcome.unwrap();
}

#[test]
fn finish_waits_for_work_that_comes_after_the_ack() {
    let outcome = check(Explorer::thorough().max_mishaps(0), async |run| {
        let db = set_up(&run, &["a", "b"]).await?;
        serve(&run, "first", "a", &db, |process, _, job| async move {
            job.ack().await?;
            runtime::sleep(59 * SECOND).await;
            process
                .publish(&Envelope::new("b", ""), Some(3_600 * SECOND))
                .await
        });
        serve(&run, "second", "b", &db, |_, _, job| job.ack());
        run.finish().await?;
        assert_eq!(run.backend().stats("b").succeeded, 1);
        Ok(())
    });
    outcome.unwrap();
}

#[test]
fn no_run_hangs_wherever_it_waits() {
    let waits_for_nothing = async |run: Run| {
        run.spawn("spinner", |process| async move {
            while !process.fails("never") {
                process.step("spin").await;
            }
            Ok::<_, Error>(())
        });
        pending().await
    };
    for found in [
        check(impatient(), waits_for_nothing),
        check_on_paused_tokio(impatient(), waits_for_nothing),
    ] {
        let text = found.unwrap_err().to_string();
        assert_mentions(&text, &["the run got stuck", "more lines"]);
        // The loop is named only once it has gone round often, which takes real time.
        let causes = ["`spinner` repeats its", "waiting for something else"];
        assert!(causes.iter().any(|it| text.contains(it)), "{text}");
        assert!(text.lines().count() < 60, "{text}");
    }
}

#[test]
fn finish_gives_stuck_for_the_test_to_look_at() {
    let outcome = check(impatient().max_mishaps(0), async |run| {
        set_up(&run, &["unread"]).await?;
        run.spawn("p", |process| async move { process.declare(&[]).await });
        assert_mentions(run.finish().await.unwrap_err(), &["which has no consumer"]);
        Ok(())
    });
    outcome.unwrap();
}

#[cfg(feature = "tokio")]
#[tokio::test(start_paused = true)]
async fn tokios_own_tasks_and_sleeps_work_and_none_outlives_its_run() {
    let scenario = async |run: Run| {
        let db = set_up(&run, &["orders"]).await?;
        let theirs = db.clone();
        run.supervise("billing", move |process| {
            let db = theirs.clone();
            let worker = tokio::spawn(async move {
                let mut jobs = process.consume(&QueueConfig::new("orders")).await?;
                while let Some(job) = jobs.next().await {
                    tokio::time::sleep(10 * SECOND).await;
                    db.write_once(&process, "charge", "order 42").await;
                    job?.ack().await?;
                }
                Ok::<_, Error>(())
            });
            worker.map(Result::unwrap)
        });
        run.finish().await?;
        db.expect_once("charge")
    };
    assert!(brief().check(scenario).await.unwrap().runs > 100);
    tokio::task::yield_now().await;
    assert_eq!(
        tokio::runtime::Handle::current()
            .metrics()
            .num_alive_tasks(),
        0
    );
}

#[test]
fn a_search_that_is_cancelled_at_any_poll_leaves_nothing() {
    for polls in 1..40 {
        let token = Arc::new(());
        let mut search = Box::pin(Explorer::thorough().check(async |run| {
            let token = Arc::clone(&token);
            run.spawn("p", move |process| {
                let token = Arc::clone(&token);
                async move {
                    for _ in 0..200 {
                        process.step("step").await;
                        runtime::sleep(SECOND).await;
                    }
                    drop(token);
                    Ok::<_, Error>(())
                }
            })
            .await;
            Ok(())
        }));
        assert!((0..polls).all(|_| (&mut search).now_or_never().is_none()));
        drop(search);
        assert_eq!(Arc::strong_count(&token), 1);
    }
}
