//! What passes between a worker and the library's own backends, beside the public traits.

pub(crate) mod draining;
pub(crate) mod progress;
pub(crate) mod seeds;
