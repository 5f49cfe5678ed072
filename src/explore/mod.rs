#![doc = include_str!("../../docs/exploring.md")]

mod crew;
mod delivery;
mod execution;
mod explorer;
mod mishap;
mod process;
mod report;
mod run;
mod sample;
mod schedule;
mod sentences;
mod story;
mod world;

pub use self::explorer::Explorer;
pub use self::mishap::Mishap;
pub use self::process::Process;
pub use self::report::{Counterexample, Summary};
pub use self::run::{Exit, Run};
