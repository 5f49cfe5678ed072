//! Dead-letter hooks that kill the process, hang, or are cut off.

use std::future::pending;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use futures::FutureExt;
use membroker::{Backend, Envelope, JobError, MemoryBackend, QueueConfig, Worker, runtime};

use super::process::supervise;
use super::{drain, ends_within, in_paused, interrupted, reasons, retry_delays, take, worker};
use crate::support::*;

async fn fail_if_bad(job: Envelope) -> Result<(), JobError> {
    match &*text(&job) {
        "bad" => Err(JobError::permanent("no")),
        _ => take(SECOND).await,
    }
}

#[test]
fn a_job_whose_hook_kills_the_process_is_stored_without_it_and_is_the_only_dead_letter() {
    let delays = [0, 10, 1_050, 30_000].map(Duration::from_millis);
    for (delay, handler_kills) in delays.iter().flat_map(|&d| [(d, true), (d, false)]) {
        in_paused(async |backend| {
            publish(&backend, &["slow", "bad", "slow", "slow"]).await;
            let deaths = supervise(&backend, |process| {
                let theirs = process.clone();
                let worker = (process.worker("q"))
                    .on_dead_letter(move |_, _| theirs.clone().die_after(delay));
                let work = worker.run(move |job| match &*text(&job) {
                    "slow" => take(HOUR).boxed(),
                    _ if handler_kills => process.clone().die_after(delay).boxed(),
                    _ => fail_if_bad(job).boxed(),
                });
                vec![work.boxed_local()]
            })
            .await;
            let reason = "bad: interrupted 15 times in a row: it may be killing its process, or \
                outlasting the broker's ack time-out; `on_dead_letter` was skipped, since it may \
                be killing the process too";
            assert_eq!(reasons(&backend), [reason], "{delay:?}, {handler_kills}");
            assert_eq!((deaths, backend.stats("q").succeeded), (15, 3));
            let delays = retry_delays(&backend);
            assert_eq!(delays[delays.len() - 2..], [Duration::ZERO; 2]);
        });
    }
}

#[test]
fn a_poison_jobs_hook_runs_once_and_gets_a_second_chance_if_the_process_dies_meanwhile() {
    for (dying_calls, times) in [(0, "13 times"), (1, "14 times")] {
        in_paused(async |backend| {
            publish(&backend, &["poison"]).await;
            let calls = Arc::new(AtomicUsize::new(0));
            supervise(&backend, |process| {
                let (calls, theirs) = (Arc::clone(&calls), process.clone());
                let worker = process.worker("q").on_dead_letter(move |job, _| {
                    assert!(job.headers.is_empty());
                    match calls.fetch_add(1, SeqCst) < dying_calls {
                        true => theirs.clone().die_after(MILLI).boxed(),
                        false => take(MILLI).boxed(),
                    }
                });
                let work = worker.run(move |_| process.clone().die_after(MILLI));
                vec![work.boxed_local()]
            })
            .await;
            assert_eq!(calls.load(SeqCst), dying_calls + 1);
            let [reason] = &reasons(&backend)[..] else {
                panic!("{backend:#?}")
            };
            assert!(reason.contains(times) && reason.ends_with("time-out"));
        });
    }
}

#[test]
fn a_hook_that_hangs_holds_up_no_other_job() {
    for count in [0, 3, 13] {
        in_paused(async |backend| {
            let bad = interrupted(job("bad"), count);
            backend.publish(&bad, None).await.unwrap();
            let worker = worker(&backend, 16).on_dead_letter(|_, _| pending());
            runtime::spawn(worker.run(fail_if_bad));
            runtime::sleep(2 * SECOND).await;

            publish(&backend, &["ordinary"; 14]).await;
            let other = interrupted(job("interrupted"), 12);
            backend.publish(&other, None).await.unwrap();
            runtime::sleep(SECOND + MILLI).await;
            assert_eq!(backend.stats("q").succeeded, 15, "at a count of {count}");
        });
    }
}

#[test]
fn a_hook_that_kills_the_process_takes_no_job_of_another_queue_with_it() {
    in_paused(async |backend| {
        declare(&backend, "other").await;
        publish(&backend, &["bad"]).await;
        for _ in 0..20 {
            let job = Envelope::new("other", "");
            backend.publish(&job, None).await.unwrap();
        }
        let deaths = supervise(&backend, |process| {
            let other = process.worker("other").run(|_| take(HOUR));
            let worker = process.worker("q");
            let worker = worker.on_dead_letter(move |_, _| process.clone().die_after(SECOND));
            vec![worker.run(fail_if_bad).boxed_local(), other.boxed_local()]
        })
        .await;
        assert_eq!((deaths, backend.stats("other").succeeded), (15, 20));
    });
}

#[test]
fn a_hook_keeps_its_jobs_slot_even_after_a_lost_connection() {
    in_paused(async |backend| {
        publish(&backend, &["bad", "a"]).await;
        let worker = worker(&backend, 1).on_dead_letter(|_, _| take(HOUR));
        runtime::spawn(worker.run(fail_if_bad));
        runtime::sleep(SECOND).await;
        drop(backend.outage());
        runtime::sleep(59 * MINUTE).await;
        assert_eq!(backend.stats("q").succeeded, 0);
        backend.wait_drained().await.unwrap();
    });
}

#[test]
fn a_hook_that_outlasts_the_grace_gives_its_job_back_at_no_cost() {
    block_on(runtime::paused(async {
        let lenient = MemoryBackend::new();
        publish(&lenient, &["bad"]).await;
        let hanging = worker(&lenient, 1).on_dead_letter(|_, _| pending());
        let stop = runtime::sleep(SECOND);
        (hanging.grace(SECOND).run_until(stop, fail_if_bad).await).unwrap();
        assert_eq!((lenient.pending("q"), lenient.elapsed()), (1, 2 * SECOND));

        drain(&lenient, worker(&lenient, 1), fail_if_bad).await;
        assert!(lenient.dead_letters("q")[0].0.headers.is_empty());
    }));
}

#[test]
fn dropping_a_worker_at_any_poll_among_hooks_loses_no_job() {
    for polls in 1.. {
        let was_done = in_paused(async |backend| {
            for (payload, count) in [("a", 0), ("bad", 0), ("a", 3), ("bad", 3), ("lost", 13)] {
                let job = interrupted(job(payload), count);
                backend.publish(&job, None).await.unwrap();
            }
            let worker = Worker::new(backend.clone(), QueueConfig::new("q"));
            let worker = worker.on_dead_letter(|_, _| take(SECOND));
            let first = drain(&backend, worker.clone(), fail_if_bad);
            let was_done = ends_within(polls, first).await;
            drain(&backend, worker, fail_if_bad).await;
            let stats = backend.stats("q");
            assert_eq!(
                (stats.succeeded, stats.dead_lettered),
                (2, 3),
                "at poll {polls}"
            );
            was_done
        });
        if was_done {
            break;
        }
    }
}
