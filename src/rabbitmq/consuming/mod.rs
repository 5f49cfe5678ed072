//! Streams, their deliveries, and the channel that these share.

mod delivery;
pub(super) mod stream;
mod subscription;
