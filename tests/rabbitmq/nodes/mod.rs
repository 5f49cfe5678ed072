//! Tests that start a node of their own, because they harm it or need it set up in their own way.

mod alarm;
mod crash;
mod ladder;
mod permissions;
#[cfg(feature = "tls")]
mod tls;
