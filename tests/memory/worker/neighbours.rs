//! Several workers in one process.

use std::cell::RefCell;
use std::time::Duration;

use futures::FutureExt;
use membroker::{Backend, Envelope, MemoryBackend, QueueConfig, Worker, runtime};

use super::process::supervise;
use super::{in_paused, interrupted, take};
use crate::support::*;

const QUEUES: [&str; 3] = ["a", "b", "c"];

async fn send(backend: &MemoryBackend, job: Envelope, times: usize) {
    declare(backend, &job.queue).await;
    for _ in 0..times {
        let job = job.clone().with_id(membroker::Uuid::new_v4());
        backend.publish(&job, None).await.unwrap();
    }
}

/// Each job takes as many seconds as its payload says.
fn spawn_workers(backend: &MemoryBackend, queues: &[&str]) {
    for &queue in queues {
        let worker = Worker::new(backend.clone(), QueueConfig::new(queue));
        runtime::spawn(worker.run(|job| take(SECOND * text(&job).parse().unwrap())));
    }
}

#[test]
fn a_poison_job_takes_no_job_of_another_queue_with_it() {
    let delays = [0, 10, 50, 100, 1_000, 5_000, 30_000].map(Duration::from_millis);
    for (delay, poisoned) in delays.iter().flat_map(|&delay| QUEUES.map(|q| (delay, q))) {
        for (healthy, length) in [(1, 5 * SECOND), (20, 5 * SECOND), (3, HOUR)] {
            in_paused(async |backend| {
                send(&backend, Envelope::new(poisoned, "poison"), 1).await;
                for queue in QUEUES {
                    send(&backend, Envelope::new(queue, "healthy"), healthy).await;
                }
                let deaths = supervise(&backend, |process| {
                    let work = |queue| {
                        let process = process.clone();
                        (process.worker(queue)).run(move |job| match &*text(&job) {
                            "poison" => process.clone().die_after(delay).left_future(),
                            _ => take(length).right_future(),
                        })
                    };
                    QUEUES.map(|queue| work(queue).boxed_local()).into()
                })
                .await;
                let dead = QUEUES.iter().flat_map(|queue| backend.dead_letters(queue));
                let case = format!("{delay:?} on {poisoned}, beside {healthy} of {length:?}");
                let dead = Vec::from_iter(dead.map(|(job, _)| text(&job)));
                assert_eq!((dead, deaths), (vec!["poison".into()], 6), "{case}");
            });
        }
    }
}

#[test]
fn ordinary_jobs_go_on_while_another_queues_suspect_runs_even_behind_a_suspect() {
    in_paused(async |backend| {
        send(&backend, interrupted(Envelope::new("a", "3600"), 3), 1).await;
        spawn_workers(&backend, &["a", "b"]);
        runtime::sleep(MINUTE).await;
        send(&backend, interrupted(Envelope::new("b", "1"), 3), 1).await;
        send(&backend, Envelope::new("b", "1"), 32).await;
        runtime::sleep(2 * SECOND + MILLI).await;
        assert_eq!(backend.stats("b").succeeded, 32);

        runtime::sleep(50 * MINUTE).await;
        assert_eq!(backend.stats("b").succeeded, 32, "its suspect waits");
        backend.wait_drained().await.unwrap();
        assert!(backend.elapsed() < HOUR + 2 * MINUTE);
        let rounds = backend.stats("b").acked - 33;
        assert!(rounds < 80, "it went round {rounds} times");
    });
}

#[test]
fn a_queue_of_slow_suspects_lets_the_others_have_their_turns() {
    in_paused(async |backend| {
        send(&backend, interrupted(Envelope::new("a", "3600"), 3), 10).await;
        send(&backend, interrupted(Envelope::new("b", "1"), 3), 10).await;
        spawn_workers(&backend, &["a", "b"]);
        runtime::sleep(HOUR + 3 * MINUTE).await;
        assert_eq!(backend.stats("b").succeeded, 10);
        backend.wait_drained().await.unwrap();
        assert!(backend.elapsed() < 10 * HOUR + 5 * MINUTE);
    });
}

#[test]
fn a_busy_neighbour_does_not_keep_a_suspect_waiting() {
    in_paused(async |backend| {
        send(&backend, Envelope::new("b", "1"), 1_000).await;
        send(&backend, interrupted(Envelope::new("a", "0"), 3), 1).await;
        spawn_workers(&backend, &["a", "b"]);
        backend.wait_drained_on(&["a"]).await.unwrap();
        assert!(backend.elapsed() < SECOND);
    });
}

#[test]
fn a_worker_that_is_dropped_gives_up_its_turn() {
    in_paused(async |backend| {
        send(&backend, interrupted(Envelope::new("a", ""), 3), 1).await;
        let worker = Worker::new(backend.clone(), QueueConfig::new("a"));
        let work = runtime::timeout(MINUTE, worker.run(|_| take(HOUR)));
        work.await.unwrap_err();
        send(&backend, interrupted(Envelope::new("b", "0"), 3), 1).await;
        spawn_workers(&backend, &["b"]);
        backend.wait_drained_on(&["b"]).await.unwrap();
        assert!(backend.elapsed() < MINUTE + SECOND);
    });
}

#[test]
fn workers_on_separate_connections_run_their_suspects_side_by_side() {
    in_paused(async |backend| {
        let starts = RefCell::new(Vec::new());
        let handler = |_| {
            starts.borrow_mut().push(backend.elapsed().as_secs());
            take(HOUR)
        };
        for queue in QUEUES {
            send(&backend, interrupted(Envelope::new(queue, ""), 3), 1).await;
        }
        let work = |queue| {
            let worker = Worker::new(backend.connect(), QueueConfig::new(queue));
            super::drain(&backend, worker, handler)
        };
        futures::future::join_all(QUEUES.map(work)).await;
        assert_eq!(starts.take(), [0; 3]);
    });
}

#[test]
fn suspects_run_one_at_a_time_among_workers_that_share_a_queue_and_none_circles() {
    for (workers, suspects) in [(2, 1), (3, 1), (4, 1), (2, 100), (4, 100)] {
        in_paused(async |backend| {
            send(&backend, interrupted(Envelope::new("a", "1"), 3), suspects).await;
            spawn_workers(&backend, &vec!["a"; workers]);
            runtime::sleep(MILLI).await;
            drop(backend.outage());
            backend.wait_drained().await.unwrap();
            let (took, in_turn) = (backend.elapsed(), SECOND * suspects as u32);
            let case = format!("{workers} workers took {took:?} for {suspects}");
            assert_eq!(backend.stats("a").succeeded, suspects, "{case}");
            assert!(
                (in_turn..4 * in_turn + 10 * SECOND).contains(&took),
                "{case}"
            );
        });
    }
}

#[test]
fn a_poison_job_ends_alone_among_workers_that_share_its_queue() {
    for (workers, healthy) in [(2, 0), (3, 0), (4, 0), (2, 20), (3, 20), (4, 20)] {
        in_paused(async |backend| {
            send(&backend, Envelope::new("q", "poison"), 1).await;
            send(&backend, Envelope::new("q", "healthy"), healthy).await;
            let deaths = supervise(&backend, |process| {
                let work = |_| {
                    let process = process.clone();
                    (process.worker("q")).run(move |job| match &*text(&job) {
                        "poison" => process.clone().die_after(50 * MILLI).left_future(),
                        _ => take(SECOND).right_future(),
                    })
                };
                Vec::from_iter((0..workers).map(work).map(FutureExt::boxed_local))
            })
            .await;
            let case = format!("{workers} workers, after {:?}", backend.elapsed());
            assert_eq!(
                (backend.stats("q").succeeded, deaths),
                (healthy, 6),
                "{case}"
            );
            assert!(backend.elapsed() < 2 * MINUTE, "{case}");
        });
    }
}

#[test]
fn a_suspect_that_must_wait_does_not_spin_on_a_manual_clock() {
    block_on(runtime::paused(async {
        let backend = MemoryBackend::builder().manual_clock().build();
        for queue in QUEUES {
            send(&backend, interrupted(Envelope::new(queue, "2"), 3), 3).await;
        }
        spawn_workers(&backend, &QUEUES);
        backend.wait_drained().await.unwrap();
        for stats in QUEUES.map(|queue| backend.stats(queue)) {
            assert!(stats.succeeded == 3 && stats.acked < 150, "{stats:?}");
        }
    }));
}
