//! What the backend does beyond the conformance suite.

use std::time::{Duration, Instant};

use futures::StreamExt;
use futures::future::join_all;
use membroker::{Backend, Error};

use crate::support::*;

const YEAR: Duration = Duration::from_secs(365 * 86_400);

async fn retry_defer_and_drop() {
    let backend = connect().await;
    let queue = Queue::declared(&backend).await;
    let (mut stream, delivery) = queue.take_one(&backend).await;
    delivery
        .retry_after(Duration::from_millis(5))
        .await
        .unwrap();
    next(&mut stream)
        .await
        .defer_for(Duration::from_millis(5))
        .await
        .unwrap();
    drop(next(&mut stream).await);

    let last = next(&mut stream).await;
    let job = last.envelope();
    assert_eq!(
        (job.attempt, job.deferrals, last.redelivered()),
        (2, 1, true)
    );
    last.ack().await.unwrap();
    backend.close().await.unwrap();
    queue.comes_to_rest(0).await;
}

#[test]
#[ignore = "needs RabbitMQ"]
fn it_works_on_tokio_on_async_std_and_under_a_bare_block_on() {
    tokio::runtime::Runtime::new()
        .unwrap()
        .block_on(retry_defer_and_drop());
    async_std::task::block_on(retry_defer_and_drop());
    futures::executor::block_on(retry_defer_and_drop());
}

#[tokio::test]
#[ignore = "needs RabbitMQ"]
async fn a_missing_queue_is_never_a_silent_drop() {
    let backend = connect().await;
    let (queue, missing) = (Queue::declared(&backend).await, Queue::undeclared());
    let (mut stream, delivery) = queue.take_one(&backend).await;
    let (stray, second) = (missing.job("lost?"), Duration::from_secs(1));
    for outcome in [
        backend.publish(&stray, None).await,
        backend.publish(&stray, Some(second)).await,
        backend.defer(&stray, second).await,
        backend.consume(&missing.config()).await.map(drop),
        backend.dead_letters(&missing.0).await.map(drop),
        delivery.retry(stray.clone(), second).await,
    ] {
        assert!(
            matches!(&outcome, Err(Error::UnknownQueue(name)) if *name == missing.0),
            "{outcome:?}"
        );
    }
    assert!(next(&mut stream).await.redelivered());
}

#[tokio::test]
#[ignore = "needs RabbitMQ"]
async fn concurrent_publishes_each_get_their_own_answer() {
    let backend = connect().await;
    let (queue, missing) = (Queue::declared(&backend).await, Queue::undeclared());
    let jobs = [queue.job(""), missing.job(""), queue.job("")];
    let outcomes = join_all((0..900).map(|n| backend.publish(&jobs[n % 3], None))).await;
    for (n, outcome) in outcomes.iter().enumerate() {
        assert_eq!(outcome.is_err(), n % 3 == 1, "publish {n}: {outcome:?}");
    }
    queue.comes_to_rest(600).await;
}

#[tokio::test]
#[ignore = "needs RabbitMQ"]
async fn deleting_a_queue_ends_its_stream_with_an_error() {
    let backend = connect().await;
    let queue = Queue::declared(&backend).await;
    let mut stream = backend.consume(&queue.config()).await.unwrap();
    drop(queue);
    assert!(matches!(
        in_time(stream.next()).await,
        Some(Err(Error::UnknownQueue(_)))
    ));
    assert!(stream.next().await.is_none());
}

#[tokio::test]
#[ignore = "needs RabbitMQ"]
async fn another_max_priority_or_a_delay_of_over_a_year_is_invalid() {
    let backend = connect().await;
    let queue = Queue::declared(&backend).await;
    for max_priority in [0, 3] {
        let outcome = backend
            .declare(&[queue.config().with_max_priority(max_priority)])
            .await;
        assert!(matches!(outcome, Err(Error::Invalid(text)) if text.contains("max_priority")));
    }
    for delay in [YEAR + Duration::from_nanos(1), Duration::MAX] {
        let outcome = backend.defer(&queue.job(""), delay).await;
        assert!(matches!(outcome, Err(Error::Invalid(text)) if text.contains("365 days")));
    }
    backend
        .declare(&[queue.config().with_prefetch(1)])
        .await
        .unwrap();
}

#[tokio::test]
#[ignore = "needs RabbitMQ"]
async fn no_scattered_delay_is_early_or_lost() {
    let backend = connect().await;
    let queue = Queue::declared(&backend).await;
    let mut stream = backend
        .consume(&queue.config().with_prefetch(0))
        .await
        .unwrap();
    let (start, delay) = (Instant::now(), |n: u64| {
        Duration::from_micros(1 + n * n * 37)
    });
    let publish = async {
        for n in 0..150 {
            let due = (start.elapsed() + delay(n)).as_micros().to_string();
            backend
                .publish(&queue.job(&due), Some(delay(n)))
                .await
                .unwrap();
        }
    };
    let receive = async {
        for _ in 0..150 {
            let delivery = next(&mut stream).await;
            let due: u128 = std::str::from_utf8(&delivery.envelope().payload)
                .unwrap()
                .parse()
                .unwrap();
            assert!(start.elapsed().as_micros() >= due);
            delivery.ack().await.unwrap();
        }
    };
    futures::join!(publish, receive);
}

#[tokio::test]
#[ignore = "needs RabbitMQ"]
async fn dead_letters_can_be_read_again_and_a_long_reason_is_cut_between_characters() {
    let backend = connect().await;
    let queue = Queue::declared(&backend).await;
    assert_eq!(backend.dead_letters(&queue.0).await.unwrap(), []);

    let (_stream, delivery) = queue.take_one(&backend).await;
    let expected = [(delivery.envelope().clone(), "語".repeat(1_365))];
    delivery.dead_letter(&"語".repeat(100_000)).await.unwrap();
    for letters in join_all((0..3).map(|_| backend.dead_letters(&queue.0))).await {
        assert_eq!(letters.unwrap(), expected);
    }
}

#[tokio::test]
#[ignore = "needs RabbitMQ"]
async fn close_puts_back_all_in_flight_and_keeps_delayed_messages() {
    let backend = connect().await;
    let queue = Queue::declared(&backend).await;
    backend.publish(&queue.job("b"), None).await.unwrap();
    let (mut stream, first) = queue.take_one(&backend).await;
    let second = next(&mut stream).await;
    backend
        .defer(&queue.job("later"), Duration::from_millis(200))
        .await
        .unwrap();

    backend.close().await.unwrap();
    assert!(matches!(first.ack().await, Err(Error::ShutDown)));
    second.requeue().await.unwrap();
    assert!(matches!(
        backend.consume(&queue.config()).await,
        Err(Error::ShutDown)
    ));
    queue.comes_to_rest(3).await;
}

#[tokio::test]
#[ignore = "needs RabbitMQ"]
async fn a_cancelled_settle_loses_nothing_and_harms_no_other_delivery() {
    let backend = connect().await;
    let queue = Queue::declared(&backend).await;
    let (mut stream, bystander) = queue.take_one(&backend).await;
    backend.publish(&queue.job("b"), None).await.unwrap();
    let mut retry = next(&mut stream).await.retry_after(Duration::from_secs(1));
    assert!(futures::poll!(&mut retry).is_pending());
    drop(retry);

    assert_eq!(next(&mut stream).await.envelope().payload, "b");
    bystander.ack().await.unwrap();
}

#[tokio::test]
#[ignore = "needs RabbitMQ"]
async fn a_consume_that_is_cancelled_at_any_point_leaves_no_consumer() {
    let backend = connect().await;
    let queue = Queue::declared(&backend).await;
    backend.publish(&queue.job("a"), None).await.unwrap();
    let config = queue.config();
    for polls in 1..=8 {
        cancel_after(polls, backend.consume(&config)).await;
        next(&mut backend.consume(&config).await.unwrap())
            .await
            .requeue()
            .await
            .unwrap();
    }
    queue.comes_to_rest(1).await;
}
