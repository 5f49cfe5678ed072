//! A rate limit: starts are evenly spaced, and no window holds too many.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use super::terms::Rate;
use crate::queue::MAX_BROKER_DELAY;

/// Timers are late by up to this much. With a shorter interval, late starts are made up for, or the
/// rate would never be reached.
const TIMER_SLACK: Duration = Duration::from_millis(10);
/// A window with more starts is split into equal parts, so that fewer have to be remembered.
const MOST_STARTS_REMEMBERED: u32 = 65_536;

pub(super) struct RateLimit {
    interval: Duration,
    window: Rate,
    /// When the next start would come if no timer were ever late.
    due: Option<Instant>,
    /// The starts within the window. Only an interval below `TIMER_SLACK` needs them.
    starts: VecDeque<Instant>,
}

impl RateLimit {
    pub fn new(Rate { jobs, per }: Rate) -> Self {
        let parts = jobs.div_ceil(MOST_STARTS_REMEMBERED);
        Self {
            interval: share_of(per, jobs).min(MAX_BROKER_DELAY),
            window: Rate {
                jobs: jobs / parts,
                per: share_of(per, parts),
            },
            due: None,
            starts: VecDeque::new(),
        }
    }

    pub fn interval(&self) -> Duration {
        self.interval
    }

    pub fn next_start(&self) -> Option<Instant> {
        let is_full = self.starts.len() == self.window.jobs as usize;
        let oldest = self.starts.front().filter(|_| is_full);
        self.due.max(oldest.map(|&start| start + self.window.per))
    }

    pub fn start(&mut self, now: Instant) {
        if self.interval >= TIMER_SLACK {
            self.due = Some(now + self.interval);
            return;
        }
        let due = self.due.filter(|&due| now < due + TIMER_SLACK);
        self.due = Some(due.unwrap_or(now) + self.interval);
        while (self.starts.front()).is_some_and(|&start| start + self.window.per <= now) {
            self.starts.pop_front();
        }
        self.starts.push_back(now);
    }
}

/// Rounded up, or one share too many would fit into `whole`.
fn share_of(whole: Duration, shares: u32) -> Duration {
    (whole - Duration::from_nanos(1)) / shares + Duration::from_nanos(1)
}
