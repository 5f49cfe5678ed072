//! The explorer, and `Worker` under it.

mod bugs;
mod effects;
mod lasting_bugs;
mod order;
mod processes;
mod real_io;
mod reports;
mod search;
mod support;
mod thorough;
mod worker;
