//! A crash of the broker marks its whole backlog as redelivered.

use std::cell::Cell;
use std::time::Duration;

use futures::FutureExt;
use futures::future::join;
use membroker::{Backend, EventKind, MemoryBackend, QueueConfig, Worker, runtime};

use super::process::supervise;
use super::quirky::{Quirk, Quirky};
use super::{drain, in_paused, interrupted, publish_numbered, reasons, take, worker};
use crate::support::*;

fn counted(backend: &MemoryBackend) -> Vec<String> {
    let history = backend.history().into_iter();
    let retries = history.filter(|event| event.kind == EventKind::Retried);
    retries.map(|event| text(&event.envelope)).collect()
}

#[test]
fn a_crash_marks_what_is_pending_in_its_place_and_not_what_comes_later() {
    in_paused(async |backend| {
        publish(&backend, &["in flight", "pending"]).await;
        let _stream = consume(&backend, 1).await;
        let urgent = job("urgent").with_priority(1);
        backend.publish(&urgent, None).await.unwrap();
        publish_after(&backend, "delayed", SECOND).await;
        let crash = backend.crash();
        assert!(backend.publish(&job("refused"), None).await.is_err());
        drop(crash);
        runtime::sleep(2 * SECOND).await;
        publish(&backend, &["later"]).await;
        assert_mentions(format!("{backend:#?}"), &["the broker crashes"]);
        assert_eq!(
            marks(&ready(&mut consume(&backend, 0).await)),
            ["urgent*", "in flight*", "pending*", "delayed", "later"]
        );
    });
}

#[test]
fn six_crashes_under_a_backlog_leave_no_dead_letter_and_cost_no_speed() {
    for prefetch in [1, 4, 16] {
        in_paused(async |backend| {
            publish_numbered(&backend, 1_500).await;
            let trouble = async {
                for _ in 0..6 {
                    drop(backend.crash());
                    runtime::sleep(500 * MILLI).await;
                    let before = backend.stats("q").succeeded;
                    for _ in 0..5 {
                        let urgent = job("urgent").with_priority(9);
                        backend.publish(&urgent, None).await.unwrap();
                        runtime::sleep(2 * SECOND).await;
                    }
                    let done = backend.stats("q").succeeded - before;
                    assert!(done >= 9 * usize::from(prefetch), "{done} in 10 s");
                }
            };
            let work = drain(&backend, worker(&backend, prefetch), |_| take(SECOND));
            join(work, trouble).await;
            assert_eq!(reasons(&backend), [""; 0]);
            assert_eq!(backend.stats("q").succeeded, 1_530);
        });
    }
}

#[test]
fn after_a_crash_under_a_large_backlog_the_first_job_waits_for_one_prefetch_of_counts() {
    in_paused(async |backend| {
        publish(&backend, &vec!["a"; 100_000]).await;
        drop(backend.crash());
        let counts_before = Cell::new(None);
        let handler = |_| {
            counts_before.set(counts_before.get().or(Some(backend.stats("q").acked)));
            take(SECOND)
        };
        let stop = runtime::sleep(MILLI);
        worker(&backend, 16).run_until(stop, handler).await.unwrap();
        assert_eq!(counts_before.get(), Some(16));
    });
}

#[test]
fn a_job_that_has_a_count_is_counted_however_many_come_before_it() {
    in_paused(async |backend| {
        publish_numbered(&backend, 10).await;
        let job = interrupted(job("at 1"), 1);
        backend.publish(&job, None).await.unwrap();
        drop(backend.crash());
        drain(&backend, worker(&backend, 1), async |_| Ok(())).await;
        assert_eq!(counted(&backend), ["0", "at 1"]);
    });
}

#[test]
fn a_prefetch_of_jobs_gets_a_first_count_each_second() {
    in_paused(async |backend| {
        publish_numbered(&backend, 14).await;
        drop(backend.crash());
        drain(&backend, worker(&backend, 2), |_| take(500 * MILLI)).await;
        assert_eq!(counted(&backend), ["0", "1", "6", "7", "12", "13"]);
    });
}

#[test]
fn a_poison_job_that_runs_while_the_counts_before_it_are_on_their_way_is_counted_next_time() {
    in_paused(async |backend| {
        publish_numbered(&backend, 16).await;
        publish(&backend, &["poison"]).await;
        drop(backend.crash());
        let deaths = supervise(&backend, |process| {
            let (connection, quirk) = (process.connection.clone(), Quirk::SlowCopies(MILLI));
            let worker = Worker::new(Quirky { connection, quirk }, QueueConfig::new("q"));
            let work = worker.run(move |job| match &*text(&job) {
                "poison" => process.clone().die_after(Duration::ZERO).left_future(),
                _ => take(SECOND).right_future(),
            });
            vec![work.boxed_local()]
        })
        .await;
        assert_eq!((deaths, backend.stats("q").succeeded), (13, 16));
    });
}

#[test]
fn a_poison_job_in_a_crashed_backlog_is_still_the_only_dead_letter() {
    in_paused(async |backend| {
        publish_numbered(&backend, 200).await;
        drop(backend.crash());
        let deaths = supervise(&backend, |process| {
            let work = process.worker("q").run(move |job| match &*text(&job) {
                "100" => process.clone().die_after(Duration::ZERO).left_future(),
                _ => take(SECOND).right_future(),
            });
            vec![work.boxed_local()]
        })
        .await;
        assert_eq!(reasons(&backend).len(), 1);
        assert_mentions(&reasons(&backend)[0], &["100: interrupted 13 times"]);
        assert_eq!(deaths, 12, "the crash is its first interruption");
    });
}
