//! From a URI to a request that is answered or has failed. Nothing here knows of jobs.

mod address;
pub(super) mod connection;
pub(super) mod dial;
pub(super) mod pool;
pub(super) mod refusal;
mod socket;
#[cfg_attr(not(feature = "tls"), path = "no_tls.rs")]
pub(super) mod tls;
mod unreachable;
mod watchdog;
