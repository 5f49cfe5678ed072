use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use uuid::Uuid;

use crate::{Backend, Envelope, Result};

/// The header in which a worker counts the runs of a job that ended without a settle.
pub(crate) const INTERRUPTIONS_HEADER: &str = "membroker-interruptions";

/// What an operator does to a queue: health checks, and dealing with dead letters.
///
/// Each call asks the broker, so it fails as other calls do: with
/// [`ShutDown`](crate::Error::ShutDown), [`Disconnected`](crate::Error::Disconnected) or
/// [`UnknownQueue`](crate::Error::UnknownQueue). That makes [`depth`](Self::depth) a health check.
///
/// # Cancel safety
///
/// A call that is dropped may have done all, part or none of its work. It loses no job that it was
/// not asked to remove. A job that was being redriven may be both queued and still a dead letter.
///
/// ```
/// use membroker::{Admin, Select};
///
/// async fn retry_failures(broker: &impl Admin) -> membroker::Result<usize> {
///     for (job, reason) in broker.list_dead_letters("emails", 10).await? {
///         println!("{} failed: {reason}", job.id);
///     }
///     broker.redrive("emails", Select::Oldest(10)).await
/// }
/// # futures::executor::block_on(retry_failures(&membroker::MemoryBackend::new())).unwrap();
/// ```
#[async_trait]
pub trait Admin: Backend {
    /// Counts what waits on `queue`. Jobs that are delayed, or with a consumer, are not counted.
    async fn depth(&self, queue: &str) -> Result<Depth>;

    /// The oldest `limit` dead letters of `queue`, oldest first, each with its reason.
    async fn list_dead_letters(&self, queue: &str, limit: usize)
    -> Result<Vec<(Envelope, String)>>;

    /// Sends dead letters back to `queue`, and returns how many.
    ///
    /// Each keeps its id, and starts afresh: `attempt` is 1, and its deferrals and interruptions
    /// are forgotten. It stops being a dead letter only once it is queued. A job that fails again
    /// during the call is not sent a second time.
    async fn redrive(&self, queue: &str, which: Select) -> Result<usize>;

    /// Deletes dead letters of `queue`, and returns how many.
    async fn discard(&self, queue: &str, which: Select) -> Result<usize>;

    /// Deletes the pending jobs of `queue`, and returns how many. Those that are delayed, or with
    /// a consumer, stay.
    async fn purge(&self, queue: &str) -> Result<usize>;

    /// Deletes `queue` with its jobs, those in flight too, and its dead letters. Each of its
    /// streams yields [`UnknownQueue`](crate::Error::UnknownQueue) and ends.
    async fn delete_queue(&self, queue: &str) -> Result<()>;
}

/// So that a type which holds an `Arc<dyn Admin>` can derive `Debug`.
impl fmt::Debug for dyn Admin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Admin").finish_non_exhaustive()
    }
}

/// What [`Admin::depth`] counts. An implementation starts from `Depth::default()`.
///
/// ```
/// async fn is_healthy(broker: &impl membroker::Admin) -> bool {
///     matches!(broker.depth("emails").await, Ok(depth) if depth.consumers > 0)
/// }
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Depth {
    /// Jobs that wait for a consumer with room.
    pub pending: usize,
    /// Dead letters that are stored now.
    pub dead_letters: usize,
    /// Open streams.
    pub consumers: usize,
}

/// Which dead letters to [`redrive`](Admin::redrive) or [`discard`](Admin::discard).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Select {
    /// Those that are stored when the call begins.
    All,
    /// At most this many, from the oldest on.
    Oldest(usize),
    /// Every one with this id. A job that was delivered twice can be there twice.
    Id(Uuid),
}

/// A dead letter as it is sent back to its queue.
pub(crate) fn redriven(mut envelope: Envelope) -> Envelope {
    envelope.attempt = 1;
    envelope.deferrals = 0;
    envelope.headers.remove(INTERRUPTIONS_HEADER);
    envelope
}

macro_rules! forward_admin {
    ($pointer:ident) => {
        #[async_trait]
        impl<B: Admin + ?Sized> Admin for $pointer<B> {
            async fn depth(&self, queue: &str) -> Result<Depth> {
                (**self).depth(queue).await
            }

            async fn list_dead_letters(
                &self,
                queue: &str,
                limit: usize,
            ) -> Result<Vec<(Envelope, String)>> {
                (**self).list_dead_letters(queue, limit).await
            }

            async fn redrive(&self, queue: &str, which: Select) -> Result<usize> {
                (**self).redrive(queue, which).await
            }

            async fn discard(&self, queue: &str, which: Select) -> Result<usize> {
                (**self).discard(queue, which).await
            }

            async fn purge(&self, queue: &str) -> Result<usize> {
                (**self).purge(queue).await
            }

            async fn delete_queue(&self, queue: &str) -> Result<()> {
                (**self).delete_queue(queue).await
            }
        }
    };
}

forward_admin!(Arc);
forward_admin!(Box);
