//! Starting, stopping, and losing the broker.

use std::cell::Cell;

use futures::FutureExt;
use futures::future::{join, poll_fn};
use membroker::{Admin, Backend, Envelope, Error, Fault, JobError, Op, runtime};

use super::{drain, ends_within, in_paused, in_paused_with_panics, worker};
use crate::support::*;

async fn take_an_hour(_: Envelope) -> Result<(), JobError> {
    runtime::sleep(HOUR).await;
    Ok(())
}

#[test]
fn a_stop_lets_running_jobs_finish_starts_no_other_and_leaves_the_backend_open() {
    in_paused(async |backend| {
        publish(&backend, &["a"; 5]).await;
        let worker = membroker::Worker::new(backend.clone(), membroker::QueueConfig::new("q"));
        let started = Cell::new(0);
        let stop = poll_fn(|_| {
            if started.get() < 2 {
                std::task::Poll::Pending
            } else {
                ().into()
            }
        });
        let handler = |job| {
            started.set(started.get() + 1);
            take_an_hour(job)
        };
        worker.run_until(stop, handler).await.unwrap();

        let stats = backend.stats("q");
        assert_eq!((stats.succeeded, stats.pending, stats.consumers), (2, 3, 0));
        assert!(!backend.is_closed());
    });
}

#[test]
fn it_returns_ok_on_a_close_and_an_error_when_its_queue_is_deleted() {
    in_paused(async |backend| {
        let run = || runtime::spawn(worker(&backend, 1).run(take_an_hour));
        let working = run();
        runtime::sleep(SECOND).await;
        backend.delete_queue("q").await.unwrap();
        assert!(matches!(working.await, Err(Error::UnknownQueue(_))));

        let working = run();
        runtime::sleep(SECOND).await;
        assert_eq!(backend.queue_names(), ["q"]);
        backend.close().await.unwrap();
        working.await.unwrap();
        run().await.unwrap();
    });
}

#[test]
fn it_sleeps_through_an_outage_and_then_carries_on_within_its_prefetch() {
    in_paused(async |backend| {
        publish(&backend, &["a"; 6]).await;
        let (running, most, polls) = (Cell::new(0), Cell::new(0), Cell::new(0));
        let handler = async |job| {
            running.set(running.get() + 1);
            most.set(most.get().max(running.get()));
            take_an_hour(job).await?;
            running.set(running.get() - 1);
            Ok(())
        };
        let mut work = Box::pin(drain(&backend, worker(&backend, 2), &handler));
        let counted = poll_fn(|cx| {
            polls.set(polls.get() + 1);
            work.poll_unpin(cx)
        });
        let trouble = async {
            runtime::sleep(SECOND).await;
            let outage = backend.outage();
            runtime::sleep(600 * SECOND).await;
            assert!(polls.get() < 150, "{polls:?}");
            drop(outage);
            runtime::sleep(6 * SECOND).await;
            assert_eq!(backend.stats("q").consumers, 1);
        };
        join(counted, trouble).await;
        assert_eq!((backend.stats("q").succeeded, most.get()), (6, 2));
    });
}

#[test]
fn settles_that_often_fail_cost_no_job() {
    let seed = 7;
    println!("seed {seed}");
    in_paused(async |backend| {
        publish(&backend, &["a"; 2_000]).await;
        for op in [Op::Ack, Op::Retry, Op::Consume, Op::Declare] {
            backend.inject(Fault::on(op).randomly(0.3, seed));
        }
        let handler = async |job: Envelope| {
            if job.attempt < 2 {
                Err("again".into())
            } else {
                Ok(())
            }
        };
        drain(&backend, worker(&backend, 16), handler).await;
        assert_eq!(backend.stats("q").succeeded, 2_000);
    });
}

#[test]
fn dropping_it_at_any_poll_loses_no_job() {
    let handler = async |job: Envelope| {
        runtime::sleep(MILLI).await;
        match (job.attempt, job.deferrals) {
            (1, _) => Err("again".into()),
            (_, 0) => Err(JobError::defer(SECOND)),
            _ => Ok(()),
        }
    };
    for polls in 1.. {
        let was_done = in_paused(async |backend| {
            publish(&backend, &["a"; 50]).await;
            let first = drain(&backend, worker(&backend, 8), handler);
            let was_done = ends_within(polls, first).await;
            drain(&backend, worker(&backend, 8), handler).await;
            assert_eq!(backend.stats("q").succeeded, 50, "dropped at poll {polls}");
            was_done
        });
        if was_done {
            break;
        }
    }
}

#[test]
fn a_backlog_of_jobs_that_never_wait_leaves_the_executor_its_turns() {
    let backend = manual().build();
    block_on(publish(&backend, &["a"; 1_000]));
    assert!(
        worker(&backend, 16)
            .run(async |_| Ok(()))
            .now_or_never()
            .is_none()
    );
    assert!((1..200).contains(&backend.stats("q").succeeded));
}

#[test]
fn it_can_be_spawned_with_a_handler_that_is_not_sync_and_panics_before_its_future() {
    in_paused_with_panics(async |backend| {
        publish(&backend, &["a"]).await;
        let calls = Cell::new(0);
        runtime::spawn(worker(&backend, 1).run(move |job| {
            assert!(calls.replace(1) > 0, "the first call");
            take_an_hour(job)
        }));
        backend.wait_drained().await.unwrap();
        assert_eq!(backend.succeeded("q")[0].attempt, 2);
    });
}

#[test]
fn handlers_that_outlast_the_grace_period_are_dropped_and_their_jobs_go_behind_their_peers() {
    in_paused(async |backend| {
        publish(&backend, &["slow", "quick", "later", "last"]).await;
        let handler = async |job: Envelope| {
            runtime::sleep(if text(&job) == "slow" {
                HOUR
            } else {
                20 * SECOND
            })
            .await;
            Ok(())
        };
        let worker = worker(&backend, 2).grace(30 * SECOND);
        (worker.run_until(runtime::sleep(SECOND), handler).await).unwrap();
        assert_eq!(backend.elapsed(), 31 * SECOND);
        assert_eq!(texts(backend.succeeded("q")), ["quick"]);
        let mut stream = consume(&backend, 0).await;
        assert_eq!(marks(&ready(&mut stream)), ["later", "last", "slow"]);
    });
}

#[test]
fn a_job_whose_copy_is_refused_at_a_stop_is_put_back_and_the_stop_still_succeeds() {
    in_paused(async |backend| {
        publish(&backend, &["a"]).await;
        backend.inject(Fault::on(Op::Retry));
        let worker = worker(&backend, 1).grace(SECOND);
        (worker.run_until(runtime::sleep(SECOND), take_an_hour).await).unwrap();
        assert_eq!(marks(&ready(&mut consume(&backend, 0).await)), ["a*"]);
    });
}

#[cfg(feature = "tokio")]
#[test]
fn a_handler_that_uses_up_tokios_budget_keeps_neither_a_stop_nor_a_time_out_from_working() {
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    runtime
        .enable_time()
        .build()
        .unwrap()
        .block_on(in_time(async {
            let (backend, mutex) = (manual().build(), tokio::sync::Mutex::new(()));
            let busy = async |_| loop {
                drop(mutex.lock().await);
            };
            publish(&backend, &["a"; 2]).await;
            let limited = worker(&backend, 2).max_attempts(1).timeout(5 * MILLI);
            drain(&backend, limited, &busy).await;
            assert_eq!(backend.stats("q").dead_lettered, 2);

            publish(&backend, &["a"]).await;
            let (stop, graceful) = (runtime::sleep(5 * MILLI), worker(&backend, 1).grace(MILLI));
            graceful.run_until(stop, &busy).await.unwrap();
            assert_eq!(backend.pending("q"), 1);
        }));
}
