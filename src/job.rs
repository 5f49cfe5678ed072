use std::any::type_name;
use std::time::Duration;

use futures::future::{Either, Ready, ready};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::queue::QueueName;
use crate::support::text::excerpt;
use crate::{Backend, Envelope, JobError, MemoryBackend, QueueConfig, Result, Uuid};

/// A panic shows this many characters of a payload.
const PAYLOAD_SHOWN: usize = 1_000;

/// A type that is sent as a job, and knows its queue.
///
/// The payload is the value's JSON and nothing more, so other clients can write it too. To put
/// several kinds of job on one queue, implement this for an enum.
///
/// ```
/// use membroker::{Backend, Job, MemoryBackend, QueueConfig, Worker, runtime};
///
/// #[derive(serde::Serialize, serde::Deserialize)]
/// struct Welcome {
///     user: u32,
/// }
///
/// impl Job for Welcome {
///     fn queue() -> QueueConfig {
///         QueueConfig::new("emails")
///     }
/// }
///
/// # futures::executor::block_on(runtime::paused(async {
/// let backend = MemoryBackend::builder().strict().build();
/// backend.declare(&[Welcome::queue()]).await?;
/// let worker = Worker::new(backend.clone(), Welcome::queue());
/// runtime::spawn(worker.run(Welcome::handler(async |welcome, _envelope| {
///     println!("welcome, user {}", welcome.user);
///     Ok(())
/// })));
///
/// Welcome { user: 7 }.enqueue(&backend).await?;
/// backend.wait_idle().await?;
/// assert_eq!(backend.stats("emails").succeeded, 1);
/// # Ok::<(), Box<dyn std::error::Error>>(()) })).unwrap();
/// ```
pub trait Job: Serialize + DeserializeOwned + Send + Sync + 'static {
    /// The queue that these jobs go to.
    ///
    /// A [`Worker`](crate::Worker) declares it, and nothing in this trait does. So a process that
    /// only sends must [`declare`](Backend::declare) it first, on RabbitMQ or a strict fake.
    fn queue() -> QueueConfig;

    /// A first attempt at this job, with a new id. Use it to add a priority or headers. Or override
    /// it to add them to every job, since [`enqueue`](Self::enqueue) sends what this gives.
    ///
    /// # Errors
    ///
    /// [`Error::Codec`](crate::Error::Codec) if the value has no JSON form.
    fn envelope(&self) -> Result<Envelope> {
        Envelope::json(Self::queue().name, self)
    }

    /// Publishes this job now, and gives its id. It is as cancel safe as [`Backend::publish`].
    fn enqueue(
        &self,
        backend: &(impl Backend + ?Sized),
    ) -> impl Future<Output = Result<Uuid>> + Send {
        publish(self, backend, None)
    }

    /// Like [`enqueue`](Self::enqueue), but the job joins its queue after `delay`.
    fn enqueue_after(
        &self,
        backend: &(impl Backend + ?Sized),
        delay: Duration,
    ) -> impl Future<Output = Result<Uuid>> + Send {
        publish(self, backend, Some(delay))
    }

    /// Makes a handler for [`Worker::run`](crate::Worker::run) from one that takes the decoded job
    /// and its envelope.
    ///
    /// No retry can mend a payload that does not decode. So that job becomes a dead letter at once,
    /// with the decoder's words as the reason, and `handle` is not called.
    ///
    /// The result is `Send` if `handle` is. The compiler can see that only where the job's type is
    /// known, so a function that is generic over jobs should take the finished handler.
    fn handler<F>(
        handle: impl Fn(Self, Envelope) -> F,
    ) -> impl Fn(Envelope) -> Either<F, Ready<Result<(), JobError>>>
    where
        F: Future<Output = Result<(), JobError>>,
    {
        move |envelope| match envelope.decode() {
            Ok(job) => Either::Left(handle(job, envelope)),
            Err(error) => Either::Right(ready(Err(JobError::permanent(error)))),
        }
    }
}

async fn publish(
    job: &impl Job,
    backend: &(impl Backend + ?Sized),
    delay: Option<Duration>,
) -> Result<Uuid> {
    let envelope = job.envelope()?;
    backend.publish(&envelope, delay).await?;
    Ok(envelope.id)
}

/// # Typed jobs
impl MemoryBackend {
    /// What was [`published`](Self::published) to the queue of `J`, decoded. The
    /// [guide](crate::guide::testing#was-this-job-enqueued) has an example.
    ///
    /// # Panics
    ///
    /// If a payload there is not a `J`; the message shows it. On a strict backend, also if the queue
    /// has not been declared.
    #[track_caller]
    pub fn enqueued<J: Job>(&self) -> Vec<J> {
        let mut jobs = Vec::new();
        // A panic in a closure would not point at the caller's line.
        for envelope in self.published(&J::queue().name) {
            match envelope.decode() {
                Ok(job) => jobs.push(job),
                Err(error) => panic!(
                    "a job on {} is not a `{}`: {}\n  payload: {}",
                    QueueName(&envelope.queue),
                    type_name::<J>(),
                    excerpt(error.to_string(), PAYLOAD_SHOWN),
                    excerpt(&envelope.payload, PAYLOAD_SHOWN),
                ),
            }
        }
        jobs
    }
}
