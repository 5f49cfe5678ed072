//! How long a worker waits after a call to the broker has failed.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use super::jitter::Jitter;
use super::terms::JobKey;

const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);
/// A failure this long after the last pause gets the first pause again.
const RESET_AFTER: Duration = Duration::from_secs(60);

#[derive(Clone, Copy)]
pub(super) struct Pause {
    pub until: Instant,
    /// Without its jitter.
    length: Duration,
}

impl Pause {
    /// Failures during a pause have one cause, so they do not add to it.
    pub fn after(latest: Option<Self>, jitter: &mut Jitter, now: Instant) -> Self {
        let length = match latest {
            Some(latest) if now < latest.until => return latest,
            Some(latest) if now < latest.until + RESET_AFTER => 2 * latest.length,
            _ => FIRST_PAUSE,
        };
        let length = length.min(LONGEST_PAUSE);
        let until = now + jitter.shorten(length);
        Self { until, length }
    }

    pub fn ends_after(self, now: Instant) -> Option<Instant> {
        Some(self.until).filter(|&until| now < until)
    }
}

struct Entry {
    job: JobKey,
    until: Instant,
}

/// The jobs that have come back during their pause, by its end and then by arrival.
#[derive(Default)]
pub(super) struct Paused(VecDeque<Entry>);

impl Paused {
    pub fn push(&mut self, job: JobKey, until: Instant) {
        let place = self.0.partition_point(|other| other.until <= until);
        self.0.insert(place, Entry { job, until });
    }

    pub fn next_deadline(&self) -> Option<Instant> {
        self.0.front().map(|entry| entry.until)
    }

    pub fn pop_due(&mut self, now: Instant) -> Option<JobKey> {
        self.next_deadline().filter(|&due| due <= now)?;
        self.pop()
    }

    pub fn pop(&mut self) -> Option<JobKey> {
        self.0.pop_front().map(|entry| entry.job)
    }

    pub fn remove_if(&mut self, mut is_removed: impl FnMut(JobKey) -> bool) {
        self.0.retain(|entry| !is_removed(entry.job));
    }
}
