//! History events as `tracing` events. Payloads and headers may be private, so they stay out.
//!
//! Without the feature these types do nothing, which keeps it out of the code that uses them.

pub(super) use imp::{Trace, Tracing};

#[cfg(feature = "tracing")]
mod imp {
    use std::panic::{AssertUnwindSafe, catch_unwind};

    use crate::Event;
    use crate::state::State;

    /// Whether a subscriber wants this call's events. If none does, they are not even copied.
    #[derive(Clone, Copy)]
    pub(in crate::memory) struct Tracing(bool);

    impl Tracing {
        pub fn now() -> Self {
            // A subscriber may panic, as some do in a thread-local's destructor. That must neither
            // abort a drop nor cost the wake-ups that follow.
            let wanted = || tracing::event_enabled!(target: "membroker", tracing::Level::DEBUG);
            Self(catch_unwind(wanted).unwrap_or(false))
        }

        pub fn begin(self, state: &mut State) {
            if self.0 {
                state.begin_trace();
            }
        }
    }

    /// One call's events.
    pub(in crate::memory) struct Trace(Vec<Event>);

    impl Trace {
        pub fn take(state: &mut State) -> Self {
            Self(state.end_trace())
        }

        pub fn emit(self) {
            let _ = catch_unwind(AssertUnwindSafe(|| self.0.iter().for_each(emit)));
        }
    }

    fn emit(event: &Event) {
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
}

#[cfg(not(feature = "tracing"))]
mod imp {
    use crate::state::State;

    #[derive(Clone, Copy)]
    pub(in crate::memory) struct Tracing;

    impl Tracing {
        pub fn now() -> Self {
            Self
        }

        pub fn begin(self, _: &mut State) {}
    }

    pub(in crate::memory) struct Trace;

    impl Trace {
        pub fn take(_: &mut State) -> Self {
            Self
        }

        pub fn emit(self) {}
    }
}
