use std::future::Future;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::pin;
use std::time::Duration;

use futures::future::{Either, select};
use futures::{FutureExt, StreamExt};
use membroker::{
    Backend, Delivery, DeliveryStream, Envelope, EventKind, MemoryBackend, MemoryBackendBuilder,
    QueueConfig,
};

pub const MILLI: Duration = Duration::from_millis(1);
pub const SECOND: Duration = Duration::from_secs(1);
pub const MINUTE: Duration = Duration::from_secs(60);
pub const HOUR: Duration = Duration::from_secs(3_600);
pub const DAY: Duration = Duration::from_secs(86_400);

/// Turns a hang into a failure. The limit is real time, so paused tokio does not jump to it.
pub async fn in_time<T>(test: impl Future<Output = T>) -> T {
    match select(futures_timer::Delay::new(20 * SECOND), pin!(test)).await {
        Either::Left(_) => panic!("the test hung"),
        Either::Right((output, _)) => output,
    }
}

pub fn block_on<T>(test: impl Future<Output = T>) -> T {
    futures::executor::block_on(in_time(test))
}

pub fn paused_runtime() -> tokio::runtime::Runtime {
    let mut builder = tokio::runtime::Builder::new_current_thread();
    builder.enable_time().start_paused(true).build().unwrap()
}

pub fn manual() -> MemoryBackendBuilder {
    MemoryBackend::builder().manual_clock()
}

pub fn job(payload: &str) -> Envelope {
    Envelope::new("q", payload)
}

pub async fn declare(backend: &MemoryBackend, queue: &str) {
    backend.declare(&[QueueConfig::new(queue)]).await.unwrap();
}

pub async fn publish(backend: &MemoryBackend, payloads: &[&str]) {
    for payload in payloads {
        backend.publish(&job(payload), None).await.unwrap();
    }
}

pub async fn publish_after(backend: &MemoryBackend, payload: &str, delay: Duration) {
    backend.publish(&job(payload), Some(delay)).await.unwrap();
}

pub async fn consume(backend: &MemoryBackend, prefetch: u16) -> DeliveryStream {
    let config = QueueConfig::new("q").with_prefetch(prefetch);
    backend.consume(&config).await.unwrap()
}

/// Waits for the next delivery.
pub async fn next(stream: &mut DeliveryStream) -> Box<dyn Delivery> {
    stream.next().await.expect("the stream ended").unwrap()
}

/// The deliveries that the stream yields without waiting.
pub fn ready(stream: &mut DeliveryStream) -> Vec<Box<dyn Delivery>> {
    std::iter::from_fn(|| stream.next().now_or_never()?.map(Result::unwrap)).collect()
}

/// Publishes one job, and takes it with a consumer that has room for no other.
pub async fn take_one(backend: &MemoryBackend) -> (DeliveryStream, Box<dyn Delivery>) {
    publish(backend, &["a"]).await;
    let mut stream = consume(backend, 1).await;
    let delivery = next(&mut stream).await;
    (stream, delivery)
}

pub fn text(envelope: &Envelope) -> String {
    String::from_utf8_lossy(&envelope.payload).into_owned()
}

pub fn texts(envelopes: Vec<Envelope>) -> Vec<String> {
    envelopes.iter().map(text).collect()
}

/// Payloads, with `*` after each redelivery.
pub fn marks(deliveries: &[Box<dyn Delivery>]) -> Vec<String> {
    let mark = |redelivered| if redelivered { "*" } else { "" };
    (deliveries.iter())
        .map(|delivery| text(delivery.envelope()) + mark(delivery.redelivered()))
        .collect()
}

pub fn kinds(backend: &MemoryBackend) -> Vec<EventKind> {
    backend.history().iter().map(|event| event.kind).collect()
}

#[track_caller]
pub fn assert_mentions(text: impl ToString, parts: &[&str]) {
    let text = text.to_string();
    for part in parts {
        assert!(text.contains(part), "{part:?} is missing from:\n{text}");
    }
}

/// The message of the panic that `action` must cause.
#[track_caller]
pub fn panic_text<T>(action: impl FnOnce() -> T) -> String {
    let Err(payload) = catch_unwind(AssertUnwindSafe(action)) else {
        panic!("there was no panic");
    };
    match payload.downcast::<String>() {
        Ok(text) => *text,
        Err(payload) => payload.downcast_ref::<&str>().unwrap().to_string(),
    }
}
