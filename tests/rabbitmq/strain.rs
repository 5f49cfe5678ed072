//! Refusals, cancellations, narrow limits and slow links, none of which may wedge the backend.

use std::time::Duration;

use futures::future::join_all;
use futures::{FutureExt, StreamExt};
use membroker::{Admin, Backend, Error, Select};

use crate::proxy::Mode;
use crate::support::*;

const MIB: usize = 1 << 20;
const DELAY: Duration = Duration::from_millis(1);

#[tokio::test]
#[ignore = "needs RabbitMQ"]
async fn any_number_of_refusals_is_harmless() {
    for (options, rounds) in [("", 2_100), ("channel_max=3", 30)] {
        let (backend, _proxy) = connect_through_proxy(options).await;
        let (queue, missing) = (Queue::declared(&backend).await, Queue::undeclared());
        let (mut stream, held) = queue.take_one(&backend).await;
        for _ in 0..rounds {
            let refused = backend.depth(&missing.0).await;
            assert!(matches!(refused, Err(Error::UnknownQueue(_))));
            let refused = backend.consume(&missing.config()).await;
            assert!(matches!(refused, Err(Error::UnknownQueue(_))));
        }
        assert_eq!(backend.dead_letters(&queue.0).await.unwrap(), []);
        held.retry_after(DELAY).await.unwrap();
        assert_eq!(next(&mut stream).await.envelope().attempt, 2);
    }
}

#[tokio::test]
#[ignore = "needs RabbitMQ"]
async fn dropping_any_call_at_any_poll_harms_no_other() {
    let backend = connect().await;
    let (queue, missing) = (Queue::declared(&backend).await, Queue::undeclared());
    let other = Queue::declared(&backend).await;
    other.fill_dead_letters(&backend, 2).await;
    let (mut stream, mut held) = queue.take_one(&backend).await;
    let (stray, job) = (missing.job(""), other.job(""));
    let (absent, present) = (missing.config(), other.config());
    let conflicting = [queue.config().with_max_priority(1)];
    for call in (0..10).cycle().take(100) {
        for polls in 1.. {
            let call = match call {
                0 => backend.publish(&stray, Some(DELAY)),
                1 => backend.publish(&stray, None),
                2 => backend.publish(&job, Some(DELAY)),
                3 => backend.declare(&conflicting),
                4 => backend.consume(&absent).map(|call| call.map(drop)).boxed(),
                5 => backend.consume(&present).map(|call| call.map(drop)).boxed(),
                6 => backend.depth(&queue.0).map(|call| call.map(drop)).boxed(),
                7 => backend
                    .dead_letters(&other.0)
                    .map(|call| call.map(drop))
                    .boxed(),
                8 => backend.purge(&missing.0).map(|call| call.map(drop)).boxed(),
                _ => (backend.discard(&other.0, Select::Id(job.id)))
                    .map(|call| call.map(drop))
                    .boxed(),
            };
            let outcome = cancel_after(polls, call).await;
            held.retry_after(Duration::ZERO).await.unwrap();
            held = next(&mut stream).await;
            assert!(!held.redelivered());
            if let Some(outcome) = outcome {
                assert!(
                    !outcome.as_ref().is_err_and(Error::is_transient),
                    "{outcome:?}"
                );
                break;
            }
        }
    }
    assert_eq!(backend.dead_letters(&other.0).await.unwrap().len(), 2);
}

#[tokio::test]
#[ignore = "needs RabbitMQ"]
async fn a_retry_that_is_dropped_at_any_poll_happens_exactly_once() {
    let backend = connect().await;
    let queue = Queue::declared(&backend).await;
    let (mut stream, mut held) = queue.take_one(&backend).await;
    for (attempt, polls) in (2..500).zip((1..10).cycle()) {
        cancel_after(polls, held.retry_after(DELAY)).await;
        held = next(&mut stream).await;
        assert_eq!(
            (held.envelope().attempt, held.redelivered()),
            (attempt, false)
        );
    }
}

#[tokio::test]
#[ignore = "needs RabbitMQ"]
async fn a_connection_that_carries_data_is_alive_however_slow_its_answers() {
    let (backend, proxy) = connect_through_proxy(IMPATIENT).await;
    let (queue, direct) = (Queue::declared(&backend).await, connect().await);
    let job = queue.job("").with_payload(vec![7; MIB]);
    for _ in 0..16 {
        direct.publish(&job, None).await.unwrap();
    }
    proxy.set(Mode::Slow);
    let mut stream = backend.consume(&queue.config()).await.unwrap();
    for _ in 0..16 {
        next(&mut stream).await.ack().await.unwrap();
    }
}

#[tokio::test]
#[ignore = "needs RabbitMQ"]
async fn a_large_job_can_be_published_over_a_slow_link() {
    let (backend, proxy) = connect_through_proxy("").await;
    let queue = Queue::declared(&backend).await;
    proxy.set(Mode::Slow);
    let job = queue.job("").with_payload(vec![7; 15 * MIB]);
    backend.publish(&job, None).await.unwrap();
    queue.comes_to_rest(1).await;
}

#[tokio::test]
#[ignore = "needs RabbitMQ"]
async fn ten_thousand_dropped_deliveries_go_back_and_spare_the_one_that_is_held() {
    let backend = connect().await;
    let queue = Queue::declared(&backend).await;
    let job = queue.job("");
    let publish = async |_| backend.publish(&job, None).await.unwrap();
    futures::stream::iter(0..10_000)
        .for_each_concurrent(32, publish)
        .await;
    for held_index in [0, 5_000, 9_998] {
        let mut stream = backend
            .consume(&queue.config().with_prefetch(0))
            .await
            .unwrap();
        let mut deliveries = Vec::new();
        for _ in 0..10_000 {
            deliveries.push(next(&mut stream).await);
        }
        let held = deliveries.remove(held_index);
        drop((stream, deliveries));
        backend.publish(&job, None).await.unwrap();
        held.ack().await.unwrap();
        queue.comes_to_rest(10_000).await;
    }
}

#[tokio::test]
#[ignore = "needs RabbitMQ"]
async fn with_few_channels_calls_wait_their_turn() {
    for options in ["channel_max=32", "channel_max=1"] {
        let (backend, _proxy) = connect_through_proxy(options).await;
        let queue = Queue::declared(&backend).await;
        let job = queue.job("");
        let publishes = (0..64).map(|n| backend.publish(&job, (n % 2 == 0).then_some(DELAY)));
        for outcome in join_all(publishes).await {
            outcome.unwrap();
        }
        let config = queue.config().with_prefetch(1);
        for stream in join_all((0..40).map(|_| backend.consume(&config))).await {
            next(&mut stream.unwrap()).await.ack().await.unwrap();
        }
    }
}

#[tokio::test]
#[ignore = "needs RabbitMQ"]
async fn with_small_frames_small_headers_pass_and_large_ones_are_invalid() {
    let (backend, _proxy) = connect_through_proxy("frame_max=8192").await;
    let queue = Queue::declared(&backend).await;
    let job = queue
        .job(&"p".repeat(20_000))
        .with_header("h", "v".repeat(3_500));
    backend
        .defer(&job, Duration::from_millis(255))
        .await
        .unwrap();
    let delivery = next(&mut backend.consume(&queue.config()).await.unwrap()).await;
    delivery.dead_letter(&"r".repeat(5_000)).await.unwrap();
    let (letter, reason) = backend.dead_letters(&queue.0).await.unwrap().remove(0);
    assert!(letter == job && reason.len() > 3_000);

    let large = job.with_header("h", "v".repeat(8_000));
    let outcome = backend.publish(&large, None).await;
    assert!(matches!(outcome, Err(Error::Invalid(text)) if text.contains("frame_max of 8192")));
}

#[tokio::test]
#[ignore = "needs RabbitMQ"]
async fn reads_of_dead_letters_on_a_frozen_broker_share_one_time_out() {
    let (backend, proxy) = connect_through_proxy(IMPATIENT).await;
    let queue = Queue::declared(&backend).await;
    queue.fill_dead_letters(&backend, 1).await;
    proxy.set(Mode::Silent);
    let mut reads = futures::stream::FuturesUnordered::from_iter(
        (0..6).map(|_| backend.dead_letters(&queue.0)),
    );
    assert!(matches!(reads.next().await, Some(Err(Error::Disconnected))));
    // A read that had gone on to try for itself would now succeed.
    proxy.set(Mode::Forward);
    while let Some(outcome) = reads.next().await {
        assert!(matches!(outcome, Err(Error::Disconnected)), "{outcome:?}");
    }
    assert_eq!(backend.dead_letters(&queue.0).await.unwrap().len(), 1);
}

#[tokio::test]
#[ignore = "needs RabbitMQ"]
async fn publishes_go_on_while_a_stalled_consumer_has_cleaning_up_to_do() {
    let (backend, proxy) = connect_through_proxy("connection_timeout=600000&heartbeat=600").await;
    let queue = Queue::declared(&backend).await;
    let consumer = queue.take_one(&backend).await;
    proxy.stall_newest();
    drop(consumer);
    in_time(async {
        // Too many for each to wait even a little.
        for _ in 0..200 {
            backend.publish(&queue.job(""), None).await.unwrap();
        }
        backend.declare(&[queue.config()]).await.unwrap();
        assert_eq!(backend.depth(&queue.0).await.unwrap().consumers, 1);
        backend.defer(&queue.job(""), DELAY).await.unwrap();
    })
    .await;
}
