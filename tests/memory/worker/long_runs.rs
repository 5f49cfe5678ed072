//! A lost connection does not restart long work.

use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use futures::future::{join, join_all};
use membroker::{
    Backend, Envelope, EventKind, Fault, JobError, MemoryBackend, Op, QueueConfig, Worker, runtime,
};

use super::{
    drain, ends_within, in_paused, in_paused_on, interrupted, publish_numbered, reasons, take,
    worker,
};
use crate::support::*;

/// Works the queue off with jobs of that length, beside `trouble`. Gives the number of runs.
async fn runs_of(
    backend: &MemoryBackend,
    worker: Worker,
    length: Duration,
    trouble: impl Future,
) -> usize {
    let runs = Cell::new(0);
    let handler = |_| {
        runs.set(runs.get() + 1);
        take(length)
    };
    let stop = async {
        trouble.await;
        backend.wait_drained().await.unwrap();
    };
    worker.run_until(stop, handler).await.unwrap();
    runs.get()
}

async fn outage(backend: &MemoryBackend, after: Duration, length: Duration) {
    runtime::sleep(after).await;
    let _outage = backend.outage();
    runtime::sleep(length).await;
}

fn with_ack_time_out(test: impl AsyncFnOnce(MemoryBackend)) {
    in_paused_on(MemoryBackend::builder().ack_timeout(30 * MINUTE), test);
}

#[test]
fn a_job_that_comes_back_is_left_to_its_run_once_that_is_ten_seconds_old() {
    // The worker is back 100 ms after the outage.
    for (after, expected) in [(9_899 * MILLI, 2), (9_900 * MILLI, 1)] {
        in_paused(async |backend| {
            publish(&backend, &["a"]).await;
            let trouble = outage(&backend, after, Duration::ZERO);
            let runs = runs_of(&backend, worker(&backend, 2), MINUTE, trouble).await;
            assert_eq!((runs, backend.stats("q").acked), (expected, 1));
        });
    }
}

#[test]
fn a_run_of_ten_seconds_that_succeeded_in_an_outage_is_acked_within_the_hour() {
    for (length, away, expected) in [
        (10 * SECOND - MILLI, MINUTE, 2),
        (10 * SECOND, MINUTE, 1),
        (10 * SECOND, HOUR, 1),
        (10 * SECOND, HOUR + 10 * SECOND, 2),
    ] {
        in_paused(async |backend| {
            publish(&backend, &["a"]).await;
            let trouble = outage(&backend, SECOND, away);
            let runs = runs_of(&backend, worker(&backend, 1), length, trouble).await;
            assert_eq!((runs, backend.stats("q").acked), (expected, 1), "{away:?}");
        });
    }
}

#[test]
fn a_long_run_is_not_made_again_when_its_ack_is_refused() {
    in_paused(async |backend| {
        publish(&backend, &["a"]).await;
        backend.inject(Fault::on(Op::Ack).times(5));
        let runs = runs_of(&backend, worker(&backend, 1), MINUTE, async {}).await;
        assert_eq!((runs, backend.stats("q").succeeded), (1, 1));
    });
}

#[test]
fn a_run_is_forgotten_once_its_job_is_acked() {
    in_paused(async |backend| {
        let job = job("a");
        backend.publish(&job, None).await.unwrap();
        let again = interrupted(job, 1);
        backend.publish(&again, Some(5 * MINUTE)).await.unwrap();
        let trouble = outage(&backend, SECOND, 2 * MINUTE);
        let runs = runs_of(&backend, worker(&backend, 1), MINUTE, trouble).await;
        assert_eq!(runs, 2);
    });
}

#[test]
fn only_the_same_envelope_counts_as_the_same_job() {
    let original = job("a").with_header("tenant", "7");
    let counted = interrupted(original.clone(), 2);
    let others = [
        original.clone(),
        counted.clone().with_payload("b"),
        counted.clone().with_header("tenant", "8"),
        counted.clone().with_priority(1),
        counted.next_attempt(),
        counted.next_deferral(0),
    ];
    let cases = others.iter().map(|it| (it, 2)).chain([(&counted, 1)]);
    // It comes while the run is going, or after its success.
    for ((other, expected), length) in cases.flat_map(|it| [(it, HOUR), (it, 20 * SECOND)]) {
        in_paused(async |backend| {
            backend.publish(&original, None).await.unwrap();
            let connection = backend.connect();
            let trouble = async {
                runtime::sleep(15 * SECOND).await;
                connection.cut();
                next(&mut consume(&backend, 1).await)
                    .await
                    .ack()
                    .await
                    .unwrap();
                backend.publish(other, Some(MINUTE)).await.unwrap();
            };
            let worker = Worker::new(connection.clone(), QueueConfig::new("q"));
            let runs = runs_of(&backend, worker, length, trouble).await;
            assert_eq!(runs, expected, "{other:?}, {length:?}");
        });
    }
}

#[test]
fn a_duplicate_runs_beside_a_run_that_has_kept_its_delivery() {
    in_paused(async |backend| {
        let job = interrupted(job("a"), 1);
        backend.publish(&job, None).await.unwrap();
        backend.publish(&job, Some(MINUTE)).await.unwrap();
        let runs = runs_of(&backend, worker(&backend, 2), HOUR, async {}).await;
        assert_eq!((runs, backend.stats("q").succeeded), (2, 2));
    });
}

#[test]
fn a_duplicate_is_not_abandoned_if_the_worker_had_only_closed_the_runs_subscription() {
    block_on(runtime::paused(async {
        let (lenient, job) = (MemoryBackend::new(), interrupted(job("a"), 1));
        lenient.publish(&job, None).await.unwrap();
        lenient.publish(&job, None).await.unwrap();
        // At this rate it closes its subscription after each job.
        let worker = worker(&lenient, 2).rate_limit(1, MINUTE);
        runs_of(&lenient, worker, HOUR, async {}).await;
        let stats = lenient.stats("q");
        assert_eq!((stats.succeeded, stats.abandoned), (2, 0));
    }));
}

#[test]
fn jobs_that_come_back_take_no_slot_and_no_turn_of_the_rate_limit() {
    in_paused(async |backend| {
        publish(&backend, &["a"; 4]).await;
        let worker = worker(&backend, 4).rate_limit(1, 5 * SECOND);
        let trouble = outage(&backend, 58 * SECOND, Duration::ZERO);
        let runs = runs_of(&backend, worker, MINUTE, trouble).await;
        assert_eq!((runs, backend.elapsed()), (4, 75 * SECOND));
    });
}

#[test]
fn the_new_delivery_takes_a_failure_too_and_on_outcome_is_called_once() {
    in_paused(async |backend| {
        publish(&backend, &["a"]).await;
        let calls = Arc::new(AtomicUsize::new(0));
        let theirs = Arc::clone(&calls);
        let worker = worker(&backend, 1).on_outcome(move |_, _, _| _ = theirs.fetch_add(1, SeqCst));
        let handler = async |job: Envelope| {
            runtime::sleep(MINUTE).await;
            if job.attempt == 1 { Err("no")? } else { Ok(()) }
        };
        let trouble = outage(&backend, 20 * SECOND, SECOND);
        join(drain(&backend, worker, handler), trouble).await;
        let history = backend.history();
        let retry = history
            .iter()
            .find(|it| it.kind == EventKind::Retried)
            .unwrap();
        assert_eq!((retry.at, retry.reason.as_deref()), (MINUTE, Some("no")));
        assert_eq!(calls.load(SeqCst), 2);
    });
}

#[test]
fn a_hook_that_outlasts_the_ack_time_out_runs_once() {
    with_ack_time_out(async |backend| {
        publish(&backend, &["a"]).await;
        let worker = worker(&backend, 1).on_dead_letter(|_, _| take(10 * MINUTE));
        let handler = async |_| {
            runtime::sleep(25 * MINUTE).await;
            Err(JobError::permanent("no"))
        };
        drain(&backend, worker, handler).await;
        assert_eq!(reasons(&backend), ["a: no"]);
        assert_eq!(backend.elapsed(), 35 * MINUTE);
    });
}

#[test]
fn a_stop_gives_back_the_delivery_that_a_run_has_taken_over() {
    in_paused(async |backend| {
        publish(&backend, &["a"]).await;
        let stop = async {
            outage(&backend, MINUTE, SECOND).await;
            runtime::sleep(MINUTE).await;
        };
        let work = worker(&backend, 1).grace(SECOND);
        work.run_until(stop, |_| take(HOUR)).await.unwrap();
        assert_eq!(marks(&ready(&mut consume(&backend, 0).await)), ["a"]);
    });
}

#[test]
fn a_job_that_outlasts_the_ack_time_out_comes_to_an_end_in_any_fleet_whether_it_fails_or_not() {
    for (size, fails) in [2, 3, 5, 20]
        .into_iter()
        .flat_map(|n| [(n, true), (n, false)])
    {
        with_ack_time_out(async |backend| {
            publish(&backend, &["a"]).await;
            let handler = async |_| {
                runtime::sleep(40 * MINUTE).await;
                if fails {
                    Err(JobError::permanent("no"))
                } else {
                    Ok(())
                }
            };
            let work = |_| drain(&backend, worker(&backend, 16), &handler);
            let work = runtime::timeout(4 * DAY, join_all((0..size).map(work)));
            assert!(
                work.await.is_ok(),
                "it goes round for ever: {size}, {fails}"
            );
            let stats = backend.stats("q");
            assert_eq!(stats.succeeded + stats.dead_lettered, 1);
        });
    }
}

#[test]
fn slow_jobs_stay_in_order_after_a_lost_connection() {
    in_paused(async |backend| {
        publish_numbered(&backend, 200).await;
        let handler = |job| take(MINUTE * (10 + text(&job).parse::<u32>().unwrap() % 17));
        let trouble = outage(&backend, MINUTE, Duration::ZERO);
        join(drain(&backend, worker(&backend, 16), handler), trouble).await;
        assert_eq!(backend.stats("q").acked, 200, "none has gone round");
    });
}

#[test]
fn failing_jobs_that_outlast_the_ack_time_out_end_though_the_worker_keeps_giving_them_back() {
    with_ack_time_out(async |backend| {
        publish(&backend, &["a"; 3]).await;
        // At this rate it is not subscribed when a job times out, and it fetches one job too many.
        let worker = worker(&backend, 2).rate_limit(1, 45 * SECOND);
        let handler = async |_| {
            runtime::sleep(40 * MINUTE).await;
            Err(JobError::permanent("no"))
        };
        let work = runtime::timeout(10 * DAY, drain(&backend, worker, handler));
        work.await.expect("they go round for ever");
        assert_eq!(backend.stats("q").dead_lettered, 3);
    });
}

#[test]
fn a_hook_that_always_outlasts_the_ack_time_out_of_two_workers_is_skipped_in_the_end() {
    with_ack_time_out(async |backend| {
        let worn = interrupted(job("a"), 13);
        backend.publish(&worn, None).await.unwrap();
        let work = |_| {
            let worker = worker(&backend, 16).on_dead_letter(|_, _| take(32 * MINUTE));
            drain(&backend, worker, async |_| Ok(()))
        };
        let work = runtime::timeout(DAY, join_all((0..2).map(work)));
        work.await.expect("it goes round for ever");
        assert_eq!(backend.stats("q").dead_lettered, 1);
    });
}

#[test]
fn dropping_a_worker_at_any_poll_while_its_jobs_come_back_loses_none() {
    for polls in 1.. {
        let was_done = in_paused(async |backend| {
            publish(&backend, &["15", "25", "60", "5"]).await;
            let handler = |job| take(SECOND * text(&job).parse().unwrap());
            let trouble = outage(&backend, 12 * SECOND, 10 * SECOND);
            let first = join(drain(&backend, worker(&backend, 3), handler), trouble);
            let was_done = ends_within(polls, first).await;
            drain(&backend, worker(&backend, 3), handler).await;
            assert_eq!(backend.stats("q").succeeded, 4, "dropped at poll {polls}");
            was_done
        });
        if was_done {
            break;
        }
    }
}
