//! How fast and how cleanly a worker gets over crashes, deploys and refusals.

#[path = "../../common/recovery.rs"]
mod common;

use std::cell::Cell;
use std::time::Duration;

use futures::FutureExt;
use futures::future::join;
use membroker::{
    Admin, Backend, Connection, Envelope, Fault, JobError, MemoryBackend, Op, QueueConfig, Select,
    runtime,
};

use self::common::*;
use super::{drain, in_paused, interrupted, reasons, take, worker};
use crate::support::*;

struct Fake<'a> {
    backend: &'a MemoryBackend,
    prefetch: u16,
}

impl Broker for Fake<'_> {
    type Client = Connection;

    async fn connect(&self) -> Connection {
        self.backend.connect()
    }

    fn config(&self) -> QueueConfig {
        QueueConfig::new("q").with_prefetch(self.prefetch)
    }
}

fn fake(backend: &MemoryBackend, prefetch: u16) -> Fake<'_> {
    Fake { backend, prefetch }
}

fn refuse_all_that_stores(backend: &MemoryBackend) {
    for op in [Op::Publish, Op::Retry, Op::Defer, Op::DeadLetter] {
        backend.inject(Fault::on(op).times(usize::MAX));
    }
}

#[test]
fn after_one_or_two_crashes_jobs_take_as_long_as_fresh_ones() {
    for (jobs, crashes) in [(16, 1), (16, 2), (3_000, 2)] {
        in_paused(async |backend| {
            let broker = fake(&backend, jobs as u16);
            fill(&broker, numbered(jobs)).await;
            for _ in 0..crashes {
                crash_with_running(&broker, jobs).await;
            }
            work_off(&broker, jobs, MINUTE).await;
            assert_eq!(backend.elapsed(), MINUTE);
            assert_eq!(backend.stats("q").acked, jobs * (crashes + 1));
        });
    }
}

#[test]
fn a_poison_job_among_a_thousand_is_the_only_dead_letter_and_costs_each_a_few_rounds() {
    for (prefetch, workers) in [(0, 1), (0, 3), (16, 1), (16, 3), (400, 3)] {
        in_paused(async |backend| {
            // Neighbours that never end would otherwise keep it from being fetched.
            let neighbours = match prefetch {
                0 => 1_000,
                _ => usize::from(prefetch) * workers - 1,
            };
            poison_is_the_only_dead_letter(&fake(&backend, prefetch), neighbours, workers).await;
            let stats = backend.stats("q");
            assert!(stats.acked <= 3 * (neighbours + 1), "{prefetch}: {stats:?}");
            assert!(backend.elapsed() < 17 * SECOND, "{:?}", backend.elapsed());
        });
    }
}

#[test]
fn any_number_of_deploys_with_a_grace_period_costs_a_job_nothing() {
    in_paused(async |backend| deploys_cost_nothing(&fake(&backend, 16), 8, 20).await);
}

#[test]
fn a_hundred_workers_that_each_stop_after_one_job_raise_no_count() {
    in_paused(async |backend| brief_workers_raise_no_count(&fake(&backend, 16), 30, 100).await);
}

#[test]
fn a_worker_that_cannot_publish_still_runs_interrupted_jobs_side_by_side() {
    for crashes in 1..=3 {
        in_paused(async |backend| {
            let broker = fake(&backend, 100);
            fill(&broker, numbered(100)).await;
            for _ in 0..crashes {
                crash_with_running(&broker, 100).await;
            }
            refuse_all_that_stores(&backend);
            work_off(&broker, 100, SECOND).await;
            assert!(backend.elapsed() < 2 * SECOND, "{crashes}");
        });
    }
}

#[test]
fn counting_resumes_a_minute_after_a_count_has_failed() {
    for (later, counts) in [(MINUTE - MILLI, 0), (MINUTE, 1)] {
        in_paused(async |backend| {
            publish(&backend, &["first", "second"]).await;
            let mut held = ready(&mut consume(&backend, 2).await);
            backend.inject(Fault::on(Op::Retry));
            drop(held.remove(0));
            let put_back = async {
                runtime::sleep(later).await;
                drop(held);
            };
            let work = drain(&backend, worker(&backend, 16), async |_| Ok(()));
            join(work, put_back).await;
            assert_eq!(backend.stats("q").acked, 2 + counts);
        });
    }
}

#[test]
fn a_job_past_its_limit_does_not_run_while_its_dead_letter_is_refused() {
    in_paused(async |backend| {
        publish(&backend, &["killer"]).await;
        drop(consume(&backend, 1).await);
        publish(&backend, &["a"; 50]).await;
        backend.inject(Fault::on(Op::DeadLetter).times(30));
        let worker = worker(&backend, 16).max_interruptions(0);
        drain(&backend, worker, async |_| Ok(())).await;
        assert_eq!(texts(backend.succeeded("q")), ["a"; 50]);
        assert_mentions(&reasons(&backend)[0], &["killer: interrupted 1 time in"]);
    });
}

#[test]
fn a_job_whose_retry_is_refused_waits_alone_and_longer_each_time() {
    for prefetch in [2, 16] {
        in_paused(async |backend| {
            publish(&backend, &["failing"]).await;
            publish(&backend, &["a"; 3_000]).await;
            refuse_all_that_stores(&backend);
            let failures = Cell::new(0);
            let handler = async |job: Envelope| match &*text(&job) {
                "failing" => Err(format!("failure {}", failures.replace(failures.get() + 1)))?,
                _ => take(10 * MILLI).await,
            };
            let done = backend.wait_until(|backend| backend.stats("q").succeeded == 3_000);
            let work = worker(&backend, prefetch).run_until(done.map(Result::unwrap), &handler);
            work.await.unwrap();
            let rounds = 3_000 / u32::from(prefetch - 1);
            assert_eq!(backend.elapsed(), rounds * 10 * MILLI);
            assert!((4..=13).contains(&failures.get()), "{failures:?}");
        });
    }
}

#[test]
fn interrupted_jobs_whose_settles_are_refused_do_not_keep_the_queue_to_themselves() {
    let refusals = [&[Op::DeadLetter][..], &[Op::DeadLetter, Op::Retry]];
    for (refused, failing) in refusals.iter().flat_map(|it| [(it, 2), (it, 8)]) {
        in_paused(async |backend| {
            for _ in 0..failing {
                let counted = interrupted(job("failing"), 3);
                backend.publish(&counted, None).await.unwrap();
            }
            publish(&backend, &["a"; 500]).await;
            for &op in *refused {
                backend.inject(Fault::on(op).times(usize::MAX));
            }
            runtime::spawn(worker(&backend, 16).run(async |job| {
                runtime::sleep(100 * MILLI).await;
                match &*text(&job) {
                    "failing" => Err(JobError::permanent("no")),
                    _ => Ok(()),
                }
            }));
            runtime::sleep(30 * SECOND).await;
            assert_eq!(backend.stats("q").succeeded, 500, "{failing}, {refused:?}");
        });
    }
}

#[test]
fn a_job_whose_settle_is_refused_comes_back_uncounted() {
    in_paused(async |backend| {
        publish(&backend, &["a"]).await;
        backend.inject(Fault::on(Op::Ack).times(20));
        drain(&backend, worker(&backend, 1), async |_| Ok(())).await;
        assert_eq!(backend.stats("q").acked, 1);
    });
}

#[test]
fn what_a_worker_held_at_a_lost_connection_comes_back_uncounted_however_late() {
    for away in [Duration::ZERO, 3 * SECOND, DAY] {
        in_paused(async |backend| {
            publish(&backend, &["a"; 8]).await;
            // Two are running, and the rest are waiting for their start.
            let worker = worker(&backend, 8).rate_limit(1, SECOND);
            let trouble = async {
                runtime::sleep(1_500 * MILLI).await;
                let _outage = backend.outage();
                runtime::sleep(away).await;
            };
            let worker = worker.max_interruptions(0);
            join(drain(&backend, worker, |_| take(2 * SECOND)), trouble).await;
            assert_eq!(backend.stats("q").succeeded, 8, "{away:?}");
        });
    }
}

#[test]
fn a_job_that_is_redriven_after_an_unconfirmed_dead_letter_starts_afresh() {
    in_paused(async |backend| {
        let worn = interrupted(job("a"), 13);
        backend.publish(&worn, None).await.unwrap();
        backend.inject(Fault::on(Op::DeadLetter).after_effect());
        runtime::spawn(worker(&backend, 2).run(|_| take(SECOND)));
        runtime::sleep(SECOND).await;
        assert_eq!(backend.redrive("q", Select::All).await.unwrap(), 1);
        runtime::sleep(MILLI).await;
        drop(backend.outage());
        backend.wait_drained().await.unwrap();
        assert_eq!(backend.stats("q").succeeded, 1);
    });
}

#[test]
fn with_the_counting_off_a_redelivered_job_just_runs() {
    in_paused(async |backend| {
        publish(&backend, &["a"]).await;
        drop(consume(&backend, 1).await);
        let worker = worker(&backend, 1).max_interruptions(u32::MAX);
        drain(&backend, worker, async |_| Ok(())).await;
        assert_eq!(backend.stats("q").acked, 1);
    });
}
