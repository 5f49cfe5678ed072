//! A worker's lines in the log, with the target `membroker::worker`. Payloads stay out.
#![cfg_attr(not(feature = "tracing"), allow(unused_variables))]

use std::fmt::Display;
use std::time::Duration;

use crate::{Envelope, Error};

pub(super) fn job(job: &Envelope, what: &str, cause: &dyn Display) {
    #[cfg(feature = "tracing")]
    tracing::warn!(
        target: "membroker::worker",
        queue = job.queue.as_str(),
        id = %job.id,
        attempt = job.attempt,
        cause = cause.to_string().as_str(),
        "{what}"
    );
}

pub(super) fn pausing(queue: &str, error: &Error, pause: Duration) {
    #[cfg(feature = "tracing")]
    tracing::warn!(
        target: "membroker::worker",
        queue,
        cause = error.to_string().as_str(),
        ?pause,
        "a call to the broker failed"
    );
}

pub(super) fn subscribed(queue: &str) {
    #[cfg(feature = "tracing")]
    tracing::info!(target: "membroker::worker", queue, "subscribed");
}
