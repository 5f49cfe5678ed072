use std::sync::Arc;
use std::time::Duration;

use super::timing::Timing;
use super::{MemoryBackend, Shared};
use crate::runtime::Runtime;
use crate::state::Settings;

/// Settings for a [`MemoryBackend`].
///
/// ```
/// let backend = membroker::MemoryBackend::builder().strict().build();
/// ```
#[derive(Clone, Debug)]
#[must_use = "a builder does nothing until `build` is called"]
pub struct MemoryBackendBuilder {
    settings: Settings,
    pub(super) timing: Timing,
    wait_timeout: Duration,
    report_on_panic: bool,
}

impl Default for MemoryBackendBuilder {
    fn default() -> Self {
        Self {
            settings: Settings::default(),
            timing: Timing::Automatic,
            wait_timeout: Duration::from_secs(10),
            report_on_panic: false,
        }
    }
}

impl MemoryBackendBuilder {
    /// Takes the clock and timers from `adapter`, whichever runtime the backend is called from.
    /// With [`manual_clock`](Self::manual_clock) the adapter is not used.
    ///
    /// Without this, a backend uses the tokio or paused runtime that calls it, and stays with that runtime
    /// while any delay is running. If the runtime ends, the backend carries on in real time, and each delay
    /// keeps the time that it had left. If another paused runtime takes over, the clock does not move between
    /// the two. But if you call the backend in that gap, the real time up to your call is added.
    ///
    /// | Situation | What to do |
    /// |---|---|
    /// | Your tokio runtime has no time driver | Call `enable_time()`, which `runtime::sleep` and `Worker` need. Without it the backend falls back to real time, but tokio first prints a "timers are disabled" panic, which is fatal under `panic = "abort"` |
    /// | You wait with another executor's `block_on`, inside a tokio runtime or while it is idle | Choose `.runtime(Portable)`, because a tokio timer fires only while its runtime is being driven |
    /// | Two live runtimes share a backend | Pause neither of them |
    pub fn runtime(mut self, adapter: impl Runtime) -> Self {
        if !self.timing.is_manual() {
            self.timing = Timing::chosen(adapter);
        }
        self
    }

    /// Stops the clock, so that only [`advance`](MemoryBackend::advance) and
    /// [`wait_drained`](MemoryBackend::wait_drained) move it. This is
    /// [an alternative to a paused clock](crate::guide::runtimes#a-manual-clock).
    ///
    /// `wait_drained` moves it to the next deadline whenever nothing is pending or in flight, either on the
    /// queues that it waits for or on any queue that has a consumer.
    pub fn manual_clock(mut self) -> Self {
        self.timing = Timing::Manual;
        self
    }

    /// Makes the backend refuse what RabbitMQ refuses, and put back a delivery that is dropped
    /// unsettled. Use it unless you have a reason not to.
    ///
    /// [The testing guide](crate::guide::testing#the-lenient-default) lists each thing that it changes.
    pub fn strict(mut self) -> Self {
        self.settings.strict = true;
        self.requeue_on_drop()
    }

    /// Puts back a delivery that is dropped unsettled, as a real broker does when a worker dies.
    /// By default it is listed as [`abandoned`](MemoryBackend::abandoned) instead, and fails a wait.
    pub fn requeue_on_drop(mut self) -> Self {
        self.settings.requeue_on_drop = true;
        self
    }

    /// Keeps only the latest `entries` of [`history`](MemoryBackend::history), and of each queue's
    /// `published`, `acked`, `succeeded` and `abandoned`, so that a long run uses steady memory.
    /// Counts stay exact, and every dead letter is kept. By default there is no limit.
    pub fn history_limit(mut self, entries: usize) -> Self {
        self.settings.history_limit = Some(entries);
        self
    }

    /// How long, in real time, a wait lasts without progress before it gives
    /// [`Stuck`](crate::Stuck). The default is 10 seconds.
    /// [The guide](crate::guide::testing#why-is-my-test-stuck) says what counts as progress.
    pub fn wait_timeout(mut self, timeout: Duration) -> Self {
        self.wait_timeout = timeout;
        self
    }

    /// Cuts off a consumer that has had a message for this long on the backend's clock, whether or
    /// not its stream has yielded it, as RabbitMQ's `consumer_timeout` does.
    ///
    /// Its stream yields [`Disconnected`](crate::Error::Disconnected) and ends, and all that it had
    /// in flight is put back. Other consumers carry on. This is off by default, and when strict.
    ///
    /// ```
    /// use std::time::Duration;
    /// use membroker::{Backend, Envelope, MemoryBackend, QueueConfig};
    ///
    /// # futures::executor::block_on(async {
    /// let limit = Duration::from_secs(1800);
    /// let backend = MemoryBackend::builder().strict().manual_clock().ack_timeout(limit).build();
    /// backend.declare(&[QueueConfig::new("reports")]).await?;
    /// let _jobs = backend.consume(&QueueConfig::new("reports")).await?;
    /// backend.publish(&Envelope::new("reports", "slow"), None).await?;
    ///
    /// backend.advance(limit);
    /// assert_eq!(backend.pending("reports"), 1);
    /// # Ok::<(), membroker::Error>(()) }).unwrap();
    /// ```
    pub fn ack_timeout(mut self, timeout: Duration) -> Self {
        self.settings.ack_timeout = Some(timeout);
        self
    }

    /// Prints the counts and the timeline to standard error when a handle is dropped in a panic,
    /// so that a failed assertion comes with what the broker saw. This happens once at most,
    /// so a panic that is caught can use it up.
    ///
    /// ```should_panic
    /// let backend = membroker::MemoryBackend::builder().strict().report_on_panic().build();
    /// assert_eq!(backend.stats("emails").succeeded, 1);
    /// ```
    pub fn report_on_panic(mut self) -> Self {
        self.report_on_panic = true;
        self
    }

    /// Lets the waits go on after a panic in a [`Worker`](crate::Worker)'s handler or in another of its
    /// closures, for a test of how the worker copes with one.
    ///
    /// By default the first panic ends every wait, running or later, with a [`Stuck`](crate::Stuck)
    /// that quotes it. The worker goes on either way.
    ///
    /// ```
    /// use membroker::{MemoryBackend, Producer, QueueConfig, Worker, runtime};
    ///
    /// # futures::executor::block_on(runtime::paused(async {
    /// let backend = MemoryBackend::builder().strict().survive_panics().build();
    /// let queue = QueueConfig::new("emails");
    /// Producer::new(backend.clone(), queue.clone()).await?.enqueue("welcome").await?;
    /// runtime::spawn(Worker::new(backend.clone(), queue).run(async |_| panic!("no template")));
    /// backend.wait_drained().await?;
    /// assert!(backend.dead_letters("emails")[0].1.contains("no template"));
    /// # Ok::<(), Box<dyn std::error::Error>>(()) })).unwrap();
    /// ```
    pub fn survive_panics(mut self) -> Self {
        self.settings.survives_panics = true;
        self
    }

    /// Makes the backend. This needs no runtime, and starts no task or thread.
    pub fn build(self) -> MemoryBackend {
        if self.timing.locator().is_none() {
            crate::cooperation::seeds::note_test_clock();
        }
        let mut shared = Shared::new(self.settings, self.timing, self.wait_timeout);
        shared.report_on_panic = self.report_on_panic.into();
        MemoryBackend {
            shared: Arc::new(shared),
        }
    }
}
