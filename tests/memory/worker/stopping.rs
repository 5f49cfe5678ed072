//! Stops on a slow broker.

use std::time::Duration;

use membroker::{
    Backend, Connection, DeliveryStream, Envelope, QueueConfig, Result, Worker, async_trait,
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
struct SlowToAnswer(Connection, Duration);

#[async_trait]
impl Backend for SlowToAnswer {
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
