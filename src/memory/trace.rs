//! History events as `tracing` events. Payloads and headers may be private, so they stay out.
//!
//! A subscriber may panic, as some do in a thread-local's destructor. That must neither abort a drop
//! nor cost the wake-ups that follow.

use crate::Event;

/// Whether a subscriber wants this call's events. If none does, they are not even copied.
#[derive(Clone, Copy)]
pub(super) struct Tracing {
    pub is_wanted: bool,
}

#[cfg(feature = "tracing")]
impl Tracing {
    pub fn now() -> Self {
        let ask = || tracing::event_enabled!(target: "membroker", tracing::Level::DEBUG);
        let is_wanted = std::panic::catch_unwind(ask).unwrap_or(false);
        Self { is_wanted }
    }

    pub fn emit(events: &[Event]) {
        let emit = |event: &Event| {
            tracing::debug!(
                target: "membroker",
                at = ?event.at,
                queue = event.envelope.queue.as_str(),
                id = %event.envelope.id,
                attempt = event.envelope.attempt,
                delay = event.delay.map(tracing::field::debug),
                reason = event.reason.as_deref(),
                "{}",
                event.kind.label()
            );
        };
        let _ = std::panic::catch_unwind(|| events.iter().for_each(emit));
    }
}

#[cfg(not(feature = "tracing"))]
impl Tracing {
    pub fn now() -> Self {
        Self { is_wanted: false }
    }

    pub fn emit(_: &[Event]) {}
}
