//! [`MemoryBackend`]: the state machine behind a lock, joined to a clock and a timer.

mod admin;
mod budget;
mod builder;
mod calls;
mod clock;
mod connection;
mod delivery;
mod faults;
mod inspect;
#[cfg(test)]
mod interleavings;
mod patience;
mod pauses;
mod report;
mod shared;
mod stream;
mod timer;
mod timing;
mod trace;
mod wait;
#[cfg(feature = "dashboard")]
mod window;

use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

pub use self::builder::MemoryBackendBuilder;
pub(crate) use self::calls::Calls;
use self::calls::implement_backend;
pub use self::connection::Connection;
pub(crate) use self::delivery::MemoryDelivery;
pub use self::faults::Outage;
pub use self::report::Stuck;
pub(crate) use self::report::{Row, render_rows};
use self::shared::Shared;
pub(crate) use self::stream::MemoryStream;
#[cfg(feature = "dashboard")]
pub(crate) use self::window::{Symptom, TroubledQueue, Window};
use crate::state::{ClientId, Mark, Snapshot};

/// A broker in memory, with the means to wait on it, look inside it, and make it fail.
///
/// Clones are handles onto the same broker, and separate backends share nothing. Print one with
/// `{:#?}` for its counts and latest events.
///
/// To know that the work is done, use [`wait_idle`](Self::wait_idle), and not
/// [`pending`](Self::pending): see [dispatch](crate::guide::backends#dispatch).
///
/// Every call is cancel safe. One that is dropped unfinished has had no effect, except that a
/// settle which has been polled is carried out all the same.
///
/// ```
/// use futures::StreamExt;
/// use membroker::{Backend, Envelope, MemoryBackend, QueueConfig};
///
/// # futures::executor::block_on(async {
/// let backend = MemoryBackend::builder().strict().build();
/// backend.declare(&[QueueConfig::new("emails")]).await?;
/// backend.publish(&Envelope::new("emails", "welcome"), None).await?;
/// assert_eq!(backend.pending("emails"), 1);
///
/// let mut jobs = backend.consume(&QueueConfig::new("emails")).await?;
/// assert_eq!(backend.pending("emails"), 0);
///
/// jobs.next().await.unwrap()?.ack().await?;
/// assert_eq!(backend.succeeded("emails")[0].payload, "welcome");
/// # Ok::<(), membroker::Error>(()) }).unwrap();
/// ```
///
/// # Beyond the contract
///
/// Besides [what every backend promises](crate::guide::backends), these hold:
///
/// - Dispatch is finished by the time the call that caused it returns.
/// - At any instant, [`stats`](Self::stats) counts each accepted message as exactly one of `delayed`,
///   `deferred`, `pending`, `in_flight`, `acked`, `dead_lettered`, `abandoned`, `dropped` and `purged`.
///   `succeeded` is a part of `acked`.
/// - Inspecting a queue never creates it. `queue_config` is `None` until the first `declare`.
/// - A deferral with a delay of zero is pending at once, so it is never counted in `deferred`.
/// - A message whose delay ends after `close` is discarded at that moment, and counted in `dropped`.
/// - Closing a [`Connection`] also puts back the deliveries that it had yielded. Settling one of those gives
///   `ShutDown`, except that `requeue` gives `Ok`.
/// - Deleting a queue deletes its delayed messages too, and only its events stay in the history. An `ack`
///   or a `requeue` of one of its deliveries does nothing, and any other settle gives `UnknownQueue`.
/// - When several errors apply, a call gives the first of these: `Disconnected` for a delivery from a lost
///   connection, `ShutDown`, `Disconnected` for an outage, `Invalid`, `UnknownQueue`, and an injected fault.
///
/// # Time
///
/// - A delay counts from the call that asked for it. A lenient backend accepts any delay. One of 30 years
///   or more never ends, and its `due_in` is `Duration::MAX`.
/// - Every call, even `pending`, begins by releasing the jobs that are due. So the line after an
///   [`advance`](Self::advance) already sees its result. Jobs are released and dispatched deadline by
///   deadline, and those with the same deadline keep the order of their calls.
/// - About one call in 128 yields before it takes effect, so that a loop of calls cannot starve a one-thread
///   executor. `ack`, `dead_letter`, `requeue` and `close` never do.
#[derive(Clone)]
pub struct MemoryBackend {
    shared: Arc<Shared>,
}

impl MemoryBackend {
    /// An empty backend with the [lenient default](crate::guide::testing#the-lenient-default)
    /// settings. It needs no runtime, and starts no task or thread.
    pub fn new() -> Self {
        Self::builder().build()
    }

    /// Starts from the default settings.
    pub fn builder() -> MemoryBackendBuilder {
        MemoryBackendBuilder::default()
    }

    /// The time on the backend's clock, which starts at its first call and never goes back. All threads
    /// see the same time, even when it is paused.
    pub fn elapsed(&self) -> Duration {
        self.shared.call(|state| state.now())
    }

    /// Moves the backend's clock forward, under any runtime, and releases all that comes due.
    ///
    /// Tokio's clock and the application's own timers do not move. A step of more than a million
    /// years counts as a million years, so that even `Duration::MAX` leaves time for later delays.
    ///
    /// ```
    /// use std::time::Duration;
    /// use membroker::{Backend, Envelope, MemoryBackend, QueueConfig};
    ///
    /// # futures::executor::block_on(async {
    /// let backend = MemoryBackend::builder().strict().manual_clock().build();
    /// backend.declare(&[QueueConfig::new("emails")]).await?;
    /// let hour = Duration::from_secs(3600);
    /// backend.publish(&Envelope::new("emails", "reminder"), Some(hour)).await?;
    ///
    /// backend.advance(hour);
    /// assert_eq!(backend.pending("emails"), 1);
    /// # Ok::<(), membroker::Error>(()) }).unwrap();
    /// ```
    pub fn advance(&self, duration: Duration) {
        const LONGEST_STEP: Duration = Duration::from_secs(1_000_000 * 365 * 86_400);
        (self.shared).call_with_clock(|core| core.skip(duration.min(LONGEST_STEP)));
    }

    fn calls(&self) -> Calls<'_> {
        Calls {
            shared: &self.shared,
            caller: ClientId::BACKEND.into(),
        }
    }

    fn snapshot(&self) -> Snapshot {
        self.shared.housekeep(|core| core.state.snapshot(Mark::END))
    }
}

impl Default for MemoryBackend {
    fn default() -> Self {
        Self::new()
    }
}

implement_backend!(MemoryBackend);

impl Drop for MemoryBackend {
    fn drop(&mut self) {
        if std::thread::panicking() && self.shared.report_on_panic.swap(false, Relaxed) {
            // Printing can panic, and a second panic would abort the process.
            let _ = catch_unwind(AssertUnwindSafe(|| eprintln!("{self:#?}")));
        }
    }
}

impl fmt::Debug for MemoryBackend {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let snapshot = self.snapshot();
        if f.alternate() {
            return f.write_str(&report::overview(&snapshot, self.shared.pauses()));
        }
        let queues: Vec<_> = snapshot.queues.iter().map(|queue| &queue.name).collect();
        f.debug_struct("MemoryBackend")
            .field("queues", &queues)
            .field("closed", &snapshot.closed)
            .finish_non_exhaustive()
    }
}
