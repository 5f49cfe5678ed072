//! Small helpers that know nothing of queues.

pub(crate) mod locking;
#[cfg(any(feature = "conformance", feature = "rabbitmq"))]
pub(crate) mod racing;
pub(crate) mod sync;
pub(crate) mod text;
pub(crate) mod time;
pub(crate) mod yielding;
