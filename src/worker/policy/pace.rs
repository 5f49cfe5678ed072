//! When the next handler may start: the prefetch, the rate limit, and throttling.

use std::time::{Duration, Instant};

use crate::queue::MAX_BROKER_DELAY;

/// A rate-limited worker fetches only what it can start within this time.
const LOOK_AHEAD: Duration = Duration::from_secs(30);
/// Timers are late by up to this much. At shorter intervals that would lower the rate, so there
/// the starts that are overdue are made up for.
const TIMER_SLACK: Duration = Duration::from_millis(10);

/// Says that a handler is running, and how many throttlings came before it started.
#[derive(Clone, Copy)]
pub(super) struct Started(u64);

/// The widening that follows a throttling. Handlers from before it take no part.
struct Ramp {
    allowed: usize,
    running: usize,
}

pub(super) struct Pace {
    /// `usize::MAX` for a prefetch of 0.
    most_running: usize,
    running: usize,
    interval: Option<Duration>,
    not_before: Option<Instant>,
    throttlings: u64,
    ramp: Option<Ramp>,
}

impl Pace {
    pub fn new(prefetch: u16, interval: Option<Duration>) -> Self {
        Self {
            most_running: capacity(prefetch),
            running: 0,
            interval: interval.map(|interval| interval.min(MAX_BROKER_DELAY)),
            not_before: None,
            throttlings: 0,
            ramp: None,
        }
    }

    pub fn running(&self) -> usize {
        self.running
    }

    /// The time that the next start must wait for.
    pub fn not_before(&self, now: Instant) -> Option<Instant> {
        self.not_before.filter(|&instant| now < instant)
    }

    pub fn may_start(&self, now: Instant) -> bool {
        self.running < self.most_running
            && self.not_before(now).is_none()
            && (self.ramp.as_ref()).is_none_or(|ramp| ramp.running < ramp.allowed)
    }

    /// Whether a job that was fetched now would only lie about.
    pub fn is_next_start_far_off(&self, now: Instant) -> bool {
        (self.not_before(now)).is_some_and(|instant| instant - now > LOOK_AHEAD)
    }

    /// Whether that is so after every start.
    pub fn is_slow(&self) -> bool {
        self.interval > Some(LOOK_AHEAD)
    }

    /// The prefetch to subscribe with, if the rate limit calls for less than the queue's own.
    pub fn smaller_prefetch(&self) -> Option<u16> {
        let starts = LOOK_AHEAD.as_nanos() / self.interval?.as_nanos();
        let starts = u16::try_from(starts).unwrap_or(u16::MAX).max(1);
        (usize::from(starts) < self.most_running).then_some(starts)
    }

    pub fn start(&mut self, now: Instant) -> Started {
        self.running += 1;
        if let Some(ramp) = &mut self.ramp {
            ramp.running += 1;
        }
        if let Some(interval) = self.interval {
            let is_made_up_for = |&due: &Instant| interval < TIMER_SLACK && now < due + TIMER_SLACK;
            let due = self.not_before.filter(is_made_up_for).unwrap_or(now);
            self.not_before = Some(due + interval);
        }
        Started(self.throttlings)
    }

    pub fn end(&mut self, started: Started) {
        self.running -= 1;
        if let Some(ramp) = self.ramp_of(started) {
            ramp.running -= 1;
        }
    }

    pub fn widen(&mut self, succeeded: Started) {
        if let Some(ramp) = self.ramp_of(succeeded) {
            ramp.allowed = ramp.allowed.saturating_add(1);
        }
    }

    pub fn throttle(&mut self, delay: Duration, now: Instant) {
        self.not_before = self.not_before.max(Some(now + delay.min(MAX_BROKER_DELAY)));
        self.throttlings += 1;
        self.ramp = Some(Ramp {
            allowed: 1,
            running: 0,
        });
    }

    fn ramp_of(&mut self, started: Started) -> Option<&mut Ramp> {
        (self.ramp.as_mut()).filter(|_| started.0 == self.throttlings)
    }
}

/// How many jobs a prefetch lets in.
pub(super) fn capacity(prefetch: u16) -> usize {
    match prefetch {
        0 => usize::MAX,
        limit => limit.into(),
    }
}
