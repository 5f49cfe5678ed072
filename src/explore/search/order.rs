//! Which schedule comes next.

use std::sync::Arc;

use super::sample::Sample;
use crate::explore::mishap::Mishap;
use crate::explore::schedule::{Planned, Point};

/// A mishap that could follow those of a run that has passed.
#[derive(Clone, Copy)]
pub(super) struct Candidate {
    pub point: Point,
    pub mishap: Mishap,
    pub is_on_same_job: bool,
    pub is_during_last_mishap: bool,
}

/// A schedule that is still to be tried. It shares all but its last mishap with its siblings.
pub(super) struct Branch {
    pub earlier: Arc<[Planned]>,
    pub last: Candidate,
}

pub(super) trait Order: Send {
    fn offer(&mut self, earlier: &Arc<[Planned]>, candidates: &[Candidate]);

    /// `None` once there are no more, or the runs are used up.
    fn next(&mut self) -> Option<Branch>;

    /// Asked at the end: whether every schedule that was offered has been given out.
    fn is_exhaustive(&self) -> bool;
}

/// All schedules with one mishap, then all with two, and so on. The level at which the runs give out
/// is sampled evenly.
pub(super) struct ByLevel {
    /// Once `level` is done.
    runs_left: usize,
    level: std::vec::IntoIter<Branch>,
    next_level: Sample<Branch>,
    is_exhaustive: bool,
}

impl ByLevel {
    pub fn new(runs: usize) -> Self {
        Self {
            runs_left: runs,
            level: Vec::new().into_iter(),
            next_level: Sample::new(runs),
            is_exhaustive: true,
        }
    }
}

impl Order for ByLevel {
    fn offer(&mut self, earlier: &Arc<[Planned]>, candidates: &[Candidate]) {
        for &last in candidates {
            self.next_level.offer(|| Branch {
                earlier: Arc::clone(earlier),
                last,
            });
        }
    }

    fn next(&mut self) -> Option<Branch> {
        if self.level.len() == 0 {
            self.is_exhaustive &= self.next_level.is_whole();
            let level = std::mem::replace(&mut self.next_level, Sample::new(0)).into_items();
            self.runs_left -= level.len();
            self.next_level = Sample::new(self.runs_left);
            self.level = level.into_iter();
        }
        self.level.next()
    }

    fn is_exhaustive(&self) -> bool {
        self.is_exhaustive
    }
}
