//! Jobs that kill their process.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::task::Poll;
use std::time::Duration;

use futures::FutureExt;
use futures::future::poll_fn;
use membroker::{
    Backend, Connection, Envelope, EventKind, MemoryBackend, QueueConfig, Worker, runtime,
};

use super::quirky::{Quirk, Quirky};
use super::{drain, in_paused, interrupted, reasons, retry_delays, worker};
use crate::support::*;

/// How a poison job ends its process.
#[derive(Clone, Copy, Debug)]
struct Death {
    awaits: Duration,
    /// Meanwhile the worker is not polled.
    blocks: Duration,
}

/// Restarts the worker until nothing is left, and gives the number of deaths.
async fn supervise<B: Backend>(
    backend: &MemoryBackend,
    death: Death,
    wrap: impl Fn(Connection) -> B,
) -> usize {
    for deaths in 0..100 {
        let (connection, is_dying) = (backend.connect(), Cell::new(false));
        let handler = async |job: Envelope| {
            assert_eq!((job.attempt, job.deferrals, job.headers.len()), (1, 0, 0));
            if text(&job) != "poison" {
                runtime::sleep(10 * SECOND).await;
                return Ok(());
            }
            if !death.awaits.is_zero() {
                runtime::sleep(death.awaits).await;
            }
            is_dying.set(true);
            std::future::pending().await
        };
        let queue = QueueConfig::new("q").with_prefetch(8);
        let worker = Worker::new(wrap(connection.clone()), queue);
        let mut life = Box::pin(drain(backend, worker, &handler));
        poll_fn(|cx| match life.poll_unpin(cx) {
            Poll::Pending if !is_dying.get() => Poll::Pending,
            _ => Poll::Ready(()),
        })
        .await;
        if !is_dying.get() {
            return deaths;
        }
        runtime::sleep(death.blocks).await;
        connection.close().await.unwrap();
    }
    panic!("the worker keeps dying")
}

#[test]
fn a_job_that_kills_its_process_is_the_only_dead_letter_wherever_it_stands_and_however_it_dies() {
    let lengths = [Duration::ZERO, SECOND, 30 * SECOND];
    for death in lengths
        .iter()
        .flat_map(|&awaits| lengths.map(|blocks| Death { awaits, blocks }))
    {
        for place in 0..=20 {
            in_paused(async |backend| {
                let mut jobs = vec!["slow"; 20];
                jobs.insert(place, "poison");
                publish(&backend, &jobs).await;
                let deaths = supervise(&backend, death, |connection| connection).await;

                let reason = "poison: interrupted 13 times in a row: it may be killing its process, \
                    or outlasting the broker's ack time-out";
                assert_eq!(reasons(&backend), [reason], "{death:?} at {place}");
                assert_eq!(backend.stats("q").succeeded, 20);
                assert_eq!(deaths, 13);
            });
        }
    }
}

#[test]
fn a_poison_job_does_not_multiply_when_its_copy_arrives_before_its_original_is_acked() {
    in_paused(async |backend| {
        publish(&backend, &["poison"]).await;
        let (awaits, blocks) = (Duration::ZERO, Duration::ZERO);
        let quirk = Quirk::AcksAfterCopy(Duration::from_millis(10));
        let wrap = |connection| Quirky { connection, quirk };
        let deaths = supervise(&backend, Death { awaits, blocks }, wrap).await;
        assert_eq!((deaths, reasons(&backend).len()), (13, 1));
    });
}

#[test]
fn a_retry_with_no_delay_starts_only_once_the_attempt_before_it_is_acked() {
    in_paused(async |backend| {
        publish(&backend, &["a"]).await;
        let late = Quirky {
            connection: backend.connect(),
            quirk: Quirk::AcksAfterCopy(SECOND),
        };
        let worker = Worker::new(late, QueueConfig::new("q")).backoff(|_| Duration::ZERO);
        let in_flight = Cell::new(None);
        let handler = async |job: Envelope| {
            in_flight.set(Some(backend.stats("q").in_flight));
            if job.attempt == 1 { Err("no")? } else { Ok(()) }
        };
        drain(&backend, worker, handler).await;
        assert_eq!((in_flight.get(), backend.elapsed()), (Some(1), SECOND));
    });
}

#[test]
fn a_handler_that_returns_clears_the_count() {
    in_paused(async |backend| {
        let counted = interrupted(job("a"), 12);
        backend.publish(&counted, None).await.unwrap();
        let handler = async |job: Envelope| {
            if job.attempt == 1 {
                Err("no".into())
            } else {
                Ok(())
            }
        };
        drain(&backend, worker(&backend, 1), handler).await;
        assert!(backend.succeeded("q")[0].headers.is_empty());
    });
}

#[test]
fn an_interrupted_job_waits_from_the_third_time_and_three_times_as_long_after_each() {
    let delays = || {
        in_paused(async |backend| {
            publish(&backend, &["poison"]).await;
            let (awaits, blocks) = (Duration::ZERO, Duration::ZERO);
            supervise(&backend, Death { awaits, blocks }, |it| it).await;
            retry_delays(&backend)
        })
    };
    let seconds = [
        0, 0, 10, 30, 90, 270, 810, 2_430, 7_290, 21_600, 21_600, 21_600,
    ];
    let first = delays();
    assert_eq!((first.len(), &first), (12, &delays()));
    for (delay, plain) in first.iter().zip(seconds.map(Duration::from_secs)) {
        assert!((plain / 2..=plain * 3 / 2).contains(delay), "{first:?}");
    }
}

#[test]
fn jobs_that_were_interrupted_together_wait_for_different_times_at_any_count() {
    for (count, plain) in [(2, 10 * SECOND), (u32::MAX - 2, 6 * HOUR)] {
        in_paused(async |backend| {
            for _ in 0..16 {
                let job = interrupted(job("a"), count);
                backend.publish(&job, None).await.unwrap();
            }
            drop(consume(&backend, 0).await);
            let worker = worker(&backend, 16).max_interruptions(u32::MAX - 1);
            drain(&backend, worker, async |_| Ok(())).await;
            let delays = Vec::from_iter(BTreeSet::from_iter(retry_delays(&backend)));
            assert!(delays.len() == 16 && delays[15] < plain * 3 / 2);
            assert!(delays.windows(2).all(|two| two[1] - two[0] > plain / 40));
        });
    }
}

#[test]
fn graceful_stops_raise_no_count() {
    in_paused(async |backend| {
        publish(&backend, &["a"; 5]).await;
        for _ in 0..50 {
            publish(&backend, &["a"]).await;
            let has_started = Cell::new(false);
            let stop = poll_fn(|_| {
                if has_started.get() {
                    Poll::Ready(())
                } else {
                    Poll::Pending
                }
            });
            let handler = |_| {
                has_started.set(true);
                async { Ok(()) }
            };
            worker(&backend, 16).run_until(stop, handler).await.unwrap();
        }
        drain(&backend, worker(&backend, 16), async |_| Ok(())).await;
        assert_eq!(
            (backend.stats("q").succeeded, reasons(&backend)),
            (55, vec![])
        );
        let history = backend.history();
        assert!(history.iter().all(|e| e.envelope.headers.is_empty()));
        assert!(!kinds(&backend).contains(&EventKind::Requeued));
    });
}

#[test]
fn slow_jobs_that_were_cut_off_together_do_not_go_round_thousands_of_times() {
    for (jobs, length) in [(160, 10 * SECOND), (16, HOUR)] {
        in_paused(async |backend| {
            publish(&backend, &vec!["a"; jobs]).await;
            drop(consume(&backend, 0).await);
            let handler = async |_| {
                runtime::sleep(length).await;
                Ok(())
            };
            drain(&backend, worker(&backend, 0), handler).await;
            // One round to be counted, and then all side by side.
            assert_eq!(backend.stats("q").acked, 2 * jobs);
            assert_eq!(backend.elapsed(), length);
        });
    }
}
