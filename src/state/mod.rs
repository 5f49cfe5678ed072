//! The queue state machine. It has no clock, no executor and nothing async.
//!
//! The driver tells it the time with [`State::advance_to`], makes one call, and then collects the
//! wakers to run and the next deadline. Each call leaves dispatch complete: no queue has both a
//! pending message and a consumer with room.

mod backlog;
mod connection;
mod consume;
mod event;
mod fault;
mod fault_plan;
mod history;
mod inspect;
mod publish;
mod queue;
mod schedule;
mod settle;
mod snapshot;
mod stats;
mod store;
#[cfg(test)]
mod tests;
mod watch;

use std::collections::{BTreeMap, BTreeSet};
use std::task::Waker;
use std::time::Duration;

use slotmap::SlotMap;

pub(crate) use self::consume::{ConsumerId, Handout, Next, Redelivery};
pub(crate) use self::event::Columns;
pub use self::event::{Event, EventKind};
pub use self::fault::{Fault, InjectedFault, Op};
pub(crate) use self::inspect::{Progress, QueueView, Scope};
pub(crate) use self::publish::Submission;
pub(crate) use self::schedule::Purpose;
pub(crate) use self::settle::{Settle, Ticket};
pub(crate) use self::snapshot::{QueueSnapshot, Snapshot};
pub use self::stats::{QueueStats, Scheduled};
pub(crate) use self::watch::{Comebacks, WatchId};

use self::consume::Consumer;
use self::fault_plan::FaultPlan;
use self::history::{Log, Record};
use self::queue::{Load, Queue, QueueId};
use self::schedule::Due;
use self::settle::Held;
use self::store::{Claim, Store};
use self::watch::Watches;

/// The builder's choices that the state machine acts on.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Settings {
    pub strict: bool,
    pub requeue_on_drop: bool,
    pub history_limit: Option<usize>,
}

/// Shared by a published message and the retries and deferrals that follow from it. The envelope's
/// id cannot serve: callers may reuse one, or change it on a retry.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Lineage(u64);

/// An accepted envelope on its way through the broker.
struct Message {
    envelope: Claim,
    lineage: Lineage,
}

#[derive(Default)]
pub(crate) struct State {
    settings: Settings,
    now: Duration,
    closed: bool,
    outages: usize,
    queues: Vec<Queue>,
    queue_ids: BTreeMap<String, QueueId>,
    /// The first few names that calls were refused for, to help explain a stuck test.
    refused_names: BTreeSet<String>,
    /// Live consumers only: closing or losing the connection removes them all.
    consumers: SlotMap<ConsumerId, Consumer>,
    /// Deliveries that a stream has yielded and nobody has settled.
    held: SlotMap<Ticket, Held>,
    /// The first deadline of each queue that has one.
    deadlines: BTreeMap<Due, QueueId>,
    load: Load,
    /// Numbers calls, to break ties and to name lineages.
    serial: u64,
    faults: FaultPlan,
    store: Store,
    history: Log<Record>,
    #[cfg(feature = "tracing")]
    untraced: Vec<Event>,
    watches: Watches,
    wakers: Vec<Waker>,
}

impl State {
    pub fn new(settings: Settings) -> Self {
        Self {
            settings,
            history: Log::new(settings.history_limit),
            ..Self::default()
        }
    }

    pub fn now(&self) -> Duration {
        self.now
    }

    /// Whether the driver has nothing to collect: no waker, no wait, no deadline, nothing to trace.
    #[inline]
    pub fn is_quiet(&self) -> bool {
        self.wakers.is_empty()
            && self.watches.is_empty()
            && self.deadlines.is_empty()
            && !cfg!(feature = "tracing")
    }

    /// The wakers of the streams that now have something to say.
    pub fn take_wakers(&mut self) -> Vec<Waker> {
        std::mem::take(&mut self.wakers)
    }

    /// The events recorded since the last call of this.
    #[cfg(feature = "tracing")]
    pub fn take_untraced(&mut self) -> Vec<Event> {
        std::mem::take(&mut self.untraced)
    }

    fn next_serial(&mut self) -> u64 {
        self.serial += 1;
        self.serial
    }
}
