//! Envelopes as AMQP messages, and back. There is no I/O here.

pub(super) mod incoming;
pub(super) mod outgoing;
pub(super) mod wire;
