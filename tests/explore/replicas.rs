//! `Twin`, `Crowded` and `only`, and what else a process can do and see.

use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use futures::{FutureExt, StreamExt};
use membroker::explore::{Explorer, Mishap, Process, Run};
use membroker::{Admin, Backend, Envelope, Error, QueueConfig, Select, runtime};

use crate::support::*;

fn only(mishap: Mishap) -> Explorer {
    Explorer::thorough().only([mishap])
}

async fn one_step(process: Process) -> membroker::Result<()> {
    process.step("work").await;
    Ok(())
}

#[test]
fn a_twin_is_tried_for_a_process_that_is_supervised_or_awaits_a_stop_and_only_first() {
    let summary = check(only(Mishap::Twin), async |run| {
        run.spawn("once", one_step);
        run.supervise("supervised", one_step);
        run.spawn("stoppable", |process| async move {
            runtime::sleep(SECOND).await;
            drop(process.stopping());
            one_step(process).await
        });
        Ok(run.finish().await?)
    });
    assert_eq!(summary.unwrap().runs, 1 + 2);

    let second = Explorer::thorough().replay("p:step:work:1:stall,p:start::1:twin");
    assert_mentions(
        check(second, async |_| Ok(())).unwrap_err(),
        &["must be the first"],
    );
}

#[test]
fn a_twin_has_points_of_its_own_and_exit_follows_the_original() {
    for (slow, exits_after) in [("p-twin", Duration::ZERO), ("p", MINUTE)] {
        let schedule = format!("p:start::1:twin,{slow}:step:work:1:slow-1m");
        let outcome = check(Explorer::thorough().replay(&schedule), async |run| {
            let start = runtime::now();
            run.supervise("p", one_step).await;
            assert_eq!(runtime::now() - start, exits_after);
            Ok(run.finish().await?)
        });
        outcome.unwrap();
    }
}

#[test]
fn a_start_is_no_point_that_could_make_a_pass_mean_something() {
    let found = check(Explorer::thorough(), async |run| {
        run.supervise("p", |_| async { Ok::<_, Error>(()) }).await;
        Ok(())
    });
    assert_mentions(found.unwrap_err(), &["has no point"]);
}

#[test]
fn a_crowd_leaves_one_slot_in_every_life_and_leaves_a_prefetch_of_none_or_one_alone() {
    let in_flight = async |run: Run, prefetch| {
        set_up(&run, &["q"]).await?;
        for _ in 0..4 {
            run.backend().publish(&Envelope::new("q", ""), None).await?;
        }
        run.spawn("p", move |process| async move {
            let mut jobs = process
                .consume(&QueueConfig::new("q").with_prefetch(prefetch))
                .await?;
            let _held = jobs.next().await;
            std::future::pending::<membroker::Result<()>>().await
        });
        runtime::sleep(MINUTE).await;
        Ok::<_, Error>(run.backend().stats("q").in_flight)
    };
    for (prefetch, expected) in [(0, 5), (1, 1), (3, 1)] {
        let explorer = Explorer::thorough().replay("p:start::1:crowded,p:receive:q:1:crash-before");
        let outcome = check(explorer, async |run| {
            assert_eq!(in_flight(run, prefetch).await?, expected);
            Ok(())
        });
        outcome.unwrap();
        let search = check(only(Mishap::Crowded), async |run| {
            Ok(in_flight(run, prefetch).await.map(drop)?)
        });
        assert_eq!(search.map(|it| it.runs).ok(), (prefetch > 1).then_some(2));
    }
}

#[test]
fn only_keeps_what_without_leaves_and_fails_if_that_is_nothing() {
    let scenario = async |run: Run| {
        run.spawn("p", one_step).await;
        Ok(())
    };
    let late = [Mishap::Stall, Mishap::Slow];
    let runs = |explorer| check(explorer, scenario).map(|summary| summary.runs);
    assert_eq!(runs(Explorer::thorough().only(late)).unwrap(), 3);
    assert_eq!(
        runs(Explorer::thorough().without(Mishap::Slow).only(late)).unwrap(),
        2
    );
    for nothing in [
        Explorer::thorough().only([Mishap::Down]),
        Explorer::thorough().only([]),
    ] {
        assert_mentions(runs(nothing).unwrap_err(), &["No mishap can happen"]);
    }
}

#[test]
fn a_process_is_an_admin_whose_calls_are_no_points() {
    let summary = check(Explorer::thorough().max_mishaps(1), async |run| {
        set_up(&run, &["q"]).await?;
        let exit = run.spawn("p", |process| async move {
            process.fails("x");
            let admin: Arc<dyn Admin> = Arc::new(process);
            assert_eq!(admin.depth("q").await?.pending, 1);
            assert_eq!(admin.list_dead_letters("q", 1).await?, []);
            assert_eq!(admin.redrive("q", Select::All).await?, 0);
            assert_eq!(admin.discard("q", Select::All).await?, 0);
            assert_eq!(admin.purge("q").await?, 1);
            admin.delete_queue("q").await
        });
        exit.await;
        assert!(run.backend().queue_names().is_empty());
        Ok(())
    });
    assert_eq!(summary.unwrap().runs, 1 + 2);
}

#[test]
fn admin_calls_fail_in_an_outage_which_a_loop_with_no_pause_outlasts() {
    let outcome = check(
        Explorer::thorough().replay("p:publish:q:1:outage"),
        async |run| {
            set_up(&run, &["q"]).await?;
            let exit = run.spawn("p", |process| async move {
                process
                    .publish(&Envelope::new("q", ""), None)
                    .await
                    .unwrap_err();
                assert!(matches!(process.purge("q").await, Err(Error::Disconnected)));
                while process.depth("q").await.is_err() {}
                Ok::<_, Error>(())
            });
            exit.await;
            assert!(run.backend().elapsed() >= MINUTE && run.backend().pending("q") == 1);
            Ok(())
        },
    );
    outcome.unwrap();
}

#[test]
fn a_dead_processs_admin_calls_never_return() {
    let outcome = check(Explorer::thorough().max_mishaps(0), async |run| {
        set_up(&run, &["q"]).await?;
        let (sender, lives) = std::sync::mpsc::channel();
        let exit = run.spawn("p", move |process| {
            sender.send(process.clone()).unwrap();
            one_step(process)
        });
        exit.await;
        assert!(lives.recv()?.purge("q").now_or_never().is_none());
        assert_eq!(run.backend().pending("q"), 1);
        Ok(())
    });
    outcome.unwrap();
}

#[test]
fn each_run_starts_in_2030_and_its_date_moves_with_the_paused_clock() {
    let new_year = UNIX_EPOCH + Duration::from_secs(1_893_456_000);
    let scenario = async |run: Run| {
        assert_eq!(runtime::system_time(), new_year);
        let start = runtime::now();
        run.spawn("p", one_step).await;
        assert_eq!(runtime::system_time(), new_year + (runtime::now() - start));
        Ok(())
    };
    check(Explorer::thorough(), scenario).unwrap();
    check_on_paused_tokio(Explorer::thorough(), scenario).unwrap();

    let before = SystemTime::now();
    let outcome = check(Explorer::thorough().real_io().max_mishaps(0), async |run| {
        assert!((before..=SystemTime::now()).contains(&runtime::system_time()));
        run.spawn("p", one_step).await;
        Ok(())
    });
    outcome.unwrap();
    assert!((before..=SystemTime::now() + MINUTE).contains(&runtime::system_time()));
}

#[cfg(feature = "tokio")]
#[tokio::test(start_paused = true)]
async fn on_paused_tokio_the_date_moves_with_the_clock_also_in_a_task_and_after_a_search() {
    let date_in_a_task = || tokio::spawn(async { runtime::system_time() });
    let (start, began) = (runtime::system_time(), runtime::now());
    let search = Explorer::thorough().check(async |run| {
        run.spawn("p", one_step).await;
        assert_eq!(date_in_a_task().await?, runtime::system_time());
        Ok(())
    });
    search.await.unwrap();
    tokio::time::sleep(MINUTE).await;
    assert_eq!(
        date_in_a_task().await.unwrap(),
        start + (runtime::now() - began)
    );
}
