use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use futures::future::join_all;
use membroker::runtime::{hold, now, paused, sleep, spawn, timeout};

use super::{Log, on_each_executor};
use crate::support::*;

#[test]
fn ties_end_one_at_a_time_in_call_order_and_nothing_is_rounded() {
    on_each_executor(|| async {
        let (log, nap) = (Log::new(), Duration::from_nanos(1_500));
        let naps = ["a", "b"].map(|name| (name, sleep(nap), log.clone()));
        let tasks = naps.into_iter().rev().map(|(name, nap, log)| {
            spawn(async move {
                nap.await;
                spawn(async move { log.add(name) }).await;
            })
        });
        join_all(tasks).await;
        assert_eq!(log.lines(), [(nap, "a".into()), (nap, "b".into())]);
    });
}

#[test]
fn the_clock_jumps_to_no_sleep_that_is_dropped_unpolled_or_endless() {
    on_each_executor(|| async {
        let start = now();
        assert_eq!(timeout(HOUR, async { 1 }).await, Ok(1));
        assert!(sleep(HOUR).now_or_never().is_none());
        let _unpolled = sleep(HOUR);
        spawn(sleep(Duration::MAX));
        futures_timer::Delay::new(2 * MILLI).await;
        assert_eq!(now(), start);
    });
}

#[test]
fn real_work_in_a_hold_takes_no_time_and_beats_a_time_out() {
    on_each_executor(|| async {
        let (start, work) = (now(), || futures_timer::Delay::new(50 * MILLI));
        assert_eq!(timeout(SECOND, hold(work())).await, Ok(()));
        assert_eq!(now(), start);

        assert!(hold(work()).now_or_never().is_none());
        sleep(SECOND).await;
        assert_eq!(now() - start, SECOND);
    });
}

#[cfg(feature = "tokio")]
#[test]
fn wake_ups_that_tokio_puts_off_are_not_taken_for_idleness_and_keep_their_order() {
    on_each_executor(|| async {
        let (sender, mut receiver) = tokio::sync::mpsc::channel(500);
        spawn(async move {
            for item in 0..10_000 {
                sender.send(item).await.unwrap();
            }
        });
        let drain = async { while receiver.recv().await.is_some() {} };
        timeout(SECOND, drain).await.unwrap();

        let log = Log::new();
        let tasks = ["a", "b"].map(|name| {
            let log = log.clone();
            spawn(async move {
                for _ in 0..100 {
                    // So many that `join_all` gives each a waker of its own.
                    join_all((0..40).map(|_| tokio::task::yield_now())).await;
                    log.add(name);
                }
            })
        });
        timeout(SECOND, join_all(tasks)).await.unwrap();
        assert_eq!(log.order().len(), 200);
        assert!(log.order().starts_with("ab"));
    });
}

#[test]
fn a_tasks_panic_comes_out_of_paused() {
    let text = panic_text(|| {
        block_on(paused(async {
            spawn(async { panic!("from a task") });
            sleep(HOUR).await;
        }));
    });
    assert_eq!(text, "from a task");
}

#[test]
fn the_tasks_are_dropped_when_it_ends_or_is_cancelled_at_any_poll() {
    for polls in 0..12 {
        let token = Arc::new(());
        let mut run = Box::pin(paused(async {
            for _ in 0..1_000 {
                let token = Arc::clone(&token);
                spawn(sleep(DAY).map(move |()| drop(token)));
                sleep(SECOND).await;
            }
        }));
        let finished = (0..polls * 2).any(|_| (&mut run).now_or_never().is_some());
        assert!(finished || polls < 11, "it never got to its end");
        drop(run);
        assert_eq!(Arc::strong_count(&token), 1);
    }
}

#[test]
fn a_ticker_leaves_the_outer_executor_its_turns() {
    let ticker = paused(async {
        loop {
            sleep(SECOND).await;
        }
    });
    assert!(ticker.now_or_never().is_none());
}
