use super::{MemoryBackend, report};
use crate::state::{Listed, Mark, QueueView};
use crate::{Envelope, Event, QueueConfig, QueueStats, Scheduled};

/// # Inspection
///
/// These methods first release whatever is due, so they see the present. An unknown queue gives
/// zero or nothing, and is not created. On a [strict](super::MemoryBackendBuilder::strict) backend
/// it **panics** instead, except in `queue_config`, so that a misspelt name cannot pass a test.
impl MemoryBackend {
    /// How many messages are ready and waiting for a consumer with room.
    ///
    /// This leaves out those that are not due yet, and those already given to a consumer.
    #[track_caller]
    pub fn pending(&self, queue: &str) -> usize {
        self.stats(queue).pending
    }

    /// How many messages either `defer` is holding. Delayed publishes and retries are not holds.
    #[track_caller]
    pub fn deferred(&self, queue: &str) -> usize {
        self.stats(queue).deferred
    }

    /// All of a queue's counts, at one instant.
    ///
    /// ```
    /// use membroker::{Backend, Envelope, MemoryBackend, QueueConfig};
    ///
    /// # futures::executor::block_on(async {
    /// let backend = MemoryBackend::builder().strict().build();
    /// backend.declare(&[QueueConfig::new("emails")]).await?;
    /// let _jobs = backend.consume(&QueueConfig::new("emails").with_prefetch(1)).await?;
    /// for payload in ["a", "b", "c"] {
    ///     backend.publish(&Envelope::new("emails", payload), None).await?;
    /// }
    /// let stats = backend.stats("emails");
    /// assert_eq!((stats.in_flight, stats.pending), (1, 2));
    /// # Ok::<(), membroker::Error>(()) }).unwrap();
    /// ```
    #[track_caller]
    pub fn stats(&self, queue: &str) -> QueueStats {
        self.inspect(queue, |queue| queue.stats())
    }

    /// What `Backend::publish` and `Backend::defer` accepted, in order. Retries are not listed.
    #[track_caller]
    pub fn published(&self, queue: &str) -> Vec<Envelope> {
        self.inspect(queue, |queue| queue.list(Listed::Published))
    }

    /// What was settled with `ack`, `retry` or `defer`, in order and as it was delivered.
    ///
    /// A job that was retried twice is here three times. See also [`succeeded`](Self::succeeded).
    #[track_caller]
    pub fn acked(&self, queue: &str) -> Vec<Envelope> {
        self.inspect(queue, |queue| queue.list(Listed::Acked))
    }

    /// What was settled with a plain `ack`, in order.
    ///
    /// Like the other lists, this copies every envelope. To count them, use [`stats`](Self::stats).
    #[track_caller]
    pub fn succeeded(&self, queue: &str) -> Vec<Envelope> {
        self.inspect(queue, |queue| queue.list(Listed::Succeeded))
    }

    /// The dead letters that are stored now, in order, each with its reason.
    #[track_caller]
    pub fn dead_letters(&self, queue: &str) -> Vec<(Envelope, String)> {
        self.inspect(queue, |queue| queue.dead_letters(usize::MAX))
    }

    /// What was dropped unsettled, or refused with `ShutDown`, and not put back.
    #[track_caller]
    pub fn abandoned(&self, queue: &str) -> Vec<Envelope> {
        self.inspect(queue, |queue| queue.list(Listed::Abandoned))
    }

    /// The pending messages, in the order in which they would be delivered.
    #[track_caller]
    pub fn peek(&self, queue: &str) -> Vec<Envelope> {
        self.inspect(queue, |queue| queue.peek())
    }

    /// The delayed publishes, retries and deferrals that are not due yet, soonest first.
    #[track_caller]
    pub fn scheduled(&self, queue: &str) -> Vec<Scheduled> {
        self.inspect(queue, |queue| queue.scheduled())
    }

    /// What has happened to messages on all queues, oldest first.
    ///
    /// ```
    /// use membroker::{Backend, Envelope, EventKind, MemoryBackend, QueueConfig};
    ///
    /// let backend = MemoryBackend::builder().strict().build();
    /// futures::executor::block_on(backend.declare(&[QueueConfig::new("emails")]))?;
    /// futures::executor::block_on(backend.publish(&Envelope::new("emails", "welcome"), None))?;
    /// for event in backend.history() {
    ///     assert_eq!(event.kind, EventKind::Published);
    ///     println!("{event}");
    /// }
    /// # Ok::<(), membroker::Error>(())
    /// ```
    pub fn history(&self) -> Vec<Event> {
        self.shared.call(|state| state.latest_events(usize::MAX))
    }

    /// Every queue that has been declared, published to or consumed, sorted.
    pub fn queue_names(&self) -> Vec<String> {
        self.shared.call(|state| state.queue_names())
    }

    /// What the queue's first `declare` gave, or `None` if there has been none.
    pub fn queue_config(&self, queue: &str) -> Option<QueueConfig> {
        (self.shared).call(|state| state.queue(queue)?.config().cloned())
    }

    /// Whether `close` has been called.
    pub fn is_closed(&self) -> bool {
        self.shared.call(|state| state.is_closed())
    }

    /// Unlike the public methods, this and the next three release nothing. So looking at a run
    /// cannot change its order.
    pub(crate) fn total_events(&self) -> usize {
        self.shared.lock().state.total_events()
    }

    pub(crate) fn history_so_far(&self) -> Vec<Event> {
        self.shared.lock().state.latest_events(usize::MAX)
    }

    pub(crate) fn elapsed_so_far(&self) -> std::time::Duration {
        let reading = self.shared.timing.locator().map(|locator| locator.read());
        let core = self.shared.lock();
        (reading.and_then(|reading| core.clock.time_at(reading))).unwrap_or(core.clock.now())
    }

    /// `None` if there has been none, and zero if the history has not kept it.
    pub(crate) fn time_since_the_last_event(&self) -> Option<std::time::Duration> {
        let last = self.shared.lock().state.latest_events(1).pop();
        let since = last.map(|event| self.elapsed_so_far() - event.at);
        (self.total_events() > 0).then(|| since.unwrap_or_default())
    }

    #[track_caller]
    fn inspect<R: Default>(&self, name: &str, read: impl FnOnce(QueueView<'_>) -> R) -> R {
        let outcome = self.shared.call(|state| match state.queue(name) {
            Some(queue) => Ok(read(queue)),
            None if state.is_strict() => Err(Box::new(state.snapshot(Mark::END))),
            None => Ok(R::default()),
        });
        match outcome {
            Ok(value) => value,
            Err(snapshot) => panic!("{}", report::undeclared_queue(name, &snapshot)),
        }
    }
}
