//! Runs a scenario once, under one schedule.
//!
//! A [`Runner`] makes a `Simulation` for each run. Each time that a process starts it is a new
//! `Instance`, whose tasks form a `TaskGroup`. `Process`, its deliveries and `effect` all reach their
//! points through that instance, and the `on_` files make each mishap take effect there.

mod admin;
mod conditions;
mod delivery;
mod effect;
mod instance;
mod muting;
mod on_call;
mod on_dependency;
mod on_pause;
#[cfg(feature = "proxy")]
mod on_request;
mod outcome;
mod points;
mod process;
mod program;
mod progress;
mod real_io;
mod record;
mod repeats;
mod restarts;
mod rules;
mod run;
mod runner;
mod setback;
mod simulation;
mod stopping;
mod supervisor;
mod task_group;
mod watchdog;

pub use self::effect::{EffectError, effect, try_effect};
#[cfg(feature = "proxy")]
pub(crate) use self::on_request::{Arrival, Requester, Sequel};
pub(super) use self::outcome::{Clues, Failure, Offer, Outcome};
pub use self::process::Process;
pub(super) use self::real_io::Pace;
pub(super) use self::restarts::Restarts;
pub(super) use self::rules::Rules;
pub use self::run::{Exit, Run};
pub(super) use self::runner::{Host, Runner, Scenario};
