//! When a wait gives up on work that is going on, and what it then says.

use std::panic::AssertUnwindSafe;
use std::time::Duration;

use futures::future::{Either, select};
use futures::{FutureExt, StreamExt};
use membroker::{Backend, DeliveryStream, Envelope, MemoryBackend, QueueConfig, Stuck};

use crate::support::*;

async fn beside<T>(worker: impl Future, wait: impl Future<Output = T>) -> T {
    match in_time(select(Box::pin(wait), Box::pin(worker))).await {
        Either::Left((outcome, _)) => outcome,
        Either::Right(_) => panic!("the worker ended"),
    }
}

#[track_caller]
fn assert_blames_no_worker(stuck: &Stuck) {
    for untrue in ["polled", "never settled", "is due", "paused"] {
        assert!(!stuck.to_string().contains(untrue), "{stuck}");
    }
}

#[tokio::test]
async fn a_wait_lasts_as_long_as_the_work_left_keeps_falling() {
    let timeout = 8 * MILLI;
    let backend = manual().wait_timeout(timeout).build();
    publish(&backend, &["a"; 30]).await;
    let mut wait = Box::pin(backend.wait_idle());
    for delivery in ready(&mut consume(&backend, 0).await) {
        assert!(futures::poll!(&mut wait).is_pending());
        std::thread::sleep(timeout / 4);
        delivery.ack().await.unwrap();
    }
    wait.await.unwrap();
}

#[tokio::test]
async fn a_ticker_on_another_queue_is_no_runaway() {
    let backend = manual().history_limit(0).build();
    let mut ticks = backend.consume(&QueueConfig::new("tick")).await.unwrap();
    backend
        .publish(&Envelope::new("tick", ""), None)
        .await
        .unwrap();
    let mut mail = consume(&backend, 1).await;
    publish_after(&backend, "digest", 7 * DAY).await;
    let workers = async {
        let ticker = async {
            loop {
                next(&mut ticks).await.defer_for(60 * SECOND).await.unwrap();
            }
        };
        futures::join!(ticker, async { next(&mut mail).await.ack().await })
    };
    beside(workers, backend.wait_drained_on(&["q"]))
        .await
        .unwrap();
    assert_eq!(backend.elapsed(), 7 * DAY);
}

async fn follow_each_job_with_another(backend: &MemoryBackend, mut jobs: DeliveryStream) {
    loop {
        let delivery = next(&mut jobs).await;
        publish_after(backend, "next", HOUR).await;
        delivery.ack().await.unwrap();
    }
}

#[tokio::test(start_paused = true)]
async fn an_endless_chain_of_jobs_is_named_as_such_on_any_clock() {
    let paused = cfg!(feature = "tokio").then(MemoryBackend::builder);
    for builder in paused.into_iter().chain([manual()]) {
        let backend = builder.wait_timeout(80 * MILLI).history_limit(0).build();
        publish(&backend, &["first"]).await;
        let worker = follow_each_job_with_another(&backend, consume(&backend, 1).await);
        let stuck = beside(worker, backend.wait_drained()).await.unwrap_err();
        assert_mentions(&stuck, &["Likely cause: jobs keep following one another"]);
        assert_blames_no_worker(&stuck);
    }
}

#[test]
fn a_live_worker_that_defers_for_ever_is_not_called_stalled() {
    for _ in 0..10 {
        let backend = manual().wait_timeout(16 * MILLI).history_limit(0).build();
        let stuck = block_on(async {
            publish(&backend, &["a"]).await;
            let mut jobs = consume(&backend, 1).await;
            let worker = async {
                loop {
                    next(&mut jobs).await.defer_for(HOUR).await.unwrap();
                }
            };
            beside(worker, backend.wait_drained()).await.unwrap_err()
        });
        assert_blames_no_worker(&stuck);
    }
}

#[tokio::test]
async fn a_handler_that_always_panics_ends_the_wait_early() {
    let backend = manual()
        .requeue_on_drop()
        .wait_timeout(Duration::MAX)
        .build();
    publish(&backend, &["poison"]).await;
    let worker = consume(&backend, 1).await.for_each(async |job| {
        let handler = async move {
            let _job = job;
            // As `panic!`, but without filling the output.
            std::panic::resume_unwind(Box::new("poisoned"))
        };
        let _: Result<(), _> = AssertUnwindSafe(handler).catch_unwind().await;
    });
    let stuck = beside(worker, backend.wait_idle()).await.unwrap_err();
    assert_mentions(
        stuck,
        &[
            "gave up early",
            "(poison) on `q` has come back 100 times from a panic",
        ],
    );
}

#[tokio::test]
async fn a_wait_lasts_as_long_as_the_jobs_that_it_found_keep_reaching_new_attempts() {
    let timeout = 8 * MILLI;
    let backend = manual().wait_timeout(timeout).build();
    publish(&backend, &["a"; 30]).await;
    let mut wait = Box::pin(backend.wait_drained());
    let mut stream = consume(&backend, 0).await;
    for delivery in ready(&mut stream) {
        assert!(futures::poll!(&mut wait).is_pending());
        std::thread::sleep(timeout / 4);
        delivery.retry_after(Duration::ZERO).await.unwrap();
    }
    for delivery in ready(&mut stream) {
        delivery.ack().await.unwrap();
    }
    wait.await.unwrap();
}

#[tokio::test]
async fn the_retries_of_jobs_that_came_during_a_wait_are_no_progress() {
    let backend = manual().wait_timeout(20 * MILLI).build();
    publish(&backend, &["tick"]).await;
    let mut stream = consume(&backend, 1).await;
    let chain = async {
        loop {
            next(&mut stream).await.retry_after(SECOND).await.unwrap();
            let again = next(&mut stream).await;
            publish(&backend, &["tick"]).await;
            again.ack().await.unwrap();
        }
    };
    let stuck = beside(chain, backend.wait_drained()).await.unwrap_err();
    assert_mentions(stuck, &["jobs keep following one another"]);
}
