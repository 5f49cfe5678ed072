//! When the next handler may start, and how many jobs are worth fetching: the prefetch, the rate
//! limit, and throttling.

use std::time::{Duration, Instant};

use super::rate::RateLimit;
use super::terms::Rate;
use crate::queue::MAX_BROKER_DELAY;

/// Brokers time a consumer out by its oldest job, started or not. One that waits this long goes back.
pub(super) const LONGEST_WAIT: Duration = Duration::from_secs(60);
/// A worker fetches only what it expects to start within this time.
pub(super) const LOOK_AHEAD: Duration = Duration::from_secs(30);
/// A throttling that is too short for a timer would spin, so it lasts this long instead.
const PAUSE_FOR_NO_TIME: Duration = Duration::from_millis(100);
const TIMER_RESOLUTION: Duration = Duration::from_millis(1);
/// After a throttling, one more job may run at once whenever none has started for this long.
const WIDENING_STEP: Duration = Duration::from_secs(10);
/// A closed subscription keeps its channel while its jobs run, so their number is bounded.
const MOST_SUBSCRIPTIONS: usize = 64;

/// Says that a handler is running.
#[derive(Clone, Copy)]
pub(super) struct Started {
    at: Instant,
    throttlings_before: u64,
}

/// Raises the concurrency from 1 after a throttling. It ignores handlers that started before that.
struct Ramp {
    allowed: usize,
    running: usize,
    /// The end of the throttling, or the latest start since.
    moved: Instant,
}

impl Ramp {
    fn next_start(&self) -> Instant {
        match self.running < self.allowed {
            true => self.moved,
            false => self.moved + WIDENING_STEP,
        }
    }
}

pub(super) struct Pace {
    /// `usize::MAX` for a prefetch of 0.
    slots: usize,
    /// By handlers and hooks.
    taken: usize,
    rate: Option<RateLimit>,
    throttlings: u64,
    ramp: Option<Ramp>,
    /// Whether the handlers that are running can be counted on to make room soon.
    are_runs_short: bool,
}

impl Pace {
    pub fn new(prefetch: u16, rate: Option<Rate>) -> Self {
        Self {
            slots: capacity(prefetch),
            taken: 0,
            rate: rate.map(RateLimit::new),
            throttlings: 0,
            ramp: None,
            are_runs_short: false,
        }
    }

    pub fn is_idle(&self) -> bool {
        self.taken == 0
    }

    fn is_whole_prefetch(&self, jobs: usize) -> bool {
        jobs == self.slots
    }

    /// The time that the next start must wait for.
    pub fn not_before(&self, now: Instant) -> Option<Instant> {
        let by_rate = self.rate.as_ref().and_then(RateLimit::next_start);
        let by_ramp = self.ramp.as_ref().map(Ramp::next_start);
        by_rate.max(by_ramp).filter(|&instant| now < instant)
    }

    pub fn may_start(&self, now: Instant) -> bool {
        self.taken < self.slots && self.not_before(now).is_none()
    }

    /// Whether jobs that have arrived together may start far apart.
    pub fn holds_jobs_back(&self, now: Instant) -> bool {
        self.rate.is_some() || !self.may_start(now)
    }

    /// Whether a job that was fetched now would wait too long for its start.
    pub fn is_next_start_far_off(&self, now: Instant) -> bool {
        (self.not_before(now)).is_some_and(|instant| instant - now > LOOK_AHEAD)
    }

    /// Whether the rate limit alone puts each next start far off.
    pub fn is_slow(&self) -> bool {
        (self.rate.as_ref()).is_some_and(|rate| rate.interval() > LOOK_AHEAD)
    }

    /// How many jobs to subscribe for when every slot is free, or soon will be.
    pub fn usual_fetch(&self) -> usize {
        let Some(rate) = &self.rate else {
            return self.slots;
        };
        let starts = LOOK_AHEAD.as_nanos() / rate.interval().as_nanos();
        let starts = u16::try_from(starts).unwrap_or(u16::MAX).max(1);
        self.slots.min(starts.into())
    }

    /// How many to subscribe for beside the jobs in hand, of which `waiting` have yet to start.
    pub fn further_fetch(&self, waiting: usize) -> usize {
        // Under a low rate limit few runs have ended, so one short run says little of the others.
        let is_room_near = self.are_runs_short && self.is_whole_prefetch(self.usual_fetch());
        match self.slots.saturating_sub(self.taken + waiting) {
            _ if is_room_near || self.slots == usize::MAX => self.usual_fetch(),
            free if free < self.slots / MOST_SUBSCRIPTIONS => 0,
            free => free.min(self.usual_fetch()),
        }
    }

    /// Whether a full subscription of that capacity is holding the worker back.
    pub fn wants_more(&self, capacity: usize, waiting: usize, now: Instant) -> bool {
        if self.is_whole_prefetch(capacity) {
            return false;
        }
        let further = self.further_fetch(waiting);
        further > capacity || (further > 0 && waiting == 0 && self.may_start(now))
    }

    pub fn note_overdue_job(&mut self) {
        self.are_runs_short = false;
    }

    pub fn start(&mut self, now: Instant) -> Started {
        self.take_slot();
        if let Some(rate) = &mut self.rate {
            rate.start(now);
        }
        if let Some(ramp) = &mut self.ramp {
            ramp.running += 1;
            ramp.allowed = ramp.allowed.max(ramp.running);
            ramp.moved = now;
        }
        Started {
            at: now,
            throttlings_before: self.throttlings,
        }
    }

    pub fn end(&mut self, started: Started, now: Instant) {
        self.free_slot();
        self.are_runs_short = now <= started.at + LONGEST_WAIT;
        if let Some(ramp) = self.ramp_of(started) {
            ramp.running -= 1;
        }
    }

    pub fn take_slot(&mut self) {
        self.taken += 1;
    }

    pub fn free_slot(&mut self) {
        self.taken -= 1;
    }

    pub fn widen(&mut self, succeeded: Started) {
        if let Some(ramp) = self.ramp_of(succeeded) {
            ramp.allowed = ramp.allowed.saturating_add(1);
        }
    }

    pub fn throttle(&mut self, delay: Duration, now: Instant) {
        let ends = match delay < TIMER_RESOLUTION {
            true => now + PAUSE_FOR_NO_TIME,
            false => now + delay.min(MAX_BROKER_DELAY),
        };
        self.throttlings += 1;
        self.ramp = Some(Ramp {
            allowed: 1,
            running: 0,
            moved: self.ramp.as_ref().map_or(ends, |ramp| ramp.moved.max(ends)),
        });
    }

    fn ramp_of(&mut self, started: Started) -> Option<&mut Ramp> {
        (self.ramp.as_mut()).filter(|_| started.throttlings_before == self.throttlings)
    }
}

/// How many jobs a prefetch lets in.
fn capacity(prefetch: u16) -> usize {
    match prefetch {
        0 => usize::MAX,
        limit => limit.into(),
    }
}
