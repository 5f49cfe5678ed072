//! Stops on a slow broker.

use std::time::Duration;

use membroker::{
    Backend, DeliveryStream, Envelope, MemoryBackend, QueueConfig, Result, Worker, async_trait,
    runtime,
};

use super::quirky::{Quirk, Quirky};
use super::{in_paused, take};
use crate::support::*;

#[test]
fn a_worker_with_thousands_of_jobs_to_give_back_returns_within_a_second_of_its_grace() {
    in_paused(async |backend| {
        publish(&backend, &vec!["a"; 5_000]).await;
        let (connection, quirk) = (backend.connect(), Quirk::SlowCopies(2 * MILLI));
        let queue = QueueConfig::new("q").with_prefetch(0);
        let worker = Worker::new(Quirky { connection, quirk }, queue).grace(SECOND);
        let work = worker.run_until(runtime::sleep(SECOND), |_| take(HOUR));
        work.await.unwrap();
        assert_eq!(backend.elapsed(), 3 * SECOND);
        assert_eq!(backend.pending("q"), 5_000);
    });
}

/// The broker has the consumer at once, and its answer takes this long.
struct SlowToAnswer<B>(B, Duration);

#[async_trait]
impl<B: Backend> Backend for SlowToAnswer<B> {
    async fn declare(&self, queues: &[QueueConfig]) -> Result<()> {
        self.0.declare(queues).await
    }
    async fn publish(&self, _: &Envelope, _: Option<Duration>) -> Result<()> {
        unreachable!("a worker only settles")
    }
    async fn defer(&self, _: &Envelope, _: Duration) -> Result<()> {
        unreachable!("a worker only settles")
    }
    async fn consume(&self, queue: &QueueConfig) -> Result<DeliveryStream> {
        let stream = self.0.consume(queue).await;
        runtime::sleep(self.1).await;
        stream
    }
    async fn close(&self) -> Result<()> {
        unreachable!("a worker leaves its backend open")
    }
}

#[test]
fn a_stop_while_subscribing_waits_up_to_a_second_for_the_jobs_that_were_sent() {
    for (answer, mark, took) in [(SECOND, "a", SECOND), (HOUR, "a*", SECOND + MILLI)] {
        in_paused(async |backend| {
            publish(&backend, &["a"]).await;
            let slow = SlowToAnswer(backend.connect(), answer);
            let worker = Worker::new(slow, QueueConfig::new("q"));
            let work = worker.run_until(runtime::sleep(MILLI), |_| take(HOUR));
            work.await.unwrap();
            assert_eq!(backend.elapsed(), took);
            assert_eq!(marks(&ready(&mut consume(&backend, 0).await)), [mark]);
        });
    }
}

#[test]
fn a_stop_while_subscribing_leaves_time_to_give_the_running_jobs_back_as_copies() {
    in_paused(async |backend| {
        publish(&backend, &["a"; 3]).await;
        let (connection, quirk) = (backend.connect(), Quirk::SlowCopies(5 * MILLI));
        let slow = SlowToAnswer(Quirky { connection, quirk }, 3 * SECOND);
        // The rate lets it fetch three, so it subscribes for more when the fourth start is due.
        let worker = Worker::new(slow, QueueConfig::new("q")).rate_limit(6, MINUTE);
        let stop = runtime::sleep(33_500 * MILLI);
        let work = worker.grace(Duration::ZERO).run_until(stop, |_| take(HOUR));
        work.await.unwrap();
        assert_eq!(marks(&ready(&mut consume(&backend, 0).await)), ["a"; 3]);
    });
}

#[test]
fn a_stream_that_always_wakes_itself_does_not_hold_a_stop_up() {
    let backend = MemoryBackend::new();
    let (connection, quirk) = (backend.connect(), Quirk::WakesItself);
    let worker = Worker::new(Quirky { connection, quirk }, QueueConfig::new("q"));
    // In real time, since a task that is never idle keeps a paused clock still.
    block_on(async {
        publish(&backend, &["a"]).await;
        let stop = async { backend.wait_idle().await.unwrap() };
        let work = worker.run_until(stop, async |_| Ok(()));
        runtime::timeout(MINUTE, work).await.unwrap().unwrap();
    });
    assert_eq!(backend.stats("q").succeeded, 1);
}
