//! `MemoryBackend`, through its public API. One binary, so that it links once.

mod admin;
mod api;
mod connections;
mod contract;
mod faults;
mod inspection;
mod limits;
mod model;
mod paused;
mod races;
mod reports;
mod runtimes;
mod strict;
mod support;
#[cfg(feature = "tokio")]
mod tokio_time;
mod waits;
mod worker;
