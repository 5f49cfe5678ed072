//! Which schedule comes next.
//!
//! Every single mishap comes first, and the deeper levels share the remaining runs. In a large
//! scenario most schedules differ only in which job they hit, or hit two jobs that never meet. So a
//! level starts with one schedule of each kind, where a kind is the sites and their mishaps.
//!
//! Races come before all other pairs. They are the commonest bug that takes two mishaps, and both
//! are stalls: one to open the window, and one to keep the other side in it.

use std::collections::HashMap;
use std::sync::Arc;

use super::sample::{Sample, take_evenly};
use crate::explore::mishap::Mishap;
use crate::explore::schedule::{Planned, Point};
use crate::explore::site::SiteId;

/// However high `max_mishaps` is, a level gets at least one such part of the runs that are left.
const MOST_SHARES: usize = 4;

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

/// In the order in which they are tried.
#[derive(Clone, Copy)]
enum Rank {
    /// The first of its kind with two stalls at the same time.
    CloseRace,
    /// Two stalls that would have one of the next three ranks.
    Race,
    /// The first of its kind that hits one job, and hits it twice at one site.
    SameSite,
    /// The first of its kind that hits one job.
    SameJob,
    /// The first of its kind.
    NewKind,
    Other,
}

const RANKS: usize = Rank::Other as usize + 1;

/// The mishaps that have been offered at one site after one kind of schedule, as bits.
#[derive(Clone, Copy, Default)]
struct Seen {
    on_same_job: u32,
    at_all: u32,
    has_had_a_close_race: bool,
}

impl Seen {
    fn rank(&mut self, candidate: &Candidate, earlier: &[Planned]) -> Rank {
        let novelty = self.novelty(candidate, earlier.last());
        let is_race =
            matches!(earlier, [first] if [first.mishap, candidate.mishap] == [Mishap::Stall; 2]);
        match novelty {
            _ if !is_race => novelty,
            _ if candidate.is_during_last_mishap && !self.has_had_a_close_race => {
                self.has_had_a_close_race = true;
                Rank::CloseRace
            }
            Rank::Other => Rank::Other,
            _ => Rank::Race,
        }
    }

    fn novelty(&mut self, candidate: &Candidate, previous: Option<&Planned>) -> Rank {
        let (bit, before) = (1 << candidate.mishap as u32, *self);
        self.at_all |= bit;
        if candidate.is_on_same_job && before.on_same_job & bit == 0 {
            self.on_same_job |= bit;
            return match previous.is_some_and(|it| it.point.site == candidate.point.site) {
                true => Rank::SameSite,
                false => Rank::SameJob,
            };
        }
        match before.at_all & bit {
            0 => Rank::NewKind,
            _ => Rank::Other,
        }
    }
}

/// The schedules with one number of mishaps.
struct Level {
    /// By the kind of the earlier mishaps, and then by site.
    seen: HashMap<Vec<(SiteId, Mishap)>, Vec<Seen>>,
    offered: [Sample<Branch>; RANKS],
    untried: [Vec<Branch>; RANKS],
    has_lost_some: bool,
}

impl Level {
    fn new(most: usize) -> Self {
        Self {
            seen: HashMap::new(),
            offered: std::array::from_fn(|_| Sample::new(most)),
            untried: Default::default(),
            has_lost_some: false,
        }
    }

    /// Up to `share` schedules, best first. No more than `runs_left` can ever be wanted.
    fn take(&mut self, share: usize, runs_left: usize) -> Vec<Branch> {
        use Rank::*;
        for (offered, untried) in self.offered.iter_mut().zip(&mut self.untried) {
            self.has_lost_some |= !offered.is_whole();
            untried.extend(std::mem::replace(offered, Sample::new(runs_left)).into_items());
        }
        let mut batch = Vec::new();
        let mut fill_up_to = |size: usize, ranks: &[Rank]| {
            for &rank in ranks {
                batch.extend(take_evenly(
                    &mut self.untried[rank as usize],
                    size - batch.len(),
                ));
            }
        };
        fill_up_to(share.min(runs_left.div_ceil(2)), &[CloseRace, Race]);
        fill_up_to(share, &[SameSite, SameJob, NewKind, CloseRace, Race, Other]);
        batch
    }
}

pub(super) struct Order {
    runs_left: usize,
    max_mishaps: usize,
    /// The first has the single mishaps.
    levels: Vec<Level>,
    next_level: usize,
    batch: std::vec::IntoIter<Branch>,
}

impl Order {
    pub fn new(runs: usize, max_mishaps: usize) -> Self {
        Self {
            runs_left: runs,
            max_mishaps,
            levels: Vec::new(),
            next_level: 0,
            batch: Vec::new().into_iter(),
        }
    }

    pub fn offer(&mut self, earlier: &Arc<[Planned]>, candidates: &[Candidate]) {
        if self.levels.len() == earlier.len() {
            self.levels.push(Level::new(self.runs_left));
        }
        let level = &mut self.levels[earlier.len()];
        let kind = earlier.iter().map(|it| (it.point.site, it.mishap));
        let seen = level.seen.entry(kind.collect()).or_default();
        for &last in candidates {
            let rank = last.point.site.slot(seen).rank(&last, earlier);
            level.offered[rank as usize].offer(|| Branch {
                earlier: Arc::clone(earlier),
                last,
            });
        }
    }

    /// `None` once there are no more, or the runs are used up. What a deeper level leaves of its share
    /// goes to the others, in a further round.
    pub fn next(&mut self) -> Option<Branch> {
        for _ in 0..self.levels.len() {
            if self.batch.len() > 0 {
                break;
            }
            let index = self.next_level % self.levels.len();
            let share = match index {
                0 => self.runs_left,
                _ => (self.runs_left).div_ceil(MOST_SHARES.min(self.max_mishaps - index)),
            };
            let batch = self.levels[index].take(share, self.runs_left);
            self.runs_left -= batch.len();
            (self.batch, self.next_level) = (batch.into_iter(), index + 1);
        }
        self.batch.next()
    }

    /// Gives up to `wanted` of the runs that are left to single mishaps that were not offered.
    pub fn set_aside(&mut self, wanted: usize) -> usize {
        let granted = wanted.min(self.runs_left);
        self.runs_left -= granted;
        self.levels[0].has_lost_some |= granted < wanted;
        granted
    }

    /// Asked at the end: whether every schedule that was offered has been given out.
    pub fn is_exhaustive(&self) -> bool {
        (self.levels.iter()).all(|it| !it.has_lost_some && it.untried.iter().all(Vec::is_empty))
    }
}
