//! Counts how often a job has come back unsettled, to end one that kills its process.
//!
//! Classic queues count no deliveries, so a redelivered job is sent round with its count in a header.
//! Most interruptions are no job's fault. Growing delays let a healthy job outlast the trouble.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use super::jitter::Jitter;
use super::terms::{Limits, Reason, Verdict};

/// With the default limit of 12, the delays add up to over 10 hours, even with the least jitter.
const FIRST_DELAYED_COUNT: u32 = 3;
const FIRST_DELAY: Duration = Duration::from_secs(10);
const DELAY_FACTOR: u32 = 3;
const LONGEST_DELAY: Duration = Duration::from_secs(6 * 3_600);
/// The hook of a job that is past its limit can kill the process too. One death may be chance.
const TRIES_FOR_HOOK: u32 = 2;
/// A broker that refuses publishes needs its queues emptied more than it needs them counted.
const PAUSE_AFTER_FAILED_COUNT: Duration = Duration::from_secs(60);
/// After a crash of the broker, a classic queue marks its whole backlog as redelivered. So in this
/// time, no more jobs get their first count than the death of one worker would explain.
const FIRST_COUNTS_WINDOW: Duration = Duration::from_secs(1);

pub(super) struct Interruptions {
    limit: u32,
    has_hook: bool,
    /// 0 is no limit.
    prefetch: usize,
    /// When each job in the window got its first count.
    first_counts: VecDeque<Instant>,
    paused_until: Option<Instant>,
    jitter: Jitter,
}

impl Interruptions {
    pub fn new(prefetch: u16, limits: &Limits, seed: u64) -> Self {
        Self {
            limit: limits.max_interruptions,
            has_hook: limits.has_hook,
            prefetch: prefetch.into(),
            first_counts: VecDeque::new(),
            paused_until: None,
            jitter: Jitter::new(seed),
        }
    }

    /// For a job with `count` in its header. `None` means that it runs.
    pub fn judge(&mut self, count: u32, was_interrupted: bool, now: Instant) -> Option<Verdict> {
        let is_raised =
            was_interrupted && self.limit < u32::MAX && (count > 0 || self.allow_first_count(now));
        let times = count.saturating_add(is_raised.into());
        let is_to_be_stored = is_raised && self.paused_until.is_none_or(|until| until <= now);
        if times <= self.limit {
            return is_to_be_stored.then(|| Verdict::Count {
                times,
                delay: self.jitter.spread(delay_after(times)),
            });
        }
        Some(match self.has_hook {
            true if is_raised && times - self.limit > TRIES_FOR_HOOK => {
                Verdict::DeadLetter(Reason::HookSkipped { times })
            }
            // The count is stored before the hook runs, in case that kills the process.
            true if is_to_be_stored => Verdict::Count {
                times,
                delay: Duration::ZERO,
            },
            _ => Verdict::DeadLetter(Reason::Interrupted { times }),
        })
    }

    fn allow_first_count(&mut self, now: Instant) -> bool {
        if self.prefetch == 0 {
            return true;
        }
        if self.first_counts.len() == self.prefetch {
            if now < self.first_counts[0] + FIRST_COUNTS_WINDOW {
                return false;
            }
            self.first_counts.pop_front();
        }
        self.first_counts.push_back(now);
        true
    }

    pub fn note_failed_count(&mut self, now: Instant) {
        self.paused_until = Some(now + PAUSE_AFTER_FAILED_COUNT);
    }
}

fn delay_after(times: u32) -> Duration {
    times
        .checked_sub(FIRST_DELAYED_COUNT)
        .map_or(Duration::ZERO, |steps| {
            (FIRST_DELAY * DELAY_FACTOR.saturating_pow(steps)).min(LONGEST_DELAY)
        })
}
