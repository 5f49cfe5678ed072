//! Runs a handler for each job, on any backend and executor.

mod intake;
mod interruptions;
mod job;
mod job_error;
mod log;
mod policy;
mod session;

use std::fmt;
use std::future::{pending, poll_fn};
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use self::intake::Intake;
use self::job::Plan;
pub use self::job_error::JobError;
use self::policy::Policy;
use self::session::Session;
use crate::{Backend, Delivery, Envelope, QueueConfig, Result};

/// Runs a handler for each job of a queue, up to `prefetch` at once, and settles the job by what
/// the handler returns.
///
/// | The handler | The job is |
/// |---|---|
/// | Returns `Ok` | Acked |
/// | Returns an error, panics or times out | Retried after the [backoff](Self::backoff), or dead-lettered on its [last attempt](Self::max_attempts) |
/// | Returns [`JobError::permanent`] | Dead-lettered |
/// | Returns [`JobError::defer`] | Deferred, or dead-lettered after [too many](Self::max_deferrals) |
/// | Kills the process six times running | Dead-lettered, and the jobs beside it are not |
///
/// After a lost connection it pauses and subscribes again. **A job can be handled more than once**,
/// so make the handler idempotent, and check that with [`explore`](crate::explore).
///
/// ```
/// use membroker::{Envelope, JobError, MemoryBackend, Producer, QueueConfig, Worker, runtime};
///
/// async fn send(job: Envelope) -> Result<(), JobError> {
///     let address = std::str::from_utf8(&job.payload).map_err(JobError::permanent)?;
///     if job.attempt < 3 { Err(format!("{address} is busy"))? } else { Ok(()) }
/// }
///
/// # futures::executor::block_on(runtime::paused(async {
/// let (backend, queue) = (MemoryBackend::new(), QueueConfig::new("emails"));
/// Producer::new(backend.clone(), queue.clone()).await?.enqueue("ada").await?;
/// runtime::spawn(Worker::new(backend.clone(), queue).run(send));
///
/// backend.wait_drained().await?;
/// assert_eq!(backend.succeeded("emails")[0].attempt, 3);
/// # Ok::<(), Box<dyn std::error::Error>>(()) })).unwrap();
/// ```
#[derive(Clone)]
#[must_use = "a worker does nothing until `run` is awaited"]
pub struct Worker {
    backend: Arc<dyn Backend>,
    config: QueueConfig,
    policy: Policy,
}

impl Worker {
    /// A worker for one queue, with 20 attempts, 100 deferrals and no time-out.
    pub fn new(backend: impl Backend, config: QueueConfig) -> Self {
        Self {
            backend: Arc::new(backend),
            config,
            policy: Policy::default(),
        }
    }

    /// A job that fails on this attempt is dead-lettered, with its error as the reason.
    ///
    /// # Panics
    ///
    /// If `attempts` is 0.
    #[track_caller]
    pub fn max_attempts(mut self, attempts: u32) -> Self {
        assert!(attempts > 0, "`max_attempts` is 0, and must be at least 1");
        self.policy.max_attempts = attempts;
        self
    }

    /// A job that has been deferred this often is dead-lettered if it asks again.
    pub fn max_deferrals(mut self, deferrals: u32) -> Self {
        self.policy.max_deferrals = deferrals;
        self
    }

    /// The delay before a retry, given the attempt that failed. It is capped at 365 days.
    ///
    /// The default is 1 s, doubling up to 1 h, less a jitter of up to a fifth that is the same in
    /// every run.
    pub fn backoff(mut self, delay: impl Fn(u32) -> Duration + Send + Sync + 'static) -> Self {
        self.policy.backoff = Some(Arc::new(delay));
        self
    }

    /// Drops a handler that has run this long, which counts as a failed attempt. It can act only
    /// where the handler awaits.
    pub fn timeout(mut self, limit: Duration) -> Self {
        self.policy.timeout = Some(limit);
        self
    }

    /// Declares the queue, and works until the backend is closed. The handlers run within this
    /// future, so one that blocks holds up the others.
    ///
    /// Dropping it drops the handlers. A real broker, or a strict fake, puts their jobs back.
    ///
    /// # Errors
    ///
    /// One that is not [transient](crate::Error::is_transient), such as the queue's deletion. The
    /// handlers that are running finish first.
    pub async fn run<F>(self, handler: impl Fn(Envelope) -> F) -> Result<()>
    where
        F: Future<Output = Result<(), JobError>>,
    {
        self.run_until(pending(), handler).await
    }

    /// Like [`run`](Self::run), with a graceful stop. Once `stop` is ready no job starts, those that
    /// are running finish and are settled, and the rest go back. The backend stays open.
    ///
    /// ```
    /// use membroker::{MemoryBackend, QueueConfig, Worker};
    ///
    /// let worker = Worker::new(MemoryBackend::new(), QueueConfig::new("emails"));
    /// let stop = membroker::runtime::sleep(std::time::Duration::from_millis(1));
    /// futures::executor::block_on(worker.run_until(stop, |_job| async { Ok(()) }))?;
    /// # Ok::<(), membroker::Error>(())
    /// ```
    pub async fn run_until<F>(
        self,
        stop: impl Future<Output = ()>,
        handler: impl Fn(Envelope) -> F,
    ) -> Result<()>
    where
        F: Future<Output = Result<(), JobError>>,
    {
        let Self {
            backend,
            config,
            policy,
        } = self;
        let (mut stop, retries) = (pin!(stop), policy.retries());
        let retries = &retries;
        let perform = move |delivery: Box<dyn Delivery>, plan: Plan| {
            let begun = plan.begin(&*delivery, &handler);
            job::perform(delivery, begun, retries)
        };
        let mut session = Session::new(Intake::new(backend, config), perform);
        poll_fn(|cx| session.poll(stop.as_mut(), cx)).await
    }
}

impl fmt::Debug for Worker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Worker")
            .field("config", &self.config)
            .field("max_attempts", &self.policy.max_attempts)
            .field("max_deferrals", &self.policy.max_deferrals)
            .field("timeout", &self.policy.timeout)
            .finish_non_exhaustive()
    }
}
