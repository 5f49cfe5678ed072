//! What becomes of a job whose handler has failed.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use super::jitter::Jitter;
use crate::queue::MAX_BROKER_DELAY;
use crate::text::panic_message;
use crate::worker::log;
use crate::worker::settings::Settings;
use crate::{Envelope, JobError, JobErrorKind};

const FIRST_BACKOFF: Duration = Duration::from_secs(1);
const LONGEST_BACKOFF: Duration = Duration::from_secs(3_600);

/// A way to settle.
pub(in crate::worker) enum Verdict {
    Ack,
    Retry(Box<Envelope>, Duration),
    Defer(Box<Envelope>, Duration),
    DeadLetter(String),
    Requeue,
}

impl Verdict {
    /// Sends `copy` to the back of its priority. Unlike a job that is put back, it does not come as
    /// `redelivered`.
    pub fn send_round(copy: Envelope) -> Self {
        Self::Retry(Box::new(copy), Duration::ZERO)
    }
}

pub(super) fn judge(
    job: Envelope,
    error: &JobError,
    settings: &Settings,
    jitter: &mut Jitter,
) -> Verdict {
    use JobErrorKind::*;
    let capped = |delay: Duration| delay.min(MAX_BROKER_DELAY);
    match error.kind() {
        Retry | Panicked | TimedOut if job.attempt < settings.max_attempts => {
            log::job(&job, "a job failed, and will be retried", error);
            let delay = chosen_backoff(&job, settings)
                .unwrap_or_else(|| jitter.shorten(default_backoff(job.attempt)));
            Verdict::Retry(Box::new(job.next_attempt()), capped(delay))
        }
        Retry | Panicked | TimedOut | Permanent => Verdict::DeadLetter(error.to_string()),
        Deferred(delay) if job.deferrals < settings.max_deferrals => {
            Verdict::Defer(Box::new(job.next_deferral(u8::MAX)), capped(delay))
        }
        Deferred(_) => Verdict::DeadLetter(format!(
            "deferred too often: the limit is {} deferrals",
            settings.max_deferrals
        )),
        Throttled(delay) => {
            log::job(&job, "the queue is throttled", error);
            Verdict::Defer(Box::new(job), capped(delay))
        }
    }
}

/// An overflow at a late attempt must not end the worker, and then every worker after it.
fn chosen_backoff(job: &Envelope, settings: &Settings) -> Option<Duration> {
    let backoff = settings.backoff.as_ref()?;
    let what = "`backoff` panicked, so the default delay is used";
    catch_unwind(AssertUnwindSafe(|| backoff(job.attempt)))
        .map_err(|panic| log::job(job, what, &panic_message(&*panic)))
        .ok()
}

fn default_backoff(attempt: u32) -> Duration {
    (FIRST_BACKOFF * 2u32.saturating_pow(attempt.saturating_sub(1))).min(LONGEST_BACKOFF)
}
