//! History events as `tracing` events. Payloads and headers may be private, so they stay out.

use std::panic::{AssertUnwindSafe, catch_unwind};

use crate::Event;

pub(super) fn emit(events: &[Event]) {
    // A subscriber may panic, as some do in a thread-local's destructor. That must neither abort a
    // drop nor cost the wake-ups that follow.
    let _ = catch_unwind(AssertUnwindSafe(|| {
        for event in events {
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
        }
    }));
}
