//! [`State`], and one file for each family of calls on it.

mod admin;
#[cfg(feature = "dashboard")]
mod browse;
mod consume;
mod core;
mod declare;
mod disconnect;
mod inspect;
mod progress;
mod publish;
mod settle;
mod snapshot;
mod time;
mod wait;

pub(crate) use self::admin::Administered;
#[cfg(feature = "dashboard")]
pub(crate) use self::browse::{Bookmark, Place, Placed, QueueSummary, Section, Summary};
pub(crate) use self::consume::{Delivered, Failure, Next};
pub(crate) use self::core::{Caller, HandlerPanic, Settings, State};
pub(crate) use self::inspect::QueueView;
pub(crate) use self::publish::Submission;
pub(crate) use self::settle::{Dropped, Settle};
pub(crate) use self::snapshot::{NextDue, Oldest, QueueSnapshot, Snapshot, Stalled};
pub(crate) use self::wait::{Flaws, Look, Survey};
