//! Runs a scenario once, under one schedule.
//!
//! A [`Runner`] makes a `Simulation` for each run. Each time that a process starts it is a new
//! `Instance`, whose tasks form a `TaskGroup`. `Process`, its deliveries and `effect` all reach their
//! points through that instance, which makes each mishap take effect.

mod conditions;
mod delivery;
mod effect;
mod finish;
mod instance;
mod news;
mod outcome;
mod panics;
mod points;
mod process;
mod real_io;
mod record;
#[cfg(feature = "proxy")]
mod request;
mod run;
mod runner;
mod simulation;
mod supervisor;
mod task_group;
mod watchdog;

pub use self::effect::{effect, try_effect};
pub(super) use self::outcome::{Clues, Failure, Offer, Outcome};
pub use self::process::Process;
pub(super) use self::real_io::Pace;
#[cfg(feature = "proxy")]
pub(crate) use self::request::{Arrival, Requester, Sequel};
pub use self::run::{Exit, Run};
#[cfg(feature = "proxy")]
pub(crate) use self::runner::BlockOn;
pub(super) use self::runner::{Host, Rules, Runner, Scenario};
pub(super) use self::supervisor::{Restarts, TOO_MANY_FAILURES};
