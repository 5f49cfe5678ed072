use std::time::Duration;

use crate::Envelope;

/// A queue's counts, all taken at one instant by [`stats`](crate::MemoryBackend::stats).
///
/// Every accepted message is in exactly one of `delayed`, `deferred`, `pending`, `in_flight`,
/// `acked`, `dead_lettered`, `abandoned`, `dropped` and `purged`. What a retry, a deferral or a
/// redrive sends is a message of its own.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct QueueStats {
    /// Delayed publishes and retries that are not due yet.
    pub delayed: usize,
    /// Deferrals that are not due yet.
    pub deferred: usize,
    /// Ready, and waiting for a consumer with room.
    pub pending: usize,
    /// Given to a consumer and not settled, whether or not its stream has yielded them.
    pub in_flight: usize,
    /// Settled with `ack`, `retry` or `defer`.
    pub acked: usize,
    /// Those of `acked` that were settled with `ack`.
    pub succeeded: usize,
    /// Stored as dead letters, including those that have been redriven or discarded since.
    pub dead_lettered: usize,
    /// Dropped unsettled and not put back.
    pub abandoned: usize,
    /// Discarded because they came due after the backend was closed.
    pub dropped: usize,
    /// Removed by [`purge`](crate::Admin::purge).
    pub purged: usize,
    /// Streams that are open on this queue.
    pub consumers: usize,
}

/// A message that is not due yet, as listed by [`scheduled`](crate::MemoryBackend::scheduled).
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Scheduled {
    /// The message as it will be delivered.
    pub envelope: Envelope,
    /// The time left. It is `Duration::MAX` for a delay of 30 years or more, which never ends.
    pub due_in: Duration,
    /// Whether it came from a `defer`, rather than a delayed publish or a retry.
    pub deferred: bool,
}
