//! Several clients of one broker, and the ack time-out.

use futures::{FutureExt, StreamExt};
use membroker::{Backend, Error, QueueConfig};

use crate::support::*;

#[tokio::test]
async fn a_cut_reaches_one_connection_and_its_jobs_go_to_the_others_in_order() {
    let backend = manual().build();
    publish(&backend, &["a", "b"]).await;
    let (unlucky, other) = (backend.connect(), backend.connect());
    let mut lost = unlucky.consume(&QueueConfig::new("q")).await.unwrap();
    let mut spared = other.consume(&QueueConfig::new("q")).await.unwrap();
    let held = next(&mut lost).await;

    unlucky.clone().cut();
    assert_eq!(marks(&ready(&mut spared)), ["a*", "b*"]);
    assert!(matches!(lost.next().await, Some(Err(Error::Disconnected))));
    assert!(lost.next().await.is_none());
    assert!(matches!(held.ack().await, Err(Error::Disconnected)));
    unlucky.publish(&job("c"), None).await.unwrap();
}

#[tokio::test]
async fn closing_a_connection_puts_its_jobs_back_and_leaves_its_delays() {
    let backend = manual().build();
    publish(&backend, &["a", "b"]).await;
    let worker = backend.connect();
    worker.publish(&job("later"), Some(HOUR)).await.unwrap();
    let mut stream = worker.consume(&QueueConfig::new("q")).await.unwrap();
    let held = next(&mut stream).await;

    worker.close().await.unwrap();
    assert!(stream.next().await.is_none());
    assert!(matches!(held.ack().await, Err(Error::ShutDown)));
    assert!(matches!(
        worker.publish(&job("c"), None).await,
        Err(Error::ShutDown)
    ));
    backend.advance(HOUR);
    assert_eq!(texts(backend.peek("q")), ["a", "b", "later"]);
    assert!(!backend.is_closed());
}

#[tokio::test]
async fn a_stream_outlives_the_handle_of_its_connection() {
    let backend = manual().build();
    let mut stream = backend
        .connect()
        .consume(&QueueConfig::new("q"))
        .await
        .unwrap();
    publish(&backend, &["a"]).await;
    next(&mut stream).await.ack().await.unwrap();
    assert_eq!(backend.stats("q").succeeded, 1);
}

#[tokio::test]
async fn the_ack_time_out_counts_from_dispatch_whether_or_not_the_job_was_read() {
    let backend = manual().ack_timeout(HOUR).build();
    let mut stream = consume(&backend, 2).await;
    publish(&backend, &["quick", "unread"]).await;
    backend.advance(HOUR - SECOND);
    next(&mut stream).await.ack().await.unwrap();
    assert_eq!(backend.stats("q").consumers, 1);

    backend.advance(SECOND);
    assert!(matches!(
        stream.next().now_or_never(),
        Some(Some(Err(Error::Disconnected)))
    ));
    let last = backend.history().pop().unwrap();
    assert_eq!((last.at, text(&last.envelope)), (HOUR, "unread".into()));
    assert_eq!(last.reason.unwrap(), "ack timed out");
}

#[cfg(feature = "tokio")]
#[tokio::test(start_paused = true)]
async fn the_ack_time_out_wakes_a_stream_and_a_settled_job_leaves_no_timer() {
    let backend = membroker::MemoryBackend::builder()
        .ack_timeout(HOUR)
        .build();
    let (mut stream, _held) = take_one(&backend).await;
    assert!(matches!(
        in_time(stream.next()).await,
        Some(Err(Error::Disconnected))
    ));
    assert_eq!(backend.elapsed(), HOUR);

    let delivery = next(&mut consume(&backend, 1).await).await;
    tokio::task::yield_now().await;
    delivery.ack().await.unwrap();
    futures_timer::Delay::new(5 * MILLI).await;
    assert_eq!(backend.elapsed(), HOUR);
}
