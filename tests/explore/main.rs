//! The explorer, and `Worker` under it.

mod bugs;
mod effects;
mod lasting_bugs;
mod loops;
mod mishaps;
mod order;
mod processes;
mod real_io;
mod released;
mod remote;
mod replica_bugs;
mod replicas;
mod reports;
mod restarts;
mod search;
mod support;
mod worker;
