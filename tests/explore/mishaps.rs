//! What a search does with each mishap, and what it must not call a bug.

use std::cell::Cell;
use std::time::Duration;

use futures::{FutureExt, StreamExt};
use membroker::explore::{Explorer, Mishap, Run, effect, try_effect};
use membroker::{Backend, Envelope, Error, QueueConfig, Worker, runtime};

use crate::support::*;

fn replay(schedule: &str, scenario: impl AsyncFnMut(Run) -> Outcome) {
    check(Explorer::thorough().replay(schedule), scenario).unwrap();
}

pub async fn call(name: &str) -> bool {
    try_effect(name, async { std::io::Result::Ok(()) })
        .await
        .is_ok()
}

#[test]
fn a_lost_update_between_jobs_that_are_seconds_apart_is_found_and_each_line_names_its_job() {
    let found = check(Explorer::thorough(), async |run| {
        let db = set_up(&run, &["q"]).await?;
        let second = Envelope::new("q", "order 43");
        run.backend().publish(&second, Some(SECOND * 5 / 2)).await?;
        let theirs = db.clone();
        run.spawn("w", move |process| {
            let db = theirs.clone();
            Worker::new(process, QueueConfig::new("q")).run(move |job| {
                let db = db.clone();
                async move {
                    let balance = effect("load", async { db.count("deposit") }).await;
                    effect("save", async {
                        if db.insert(&text(&job)) && db.count("deposit") == balance {
                            db.note("deposit");
                        }
                    })
                    .await;
                    Ok(())
                }
            })
        });
        run.finish().await?;
        (db.count("deposit") == 2)
            .then_some(())
            .ok_or("a deposit is lost".into())
    });
    let lines = [
        "step `save`  [________ #1 order 42]",
        "step `save`  [________ #1 order 43]",
    ];
    assert_mentions(without_ids(&found.unwrap_err()), &lines);
}

#[test]
fn a_panic_fails_the_run_in_a_supervised_process_its_tasks_and_a_handler() {
    let in_a_task = async |run: Run| {
        set_up(&run, &["q"]).await?;
        run.supervise("p", |process| async move {
            runtime::spawn(async move {
                let mut jobs = process.consume(&QueueConfig::new("q")).await.unwrap();
                while let Some(job) = jobs.next().await {
                    job.unwrap().ack().await.unwrap();
                }
            });
            std::future::pending::<membroker::Result<()>>().await
        });
        Ok(run.finish().await?)
    };
    let found = check(Explorer::thorough(), in_a_task).unwrap_err();
    assert_mentions(found, &["`p` panicked, or one of its tasks did"]);

    let in_a_handler = async |run: Run| {
        set_up(&run, &["q"]).await?;
        run.supervise("p", |process| {
            Worker::new(process, QueueConfig::new("q")).run(async |job| {
                assert!(job.attempt > 1, "too early");
                Ok(())
            })
        });
        Ok(run.finish().await?)
    };
    let found = check(Explorer::thorough(), in_a_handler).unwrap_err();
    assert_mentions(found, &["a handler in `p` panicked", "too early"]);
}

#[test]
fn a_relay_that_tries_again_after_two_minutes_is_only_slow() {
    let scenario = async |run: Run| {
        let db = set_up(&run, &["orders", "events"]).await?;
        serve(&run, "orders", "orders", &db, |_, _, job| job.ack());
        serve(&run, "events", "events", &db, |_, db, job| async move {
            db.note("relayed");
            job.ack().await
        });
        run.spawn("relay", |process| async move {
            while process
                .publish(&Envelope::new("events", ""), None)
                .await
                .is_err()
            {
                runtime::sleep(2 * MINUTE).await;
            }
            Ok::<_, Error>(())
        });
        run.finish().await?;
        (db.count("relayed") > 0)
            .then_some(())
            .ok_or("job lost".into())
    };
    check(Explorer::thorough().max_runs(500), scenario).unwrap();
}

#[test]
fn a_loop_with_no_pause_outlasts_every_lasting_mishap() {
    let summary = check(Explorer::thorough().max_mishaps(1), async |run| {
        run.backend().declare(&[QueueConfig::new("q")]).await?;
        run.spawn("p", |process| async move {
            while !call("db/save").await {}
            while process
                .publish(&Envelope::new("q", ""), None)
                .await
                .is_err()
            {}
            Ok::<_, Error>(())
        })
        .await;
        Ok(())
    });
    assert!(summary.unwrap().exhaustive);
}

#[test]
fn a_job_that_is_retried_every_half_second_while_its_dependency_is_down_is_no_runaway() {
    replay("w:call:db:1:down", async |run| {
        set_up(&run, &["q"]).await?;
        run.spawn("w", |process| {
            let worker = Worker::new(process, QueueConfig::new("q")).max_attempts(u32::MAX);
            let handler = async |_| call("db").await.then_some(()).ok_or("down".into());
            worker.backoff(|_| SECOND / 2).run(handler)
        });
        run.finish().await?;
        assert_eq!(run.backend().succeeded("q")[0].attempt, 14_401);
        Ok(())
    });
}

#[test]
fn a_poller_offers_three_rounds_and_is_never_stuck_however_long_it_ticks() {
    let scenario = async |run: Run| {
        run.spawn("poller", |_| async {
            loop {
                call("db/poll").await;
                runtime::sleep(SECOND).await;
            }
            #[expect(unreachable_code, reason = "it gives the error a type")]
            Ok::<_, Error>(())
        });
        Ok(run.finish().await?)
    };
    let explorer = Explorer::thorough().max_mishaps(1);
    let summary = check_on_paused_tokio(explorer, scenario).unwrap();
    assert_eq!((summary.runs, summary.exhaustive), (1 + 3 * (5 + 3), true));
    assert_mentions(summary, &["as a poller does, only the first three"]);

    let backend = membroker::MemoryBackend::builder().wait_timeout(SECOND / 5);
    let for_a_day = Explorer::thorough()
        .backend(backend)
        .replay("poller:call:db/poll:1:down-24h");
    check(for_a_day, scenario).unwrap();
}

#[test]
fn a_dependency_goes_down_for_every_name_and_process_and_finish_waits_it_out() {
    replay("a:call:db/load:1:down-10m", async |run| {
        let a = run.spawn("a", |process| async move {
            assert!(!call("db/load").await && process.fails("db") && call("dbx/load").await);
            Ok::<_, Error>(())
        });
        a.await;
        assert!(call("db/load").await, "nothing befalls the test's own");
        run.spawn("b", |_| async {
            assert!(!call("db/save").await);
            runtime::sleep(10 * MINUTE).await;
            assert!(call("db/save").await);
            Ok::<_, Error>(())
        });
        run.finish().await?;
        assert_eq!(run.backend().elapsed(), 11 * MINUTE);
        Ok(())
    });
}

#[test]
fn an_outage_and_a_block_last_a_minute_spare_the_test_and_fold_into_one_line() {
    for (mishap, can_declare) in [("outage", false), ("blocked", true)] {
        let explorer = Explorer::thorough().replay(&format!("p:publish:q:1:{mishap}"));
        let found = check(explorer, async |run| {
            set_up(&run, &["q"]).await?;
            let exit = run.spawn("p", move |process| async move {
                process
                    .publish(&Envelope::new("q", ""), None)
                    .await
                    .unwrap_err();
                assert_eq!(process.declare(&[]).await.is_ok(), can_declare);
                while process
                    .publish(
                        &Envelope::new("q", "x").with_id(membroker::Uuid::nil()),
                        None,
                    )
                    .await
                    .is_err()
                {
                    runtime::sleep(SECOND).await;
                }
                Ok::<_, Error>(())
            });
            runtime::sleep(SECOND / 2).await;
            run.backend().publish(&Envelope::new("q", ""), None).await?;
            exit.await;
            Err(format!("it took {:?}", run.backend().elapsed()).into())
        });
        let text = found.unwrap_err().to_string();
        assert_mentions(&text, &["it took 60s", "59 times"]);
        assert!(text.lines().count() < 30, "{text}");
    }
}

#[test]
fn an_echo_comes_as_redelivered_and_takes_up_no_slot_meanwhile() {
    replay("p:ack:q:1:echo", async |run| {
        set_up(&run, &["q"]).await?;
        run.backend()
            .publish(&Envelope::new("q", "next"), None)
            .await?;
        run.spawn("p", |process| async move {
            let mut jobs = process
                .consume(&QueueConfig::new("q").with_prefetch(1))
                .await?;
            for expected in [("order 42", false), ("next", false), ("order 42", true)] {
                let job = jobs.next().await.unwrap()?;
                assert_eq!((&*text(job.envelope()), job.redelivered()), expected);
                job.ack().await?;
            }
            Ok::<_, Error>(())
        })
        .await;
        assert_eq!(run.backend().elapsed(), 120 * MINUTE);
        Ok(())
    });
}

#[test]
fn a_deploy_kills_after_thirty_seconds_and_starts_the_process_again_however_it_ended() {
    for (lingers, second_start) in [(Duration::ZERO, 1), (MINUTE, 31)] {
        replay("p:step:work:1:deploy", async |run| {
            let start = runtime::now();
            run.spawn("p", move |process| async move {
                let stopping = process.stopping();
                process.step("work").await;
                if stopping.now_or_never().is_none() {
                    return Ok(());
                }
                runtime::sleep(lingers).await;
                Err("interrupted")
            })
            .await;
            assert_eq!(runtime::now() - start, second_start * SECOND);
            Ok(())
        });
    }
}

#[test]
fn a_search_in_which_nothing_can_happen_fails_unless_that_was_asked_for() {
    let runs = Cell::new(0);
    let scenario = async |run: Run| {
        runs.set(runs.get() + 1);
        run.spawn("p", |process| async move {
            process.fails("db").then_some("down").map_or(Ok(()), Err)
        })
        .await;
        Ok(())
    };
    let nothing = Explorer::thorough()
        .without(Mishap::Fails)
        .without(Mishap::Down);
    assert_mentions(
        check(nothing.clone(), &scenario).unwrap_err(),
        &["No mishap can happen"],
    );
    check(nothing.max_mishaps(0), &scenario).unwrap();
    assert_eq!(runs.get(), 2);
}

#[test]
fn finish_on_ends_beside_a_nightly_job_and_one_mishap_forks_its_chain() {
    let found = check(Explorer::thorough(), async |run| {
        set_up(&run, &["nightly", "other"]).await?;
        run.spawn("cron", |process| async move {
            let worker = Worker::new(process.clone(), QueueConfig::new("nightly"));
            let next = Envelope::new("nightly", "tomorrow");
            worker
                .run(async |_| Ok(process.publish(&next, Some(24 * 60 * MINUTE)).await?))
                .await
        });
        run.finish_on(&["other"]).await?;
        match run.backend().scheduled("nightly").len() {
            1 => Ok(()),
            chains => Err(format!("there are {chains} chains").into()),
        }
    });
    let found = found.unwrap_err();
    assert_eq!(found.mishaps().len(), 1);
    assert_mentions(
        found,
        &["there are 2 chains", "sent round to count interruption 1"],
    );
}

#[test]
fn a_failure_that_only_the_long_quiet_shows_still_replays() {
    let scenario = async |run: Run| {
        let db = set_up(&run, &["q"]).await?;
        serve(&run, "p", "q", &db, |process, db, job| async move {
            job.ack().await?;
            let (is_slow, is_twice) = (process.fails("slow"), process.fails("twice"));
            if is_slow {
                runtime::sleep(2 * MINUTE).await;
            }
            db.note("work");
            if is_twice {
                runtime::sleep(2 * MINUTE).await;
                db.note("work");
            }
            Ok(())
        });
        run.finish().await?;
        db.expect_once("work")
    };
    let others = [
        Mishap::CrashAfter,
        Mishap::Unconfirmed,
        Mishap::CutAfter,
        Mishap::Echo,
    ];
    let explorer = others
        .into_iter()
        .fold(Explorer::thorough(), Explorer::without);
    let schedule = check(explorer, scenario).unwrap_err().schedule();
    assert_eq!(schedule, "p:call:twice:1:fails,long-quiet");
    check(Explorer::thorough().replay(&schedule), scenario).unwrap_err();
}
