//! What becomes of a job whose handler did not finish it.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::Duration;

use super::job_error::{JobError, Kind};
use super::log;
use crate::Envelope;
use crate::queue::MAX_BROKER_DELAY;

const FIRST_BACKOFF: Duration = Duration::from_secs(1);
const LONGEST_BACKOFF: Duration = Duration::from_secs(3_600);
/// A broker may have to fit the reason into one frame, beside the job's own headers.
const LONGEST_REASON_BYTES: usize = 4_096;

/// A way to settle.
pub(super) enum Verdict {
    Ack,
    Retry(Envelope, Duration),
    Defer(Envelope, Duration),
    DeadLetter(String),
    Requeue,
}

impl Verdict {
    pub fn dead_letter(job: &Envelope, mut reason: String) -> Self {
        if reason.len() > LONGEST_REASON_BYTES {
            let end = (0..LONGEST_REASON_BYTES - 2).rfind(|&at| reason.is_char_boundary(at));
            reason.replace_range(end.unwrap_or_default().., "...");
        }
        log::job(job, "giving up on a job", &reason);
        Self::DeadLetter(reason)
    }
}

#[derive(Clone)]
pub(super) struct Policy {
    pub max_attempts: u32,
    pub max_deferrals: u32,
    pub backoff: Option<Arc<dyn Fn(u32) -> Duration + Send + Sync>>,
    pub timeout: Option<Duration>,
}

impl Default for Policy {
    fn default() -> Self {
        Self {
            max_attempts: 20,
            max_deferrals: 100,
            backoff: None,
            timeout: None,
        }
    }
}

impl Policy {
    pub fn retries(self) -> Retries {
        Retries {
            policy: self,
            jitter: Jitter::default(),
        }
    }
}

/// Spreads delays out. Ids are random, so they would make a test's times differ from run to run.
#[derive(Default)]
pub(super) struct Jitter(AtomicU32);

impl Jitter {
    /// Up to `most`, in whole milliseconds.
    pub fn up_to(&self, most: Duration) -> Duration {
        // Steps of the golden ratio leave the widest gaps between any run of values.
        let fraction = self.0.fetch_add(0x9e37_79b9, Relaxed);
        Duration::from_millis((most.as_millis() as u64 * u64::from(fraction)) >> 32)
    }
}

/// A policy in use.
pub(super) struct Retries {
    pub policy: Policy,
    jitter: Jitter,
}

impl Retries {
    pub fn judge(&self, job: Envelope, error: &JobError) -> Verdict {
        let Policy {
            max_attempts,
            max_deferrals,
            ..
        } = self.policy;
        match error.0 {
            Kind::Retry(_) if job.attempt < max_attempts => {
                log::job(&job, "a job failed, and will be retried", error);
                Verdict::Retry(
                    job.next_attempt(),
                    self.backoff(job.attempt).min(MAX_BROKER_DELAY),
                )
            }
            Kind::Retry(_) | Kind::Permanent(_) => Verdict::dead_letter(&job, error.to_string()),
            Kind::Defer(delay) if job.deferrals < max_deferrals => {
                Verdict::Defer(job.next_deferral(u8::MAX), delay.min(MAX_BROKER_DELAY))
            }
            Kind::Defer(_) => {
                let reason = format!("deferred too often: the limit is {max_deferrals} deferrals");
                Verdict::dead_letter(&job, reason)
            }
        }
    }

    fn backoff(&self, attempt: u32) -> Duration {
        if let Some(backoff) = &self.policy.backoff {
            return backoff(attempt);
        }
        let doubled = FIRST_BACKOFF * 2u32.saturating_pow(attempt.saturating_sub(1));
        let delay = doubled.min(LONGEST_BACKOFF);
        delay - self.jitter.up_to(delay / 5)
    }
}
