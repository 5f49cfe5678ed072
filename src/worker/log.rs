//! A worker's lines and spans in the log, with the target `membroker::worker`. Payloads stay out.

#[cfg(any(feature = "tracing", feature = "rabbitmq"))]
mod imp {
    use std::time::Duration;

    pub use tracing::Span;

    use crate::{Envelope, Error};

    const TARGET: &str = "membroker::worker";

    pub fn span(job: &Envelope) -> Span {
        tracing::info_span!(
            target: TARGET,
            "job",
            queue = job.queue.as_str(),
            id = %job.id,
            attempt = job.attempt,
        )
    }

    pub fn job(job: &Envelope, what: &str, cause: &str) {
        tracing::warn!(
            target: TARGET,
            queue = job.queue.as_str(),
            id = %job.id,
            attempt = job.attempt,
            cause,
            "{what}"
        );
    }

    pub fn recovery(job: &Envelope, what: &str) {
        tracing::info!(
            target: TARGET,
            queue = job.queue.as_str(),
            id = %job.id,
            attempt = job.attempt,
            "{what}"
        );
    }

    pub fn pausing(queue: &str, error: &Error, pause: Duration) {
        tracing::warn!(
            target: TARGET,
            queue,
            cause = error.to_string().as_str(),
            ?pause,
            "a call to the broker failed"
        );
    }

    pub fn subscribed(queue: &str) {
        tracing::info!(target: TARGET, queue, "subscribed");
    }
}

#[cfg(not(any(feature = "tracing", feature = "rabbitmq")))]
mod imp {
    use std::time::Duration;

    use crate::{Envelope, Error};

    pub struct Span;

    impl Span {
        pub fn none() -> Self {
            Self
        }

        pub fn in_scope<T>(&self, run: impl FnOnce() -> T) -> T {
            run()
        }
    }

    pub fn span(_: &Envelope) -> Span {
        Span
    }

    pub fn job(_: &Envelope, _what: &str, _cause: &str) {}

    pub fn recovery(_: &Envelope, _what: &str) {}

    pub fn pausing(_queue: &str, _: &Error, _pause: Duration) {}

    pub fn subscribed(_queue: &str) {}
}

pub(super) use imp::{Span, job, pausing, recovery, span, subscribed};
