//! The queue state machine. It has no clock, no executor and nothing async.
//!
//! The driver tells it the time with [`State::advance_to`], makes one call, and then collects the
//! wake-ups and the next deadline. Each call leaves dispatch complete: no queue has both a
//! pending message and a consumer with room.
//!
//! [`State`] is in `machine`. It joins the parts beside it, none of which calls another.
//!
//! The few `#[inline]`s here and in `memory` lie on the path of every message. Without them the
//! backlog benchmark takes about a tenth longer, and goes over its limit of 1.8 times the floor.

mod backlog;
mod comebacks;
mod connections;
mod consumers;
mod event;
mod fault;
mod faults;
mod ids;
mod journal;
mod machine;
mod queues;
mod stats;
#[cfg(test)]
mod tests;
mod timers;
mod wakeups;
mod watches;

pub(crate) use self::comebacks::Comebacks;
pub(crate) use self::consumers::Redelivery;
pub use self::event::{Event, EventKind};
pub(crate) use self::event::{clock_time, job_label};
pub(crate) use self::fault::Mode;
pub use self::fault::{Fault, InjectedFault, Op};
pub(crate) use self::ids::{ClientId, ConsumerId, Mark, WatchId};
pub(crate) use self::journal::{FailedAttempt, Listed};
#[cfg(feature = "dashboard")]
pub(crate) use self::journal::{Glance, Recorded, Seen, Serial};
pub(crate) use self::machine::{
    Administered, Caller, Delivered, Dropped, Failure, Flaws, HandlerPanic, Look, Next, NextDue,
    Oldest, QueueSnapshot, QueueView, Settings, Settle, Snapshot, Stalled, State, Submission,
    Survey,
};
#[cfg(feature = "dashboard")]
pub(crate) use self::machine::{Bookmark, Place, Placed, QueueSummary, Section, Summary};
pub use self::stats::{QueueStats, Scheduled};
pub(crate) use self::timers::Purpose;
pub(crate) use self::wakeups::{Listener, Signal, Wakeup};
pub(crate) use self::watches::{Goal, Scope, Target};
