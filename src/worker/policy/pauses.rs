//! How long a worker leaves the broker alone after a call has failed.

use std::time::{Duration, Instant};

use super::jitter::Jitter;

const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);
/// A failure this long after the last is a new spell of trouble, and gets the first pause again.
const CALM: Duration = Duration::from_secs(60);

pub(super) struct Pauses {
    jitter: Jitter,
    until: Option<Instant>,
    /// The latest, without its jitter. `None` once a call has worked again.
    length: Option<Duration>,
}

impl Pauses {
    pub fn new(seed: u64) -> Self {
        Self {
            jitter: Jitter::new(seed),
            until: None,
            length: None,
        }
    }

    /// The end of the pause that is in force.
    pub fn until(&self, now: Instant) -> Option<Instant> {
        self.until.filter(|&until| now < until)
    }

    /// Gives the time that is left. Failures during a pause are of one event, and do not add to it.
    pub fn note_failure(&mut self, now: Instant) -> Duration {
        if let Some(until) = self.until(now) {
            return until - now;
        }
        let is_same_spell = self.until.is_some_and(|ended| now < ended + CALM);
        let earlier = self.length.filter(|_| is_same_spell);
        let length = earlier.map_or(FIRST_PAUSE, |length| (2 * length).min(LONGEST_PAUSE));
        let pause = self.jitter.shorten(length);
        (self.length, self.until) = (Some(length), Some(now + pause));
        pause
    }

    pub fn note_success(&mut self) {
        self.length = None;
    }
}
