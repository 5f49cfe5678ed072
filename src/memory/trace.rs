//! History events as `tracing` events. Payloads and headers may be private, so they stay out.

use std::panic::{AssertUnwindSafe, catch_unwind};

use crate::state::Record;

pub(super) fn emit(records: &[Record]) {
    // A subscriber may panic, as some do in a thread-local's destructor. That must neither abort a
    // drop nor cost the wake-ups that follow.
    let _ = catch_unwind(AssertUnwindSafe(|| {
        for record in records {
            tracing::debug!(
                target: "membroker",
                at = ?record.at,
                queue = record.envelope.queue.as_str(),
                id = %record.envelope.id,
                attempt = record.envelope.attempt,
                delay = record.delay().map(tracing::field::debug),
                reason = record.reason(),
                "{}",
                record.kind.label()
            );
        }
    }));
}
