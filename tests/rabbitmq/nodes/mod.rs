//! Tests that start a node of their own, because they harm it or need it set up in their own way.

mod alarm;
mod crash;
pub mod health;
mod ladder;
mod permissions;
mod refusals;
pub mod slow_disk;
#[cfg(feature = "tls")]
mod tls;
