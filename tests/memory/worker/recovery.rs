//! How fast and how cleanly a worker gets over crashes, deploys and refusals.

#[path = "../../common/recovery.rs"]
mod common;

use std::cell::Cell;

use futures::FutureExt;
use membroker::{
    Backend, Connection, Envelope, EventKind, Fault, JobError, MemoryBackend, Op, QueueConfig,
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
            assert!(stats.acked < 10 * neighbours, "{prefetch}: {stats:?}");
            assert!(backend.elapsed() < 5 * SECOND, "{:?}", backend.elapsed());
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
fn a_worker_that_cannot_publish_still_runs_interrupted_jobs_and_suspects() {
    for crashes in 1..=4 {
        in_paused(async |backend| {
            let broker = fake(&backend, 100);
            fill(&broker, numbered(100)).await;
            for crash in 0..crashes {
                crash_with_running(&broker, if crash < 3 { 100 } else { 1 }).await;
            }
            refuse_all_that_stores(&backend);
            let start = backend.elapsed();
            work_off(&broker, 100, SECOND).await;
            let rounds = if crashes < 4 { 1 } else { 100 };
            assert!(
                backend.elapsed() - start < SECOND * (rounds + 2),
                "{crashes}"
            );
        });
    }
}

#[test]
fn counting_resumes_a_minute_after_a_count_has_failed() {
    in_paused(async |backend| {
        backend.inject(Fault::on(Op::Retry));
        let connection = backend.connect();
        let handler = async |_| {
            runtime::sleep(40 * SECOND).await;
            connection.cut();
            Ok(())
        };
        publish(&backend, &["a"]).await;
        drop(consume(&backend, 1).await);
        let worker = membroker::Worker::new(connection.clone(), QueueConfig::new("q"));
        drain(&backend, worker.max_interruptions(1), &handler).await;

        let history = backend.history();
        let counted = history.iter().find(|e| e.kind == EventKind::Retried);
        assert!((80..90).contains(&counted.unwrap().at.as_secs()));
        assert_mentions(&reasons(&backend)[0], &["interrupted 2 times"]);
    });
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
fn a_suspect_whose_retry_is_refused_does_not_keep_the_queue_to_itself() {
    in_paused(async |backend| {
        let suspect = interrupted(job("failing"), 3);
        backend.publish(&suspect, None).await.unwrap();
        backend.inject(Fault::on(Op::Retry).times(usize::MAX));
        runtime::spawn(worker(&backend, 16).run(async |job| match &*text(&job) {
            "failing" => Err("no".into()),
            _ => take(SECOND).await,
        }));
        runtime::sleep(MINUTE).await;
        publish(&backend, &["a"; 30]).await;
        runtime::sleep(2 * SECOND + MILLI).await;
        assert_eq!(backend.stats("q").succeeded, 30);
    });
}

#[test]
fn nor_do_several_suspects_whose_settles_are_refused() {
    let refusals = [&[Op::DeadLetter][..], &[Op::DeadLetter, Op::Retry]];
    for (refused, suspects) in refusals.iter().flat_map(|it| [(it, 2), (it, 8)]) {
        in_paused(async |backend| {
            for _ in 0..suspects {
                let suspect = interrupted(job("failing"), 3);
                backend.publish(&suspect, None).await.unwrap();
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
            assert_eq!(backend.stats("q").succeeded, 500, "{suspects}, {refused:?}");
        });
    }
}

#[test]
fn a_short_spell_of_refused_acks_condemns_no_job_that_a_fleet_passes_around() {
    for workers in 2..=5 {
        in_paused(async |backend| {
            for _ in 0..workers {
                runtime::spawn(worker(&backend, 16).run(|_| take(5 * MILLI)));
            }
            runtime::sleep(SECOND).await;
            backend.inject(Fault::on(Op::Ack).times(usize::MAX));
            publish(&backend, &["a"]).await;
            runtime::sleep(300 * MILLI).await;
            backend.clear_faults();
            backend.wait_drained().await.unwrap();
            assert_eq!(reasons(&backend), [""; 0], "{workers} workers");
        });
    }
}

#[test]
fn a_refused_settle_is_not_counted_and_a_lost_connection_is() {
    in_paused(async |backend| {
        publish(&backend, &["a"]).await;
        backend.inject(Fault::on(Op::Ack).times(20));
        drain(&backend, worker(&backend, 1), async |_| Ok(())).await;
        assert_eq!(backend.stats("q").acked, 1);

        publish(&backend, &["b"]).await;
        let is_first = Cell::new(true);
        let handler = async |_| {
            drop(is_first.take().then(|| backend.outage()));
            Ok(())
        };
        drain(&backend, worker(&backend, 1), &handler).await;
        assert_eq!(backend.succeeded("q")[1].headers[COUNT_HEADER], "1");
    });
}

#[test]
fn jobs_run_one_at_a_time_only_on_their_last_three_chances() {
    let cases = [
        (5, 2, 1),
        (5, 3, 4),
        (9, 6, 1),
        (9, 7, 4),
        (1, 1, 4),
        (0, 0, 1),
    ];
    for (limit, count, rounds) in cases.into_iter().chain([(u32::MAX, u32::MAX, 1)]) {
        in_paused(async |backend| {
            for _ in 0..4 {
                let job = job("a").with_header(COUNT_HEADER, count.to_string());
                backend.publish(&job, None).await.unwrap();
            }
            let handler = async |_| {
                runtime::sleep(HOUR).await;
                Ok(())
            };
            let worker = worker(&backend, 16).max_interruptions(limit);
            drain(&backend, worker, handler).await;
            let hours = backend.elapsed().as_secs() / 3_600;
            assert_eq!(hours, rounds, "count {count} of {limit}");
        });
    }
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

#[test]
fn a_worker_is_back_at_full_width_once_the_suspects_are_done() {
    in_paused(async |backend| {
        let suspect = job("suspect").with_header(COUNT_HEADER, "3");
        backend.publish(&suspect, None).await.unwrap();
        publish(&backend, &["a"; 32]).await;
        let handler = async |_: Envelope| {
            runtime::sleep(MINUTE).await;
            Ok(())
        };
        drain(&backend, worker(&backend, 16), handler).await;
        assert!(backend.elapsed() < 3 * MINUTE + 2 * SECOND);
    });
}

#[test]
fn a_job_that_outlasts_the_ack_time_out_runs_six_times_and_its_reason_names_both_causes() {
    block_on(runtime::paused(async {
        let backend = MemoryBackend::builder().ack_timeout(30 * MINUTE).build();
        publish(&backend, &["report"]).await;
        let runs = Cell::new(0);
        let handler = async |_| {
            runs.set(runs.get() + 1);
            runtime::sleep(45 * MINUTE).await;
            Ok(())
        };
        drain(&backend, worker(&backend, 16), &handler).await;
        assert_eq!(runs.get(), 6);
        assert_mentions(
            &reasons(&backend)[0],
            &["killing its process", "ack time-out"],
        );
    }));
}
