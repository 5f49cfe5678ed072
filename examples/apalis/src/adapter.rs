//! Feeds an apalis worker from any membroker `Backend`.

use std::sync::{Arc, Mutex};
use std::task::{Context, Poll};
use std::time::Duration;

use apalis::prelude::*;
use apalis_core::backend::{BackendConfig, finalize::Ephemeral};
use futures::future::BoxFuture;
use futures::stream::{BoxStream, StreamExt, TryStreamExt, unfold};
use membroker::{Delivery, DeliveryStream, Error, QueueConfig, Result};
use serde::de::DeserializeOwned;

const MAX_ATTEMPTS: u32 = 5;
const RETRY_DELAY: Duration = Duration::from_secs(60);
const RECONNECT_DELAY: Duration = Duration::from_secs(1);

/// A task's data must be `Clone`, but a settle consumes the delivery.
type Unsettled = Arc<Mutex<Option<Box<dyn Delivery>>>>;

/// The JSON jobs of one queue, until the backend is closed.
pub struct Jobs<T>(BoxStream<'static, Result<Task<T>>>);

impl<T: DeserializeOwned + Send + 'static> Jobs<T> {
    pub fn new(broker: impl membroker::Backend, queue: QueueConfig) -> Self {
        let deliveries = unfold((broker, queue, None), |(broker, queue, mut open)| async {
            loop {
                match next(&broker, &queue, &mut open).await.transpose()? {
                    Err(Error::ShutDown) => return None,
                    Err(error) if error.is_transient() => tokio::time::sleep(RECONNECT_DELAY).await,
                    item => return Some((item, (broker, queue, open))),
                }
            }
        });
        Self(
            deliveries
                .try_filter_map(|job| async { Ok(task(job).await) })
                .boxed(),
        )
    }
}

/// An error ends a stream, so the call after one subscribes again.
async fn next(
    broker: &dyn membroker::Backend,
    queue: &QueueConfig,
    open: &mut Option<DeliveryStream>,
) -> Result<Option<Box<dyn Delivery>>> {
    let mut stream = match open.take() {
        Some(stream) => stream,
        None => broker.consume(queue).await?,
    };
    let job = stream.try_next().await?;
    *open = Some(stream);
    Ok(job)
}

async fn task<T: DeserializeOwned>(job: Box<dyn Delivery>) -> Option<Task<T>> {
    let reason = match job.envelope().decode() {
        Ok(arguments) => {
            let task = TaskBuilder::new(arguments)
                // Not the job's id: apalis refuses an id twice at once, as a redelivery can be.
                .task_id(TaskId::from_string(RandomId::default()))
                .attempt(job.envelope().attempt.saturating_sub(1) as usize);
            return Some(
                task.data::<Unsettled>(Arc::new(Mutex::new(Some(job))))
                    .build(),
            );
        }
        Err(error) => error.to_string(),
    };
    // If this fails, the job comes again.
    let _ = job.dead_letter(&reason).await;
    None
}

#[derive(Clone)]
pub struct Settle;

impl<R> Acknowledge<R> for Settle {
    type Error = Error;
    /// apalis reports a failure as an event and goes on. The job then comes again.
    type Future = BoxFuture<'static, Result<()>>;

    fn ack(&mut self, outcome: &Result<R, BoxDynError>, task: &ExecutionContext) -> Self::Future {
        let job = task
            .data()
            .get::<Unsettled>()
            .and_then(|job| job.lock().unwrap().take());
        let job = job.expect("each task has a delivery, and is settled once");
        match outcome {
            Ok(_) => job.ack(),
            Err(error) if error.is::<AbortError>() || job.envelope().attempt >= MAX_ATTEMPTS => {
                let reason = error.to_string();
                Box::pin(async move { job.dead_letter(&reason).await })
            }
            Err(_) => job.retry_after(RETRY_DELAY),
        }
    }
}

impl<T> Backend for Jobs<T> {
    type Task = Task<T>;
    type Error = Error;

    fn poll_ready(&mut self, _: &mut Context, _: &WorkerContext) -> Poll<Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_next(&mut self, cx: &mut Context, _: &WorkerContext) -> Poll<Option<Result<Task<T>>>> {
        self.0.poll_next_unpin(cx)
    }

    fn poll_close(&mut self, _: &mut Context, worker: &WorkerContext) -> Poll<Result<()>> {
        // A worker outlives the end of its tasks unless it is stopped. It may be stopping already.
        let _ = worker.stop();
        Poll::Ready(Ok(()))
    }
}

impl<T> BackendConfig for Jobs<T> {
    type Args = T;
    type Id = RandomId;
    type Kind = Ephemeral;
    type Config = ();
    type Layer = AcknowledgeLayer<Settle>;

    fn config(&self) -> &() {
        &()
    }

    fn middleware(&mut self, _: &mut WorkerContext) -> Self::Layer {
        AcknowledgeLayer::new(Settle)
    }
}
