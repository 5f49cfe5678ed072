use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use uuid::Uuid;

use crate::{Backend, Envelope, QueueConfig, Result};

/// Publishes to one queue of any backend. Cheap to clone, and not generic, so it is easy to keep
/// in application state.
///
/// Each method returns the new job's id, or the backend's error. For headers or a priority, pass
/// an [`Envelope`] to [`Backend::publish`]. Its calls are as cancel safe as the backend's.
///
/// ```
/// use membroker::{MemoryBackend, Producer, QueueConfig};
///
/// # futures::executor::block_on(async {
/// let backend = MemoryBackend::builder().strict().build();
/// let emails = Producer::new(backend.clone(), QueueConfig::new("emails")).await?;
/// let id = emails.enqueue("welcome").await?;
/// assert_eq!(backend.peek("emails")[0].id, id);
/// # Ok::<(), membroker::Error>(()) }).unwrap();
/// ```
#[derive(Clone)]
pub struct Producer {
    /// Called through `*`, since the `Backend` of an `Arc` boxes each future a second time.
    backend: Arc<dyn Backend>,
    queue: Arc<str>,
}

impl Producer {
    /// Declares the queue and binds a producer to it.
    pub async fn new(backend: impl Backend, config: QueueConfig) -> Result<Self> {
        backend.declare(std::slice::from_ref(&config)).await?;
        Ok(Self {
            backend: Arc::new(backend),
            queue: config.name.into(),
        })
    }

    /// Publishes a job now.
    pub async fn enqueue(&self, payload: impl AsRef<[u8]>) -> Result<Uuid> {
        let job = Envelope::new(&*self.queue, payload);
        (*self.backend).publish(&job, None).await?;
        Ok(job.id)
    }

    /// Publishes a job that joins the back of the queue after `delay`.
    pub async fn enqueue_after(&self, payload: impl AsRef<[u8]>, delay: Duration) -> Result<Uuid> {
        let job = Envelope::new(&*self.queue, payload);
        (*self.backend).publish(&job, Some(delay)).await?;
        Ok(job.id)
    }

    /// Holds a job for `delay`, after which it goes ahead of the backlog, at priority `u8::MAX`.
    pub async fn defer(&self, payload: impl AsRef<[u8]>, delay: Duration) -> Result<Uuid> {
        let job = Envelope::new(&*self.queue, payload).with_priority(u8::MAX);
        (*self.backend).defer(&job, delay).await?;
        Ok(job.id)
    }
}

impl fmt::Debug for Producer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Producer")
            .field("queue", &self.queue)
            .finish_non_exhaustive()
    }
}
