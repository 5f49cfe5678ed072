//! Streams, their deliveries, and the channel that these share.

pub(super) mod channel;
pub(super) mod cleanups;
mod delivery;
mod inbox;
pub(super) mod stream;
mod subscription;
