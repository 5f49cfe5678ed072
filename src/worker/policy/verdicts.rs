//! What becomes of a job whose handler has failed.

use std::time::Duration;

use super::jitter::Jitter;
use super::terms::{Arrival, Limits, Reason, Verdict};
use crate::JobErrorKind;
use crate::queue::MAX_BROKER_DELAY;

const FIRST_BACKOFF: Duration = Duration::from_secs(1);
const LONGEST_BACKOFF: Duration = Duration::from_secs(3_600);

pub(super) fn judge(
    job: &Arrival,
    failure: JobErrorKind,
    limits: &Limits,
    jitter: &mut Jitter,
) -> Verdict {
    use JobErrorKind::*;
    match failure {
        Retry | Panicked | TimedOut if job.attempt < limits.max_attempts => Verdict::Retry {
            default_delay: jitter.shorten(default_backoff(job.attempt)),
        },
        Retry | Panicked | TimedOut | Permanent => Verdict::DeadLetter(Reason::Failed),
        Deferred(delay) if job.deferrals < limits.max_deferrals => {
            Verdict::Defer(delay.min(MAX_BROKER_DELAY))
        }
        Deferred(_) => Verdict::DeadLetter(Reason::DeferredTooOften),
        Throttled(delay) => Verdict::Throttle(delay.min(MAX_BROKER_DELAY)),
    }
}

fn default_backoff(attempt: u32) -> Duration {
    (FIRST_BACKOFF * 2u32.saturating_pow(attempt.saturating_sub(1))).min(LONGEST_BACKOFF)
}
