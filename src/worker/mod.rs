//! Runs a handler for each job, on any backend and executor.

mod budget;
mod concurrent;
mod guarded;
mod held;
mod intake;
mod log;
mod policy;
mod session;
mod settings;

use std::fmt;
use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use self::policy::Rate;
use self::settings::Settings;
use crate::{Backend, Envelope, JobError, QueueConfig, Result};

/// Runs a handler for each job of a queue, up to `prefetch` at once, and settles the job by what
/// the handler returns.
///
/// | The handler | The job is |
/// |---|---|
/// | Returns `Ok` | Acked |
/// | Returns an error, panics or times out | Retried after the [backoff](Self::backoff), or dead-lettered on its [last attempt](Self::max_attempts) |
/// | Returns [`JobError::permanent`] | Dead-lettered |
/// | Returns [`JobError::defer`] | Deferred, or dead-lettered after [too many](Self::max_deferrals) |
/// | Returns [`JobError::throttled`] | Deferred at no cost, and the whole queue waits |
/// | Kills the process [13 times running](Self::max_interruptions) | Dead-lettered |
///
/// After a lost connection it pauses and subscribes again, and running handlers go on. **A job can be
/// handled more than once**, so make the handler idempotent, and check that with
/// [`explore`](crate::explore).
/// [The guide](crate::guide::workers) covers deploys, rate limits, poison jobs and metrics.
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
/// let backend = MemoryBackend::builder().strict().build();
/// let queue = QueueConfig::new("emails");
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
    settings: Settings,
}

impl Worker {
    /// A worker for one queue, with 20 attempts, 100 deferrals, 12 interruptions and no time-out.
    pub fn new(backend: impl Backend, config: QueueConfig) -> Self {
        Self {
            backend: Arc::new(backend),
            config,
            settings: Settings::default(),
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
        self.settings.limits.max_attempts = attempts;
        self
    }

    /// A job that has been deferred this often is dead-lettered if it asks again.
    pub fn max_deferrals(mut self, deferrals: u32) -> Self {
        self.settings.limits.max_deferrals = deferrals;
        self
    }

    /// A job that has been interrupted this often in a row is dead-lettered if it happens again. The
    /// default is 12, and `u32::MAX` turns the counting off.
    ///
    /// A job is interrupted when it comes back unsettled, as after a crash. From the third time it
    /// waits, longer each time, so that it outlasts trouble that is not its fault. **A lower limit
    /// shortens that a lot**: 12 outlasts 10 hours of trouble, 8 half an hour, and 5 one minute.
    /// See [the guide](crate::guide::workers#crashes-and-poison-jobs).
    pub fn max_interruptions(mut self, interruptions: u32) -> Self {
        self.settings.limits.max_interruptions = interruptions;
        self
    }

    /// The delay before a retry, given the attempt that failed. It is capped at 365 days.
    ///
    /// The default is 1 s, doubling up to 1 h, less a jitter of up to a fifth. The jitter differs
    /// from worker to worker, and on the fake it is the same in every run. If `delay` panics, the
    /// default is used for that retry. On the fake that fails the test, as a handler's panic does.
    pub fn backoff(mut self, delay: impl Fn(u32) -> Duration + Send + Sync + 'static) -> Self {
        self.settings.backoff = Some(Arc::new(delay));
        self
    }

    /// Drops a handler that has run this long, which counts as a failed attempt. It can act only
    /// where the handler awaits.
    pub fn timeout(mut self, limit: Duration) -> Self {
        self.settings.timeout = Some(limit);
        self
    }

    /// How long handlers may go on after the stop of [`run_until`](Self::run_until). Those still
    /// running then are dropped, and the worker takes up to a second more to give their jobs back.
    /// By default they all finish.
    ///
    /// Choose a few seconds less than the time after which your platform kills the process.
    pub fn grace(mut self, period: Duration) -> Self {
        self.settings.limits.grace = Some(period);
        self
    }

    /// Starts at most `jobs` handlers in each `per`, evenly spaced. The limit is this worker's own,
    /// so divide it among the workers that share an API.
    ///
    /// # Panics
    ///
    /// If `jobs` or `per` is 0.
    #[track_caller]
    pub fn rate_limit(mut self, jobs: u32, per: Duration) -> Self {
        assert!(
            jobs > 0 && !per.is_zero(),
            "`rate_limit` is {jobs} jobs per {per:?}, and neither may be 0"
        );
        self.settings.limits.rate = Some(Rate { jobs, per });
        self
    }

    /// Runs `hook` with the job and the reason before each of this worker's dead letters is stored.
    ///
    /// So it runs at least once for each, and again if storing it fails. It keeps its job's slot,
    /// and is under the worker's [`timeout`](Self::timeout) and [`grace`](Self::grace). An error or
    /// a panic in it is logged and added to the reason.
    ///
    /// The exception is a hook that kills the process. That counts as an interruption of its job.
    /// Two deaths past [the limit](Self::max_interruptions), the job is stored without the hook.
    ///
    /// ```
    /// use membroker::{MemoryBackend, QueueConfig, Worker};
    ///
    /// let backend = MemoryBackend::builder().strict().build();
    /// let worker = Worker::new(backend, QueueConfig::new("exports"))
    ///     .on_dead_letter(|job, reason| async move {
    ///         eprintln!("export {} has failed for good: {reason}", job.id);
    ///         Ok(())
    ///     });
    /// ```
    pub fn on_dead_letter<F>(
        mut self,
        hook: impl Fn(Envelope, String) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<(), JobError>> + Send + 'static,
    {
        self.settings.on_dead_letter = Some(Arc::new(move |job, why| Box::pin(hook(job, why))));
        self.settings.limits.has_hook = true;
        self
    }

    /// Calls `observe` after each run of the handler, with the job, what came of it and how long it
    /// took. Use it for metrics.
    ///
    /// It is called before the job is settled, and not for a handler that is dropped at a stop. A
    /// panic or a time-out comes as an error of that [kind](JobError::kind). A panic in `observe`
    /// is logged, and changes nothing for the job. On the fake it fails the test, as a handler's does.
    ///
    /// ```
    /// use membroker::{MemoryBackend, QueueConfig, Worker};
    ///
    /// let backend = MemoryBackend::builder().strict().build();
    /// let worker = Worker::new(backend, QueueConfig::new("exports"))
    ///     .on_outcome(|job, outcome, took| {
    ///         println!("{} took {took:?}: {:?}", job.id, outcome.map_err(|error| error.kind()));
    ///     });
    /// ```
    pub fn on_outcome(
        mut self,
        observe: impl Fn(&Envelope, Result<(), &JobError>, Duration) + Send + Sync + 'static,
    ) -> Self {
        self.settings.on_outcome = Some(Arc::new(observe));
        self
    }

    /// Declares the queue, and works until the backend is closed. The handlers run within this
    /// future, so one that blocks holds up the others.
    ///
    /// It is cancel safe on a real broker or a strict fake: dropping it drops the handlers, and
    /// their jobs are put back. Each then counts as [interrupted](Self::max_interruptions).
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
    /// are running finish and are settled, within any [`grace`](Self::grace), and the rest go back.
    /// The backend stays open.
    ///
    /// A job goes back as an unchanged copy, behind the others of its priority, and spends no attempt
    /// or interruption.
    ///
    /// ```
    /// use membroker::{MemoryBackend, QueueConfig, Worker};
    ///
    /// let backend = MemoryBackend::builder().strict().build();
    /// let worker = Worker::new(backend, QueueConfig::new("emails"));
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
        session::run(&self, stop, handler).await
    }
}

impl fmt::Debug for Worker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Worker")
            .field("config", &self.config)
            .field("max_attempts", &self.settings.limits.max_attempts)
            .field("max_deferrals", &self.settings.limits.max_deferrals)
            .field("max_interruptions", &self.settings.limits.max_interruptions)
            .field("timeout", &self.settings.timeout)
            .field("grace", &self.settings.limits.grace)
            .finish_non_exhaustive()
    }
}
