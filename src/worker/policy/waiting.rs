//! The jobs that wait for their start, in the order in which they will get it.

use std::collections::VecDeque;
use std::time::Instant;

use super::pace::{LONGEST_WAIT, LOOK_AHEAD};
use super::terms::JobKey;

struct Entry {
    job: JobKey,
    rank: u8,
    /// No later than that of any entry behind it.
    since: Instant,
}

#[derive(Default)]
pub(super) struct Waiting(VecDeque<Entry>);

impl Waiting {
    pub fn push(&mut self, job: JobKey, rank: u8, since: Instant) {
        self.0.push_back(Entry { job, rank, since });
    }

    /// Puts it ahead of lower ranks, but behind any job that is close to being overdue.
    pub fn push_by_rank(&mut self, job: JobKey, rank: u8, now: Instant) {
        let stays_ahead = |other: &Entry| other.rank >= rank || other.since + LOOK_AHEAD <= now;
        let place = self.0.iter().rposition(stays_ahead).map_or(0, |at| at + 1);
        let since = self.0.get(place).map_or(now, |overtaken| overtaken.since);
        self.0.insert(place, Entry { job, rank, since });
    }

    pub fn first(&self) -> Option<JobKey> {
        self.0.front().map(|entry| entry.job)
    }

    pub fn pop(&mut self) -> Option<JobKey> {
        self.0.pop_front().map(|entry| entry.job)
    }

    pub fn remove_if(&mut self, mut is_removed: impl FnMut(JobKey) -> bool) {
        self.0.retain(|entry| !is_removed(entry.job));
    }

    /// When the first will have waited too long.
    pub fn overdue_at(&self) -> Option<Instant> {
        self.0.front().map(|entry| entry.since + LONGEST_WAIT)
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }
}
