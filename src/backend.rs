use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures::Stream;

use crate::cooperation::progress::Progress;
use crate::cooperation::seeds;
use crate::{Envelope, JobError, QueueConfig, Result};

/// One consumer's deliveries.
///
/// The stream ends cleanly only when the backend is closed. A lost connection shows as one
/// [`Error::Disconnected`](crate::Error::Disconnected) before the end; consume again to go on.
///
/// Dropping the stream puts back the messages it has not yielded. Those it has yielded can still
/// be settled. Waiting on `next()` is cancel safe.
pub type DeliveryStream = Pin<Box<dyn Stream<Item = Result<Box<dyn Delivery>>> + Send>>;

/// A job-queue broker. Code written against this trait runs on the fake and on a real one.
///
/// Every method that takes an envelope or a queue fails with
/// [`Invalid`](crate::Error::Invalid) past [the limits](Envelope::validate), and changes nothing.
///
/// ```
/// use futures::StreamExt;
/// use membroker::{Backend, Envelope, MemoryBackend, QueueConfig};
///
/// async fn round_trip(backend: &impl Backend) -> membroker::Result<Envelope> {
///     let queue = QueueConfig::new("emails");
///     backend.declare(&[queue.clone()]).await?;
///     backend.publish(&Envelope::new("emails", "welcome"), None).await?;
///
///     let delivery = backend.consume(&queue).await?.next().await.expect("still open")?;
///     let job = delivery.envelope().clone();
///     delivery.ack().await?;
///     Ok(job)
/// }
///
/// let backend = MemoryBackend::builder().strict().build();
/// let job = futures::executor::block_on(round_trip(&backend))?;
/// assert_eq!(job.payload, "welcome");
/// # Ok::<(), membroker::Error>(())
/// ```
#[async_trait]
pub trait Backend: Send + Sync + 'static {
    /// Creates the queues that do not exist yet. Messages and consumers are left as they are.
    async fn declare(&self, queues: &[QueueConfig]) -> Result<()>;

    /// Adds `envelope` to its queue, at once or when `delay` has passed.
    ///
    /// It joins behind the pending messages of its own or a higher priority.
    async fn publish(&self, envelope: &Envelope, delay: Option<Duration>) -> Result<()>;

    /// Holds `envelope` for `delay`, then adds it to its queue like any other message.
    ///
    /// This differs from a delayed publish in intent only: the fake counts it as
    /// [`deferred`](crate::MemoryBackend::deferred).
    async fn defer(&self, envelope: &Envelope, delay: Duration) -> Result<()>;

    /// Starts a consumer that has at most `queue.prefetch` unsettled deliveries.
    ///
    /// It is [given messages](crate::guide::backends#dispatch) from now on.
    async fn consume(&self, queue: &QueueConfig) -> Result<DeliveryStream>;

    /// Ends every stream and refuses further work with [`ShutDown`](crate::Error::ShutDown).
    /// A second call does nothing.
    async fn close(&self) -> Result<()>;

    /// Seeds one worker's jitter. The fake counts up, so that each run is the same. A real broker
    /// gives a random one, so that processes differ.
    #[doc(hidden)]
    fn jitter_seed(&self) -> u64 {
        seeds::next()
    }
}

/// A message in a consumer's hands, taking up one prefetch slot until it is settled or dropped.
///
/// Each way to settle consumes the delivery. If one fails before the ack on an open backend, the
/// message is put back and comes again as [`redelivered`](Self::redelivered).
///
/// ```
/// use std::time::Duration;
/// use membroker::Delivery;
///
/// async fn settle(job: Box<dyn Delivery>, status: u16) -> membroker::Result<()> {
///     match status {
///         200 => job.ack().await,
///         429 => job.defer_for(Duration::from_secs(30)).await,
///         _ if job.envelope().attempt < 3 => job.retry_after(Duration::from_secs(5)).await,
///         _ => job.dead_letter("three attempts failed").await,
///     }
/// }
/// ```
#[async_trait]
pub trait Delivery: Send + Sync + 'static {
    /// The message, as it was sent.
    fn envelope(&self) -> &Envelope;

    /// Whether the message was put back before, so that it may have been worked on already.
    fn redelivered(&self) -> bool;

    /// Finishes the job.
    async fn ack(self: Box<Self>) -> Result<()>;

    /// Schedules `next` on `next.queue` after `delay`, then acks this delivery.
    ///
    /// `next` is sent as given; [`Envelope::next_attempt`] makes the usual one.
    async fn retry(self: Box<Self>, next: Envelope, delay: Duration) -> Result<()>;

    /// Holds `next` for `delay` and releases it to `next.queue`; acks this delivery once it is held.
    ///
    /// `next` is sent as given; [`Envelope::next_deferral`] makes the usual one.
    async fn defer(self: Box<Self>, next: Envelope, delay: Duration) -> Result<()>;

    /// Gives up on the job, and stores it with `reason`.
    async fn dead_letter(self: Box<Self>, reason: &str) -> Result<()>;

    /// Puts the message back, unchanged, in the place it had.
    async fn requeue(self: Box<Self>) -> Result<()>;

    /// Says why the job failed, before it is settled. A [`Worker`](crate::Worker) calls this.
    ///
    /// The fake shows the first as the `reason` of the settle's [`Event`](crate::Event). By default it
    /// does nothing, so a type that wraps a delivery should forward it.
    fn note_failure(&mut self, error: &JobError) {
        let _ = error;
    }

    /// For the fake's reports. A delivery that is told nothing counts as running from the start.
    #[doc(hidden)]
    fn note_progress(&mut self, _progress: Progress<'_>) {}

    /// Tries again after `delay`, spending an attempt.
    async fn retry_after(self: Box<Self>, delay: Duration) -> Result<()> {
        let next = self.envelope().next_attempt();
        self.retry(next, delay).await
    }

    /// Comes back after `delay` at the highest priority, without spending an attempt.
    async fn defer_for(self: Box<Self>, delay: Duration) -> Result<()> {
        let next = self.envelope().next_deferral(u8::MAX);
        self.defer(next, delay).await
    }
}

/// So that a type which holds an `Arc<dyn Backend>` can derive `Debug`.
impl fmt::Debug for dyn Backend {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Backend").finish_non_exhaustive()
    }
}

impl fmt::Debug for dyn Delivery {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Delivery")
            .field("envelope", self.envelope())
            .field("redelivered", &self.redelivered())
            .finish()
    }
}

macro_rules! forward_backend {
    ($pointer:ident) => {
        #[async_trait]
        impl<B: Backend + ?Sized> Backend for $pointer<B> {
            async fn declare(&self, queues: &[QueueConfig]) -> Result<()> {
                (**self).declare(queues).await
            }

            async fn publish(&self, envelope: &Envelope, delay: Option<Duration>) -> Result<()> {
                (**self).publish(envelope, delay).await
            }

            async fn defer(&self, envelope: &Envelope, delay: Duration) -> Result<()> {
                (**self).defer(envelope, delay).await
            }

            async fn consume(&self, queue: &QueueConfig) -> Result<DeliveryStream> {
                (**self).consume(queue).await
            }

            async fn close(&self) -> Result<()> {
                (**self).close().await
            }

            fn jitter_seed(&self) -> u64 {
                (**self).jitter_seed()
            }
        }
    };
}

forward_backend!(Arc);
forward_backend!(Box);
