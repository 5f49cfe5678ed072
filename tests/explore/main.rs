//! The explorer, and `Worker` under it.

mod bugs;
mod processes;
mod reports;
mod search;
mod support;
mod worker;
