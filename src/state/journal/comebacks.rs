//! How often each job has been retried, deferred or put back while waits were in progress.
//!
//! The count passes from a message to its successor. The envelope's id cannot serve: callers may
//! reuse one, or change it on a retry.

use std::collections::{BTreeMap, VecDeque};

use crate::state::event::Event;
use crate::state::ids::{Mark, MessageId};

/// A wait gives up on a job that has come back this often: no backoff has so many steps.
const RUNAWAY_COMEBACKS: usize = 10_000;
/// Each panic prints a message, so far fewer of these are enough to bury the report.
const RUNAWAY_PANICS: usize = 100;

/// One job's comebacks during one wait.
#[derive(Clone)]
pub(crate) struct Comebacks {
    pub count: usize,
    /// Those of them that a panic caused.
    pub panics: usize,
    /// How it came back last.
    pub latest: Event,
}

impl Comebacks {
    pub fn is_runaway(&self) -> bool {
        self.count >= RUNAWAY_COMEBACKS || self.panics >= RUNAWAY_PANICS
    }

    pub fn mostly_panics(&self) -> bool {
        self.panics >= RUNAWAY_PANICS || 2 * self.panics > self.count
    }
}

/// The counts before a job's first comeback in a stretch of the run.
#[derive(Clone, Copy)]
struct Checkpoint {
    mark: Mark,
    count: usize,
    panics: usize,
}

/// One count serves every wait: each subtracts the checkpoint from when it began.
#[derive(Clone)]
pub(super) struct Tally {
    total: Comebacks,
    checkpoints: VecDeque<Checkpoint>,
}

impl Tally {
    pub fn may_be_runaway(&self) -> bool {
        self.total.is_runaway()
    }

    pub fn queue(&self) -> &str {
        &self.total.latest.envelope.queue
    }

    pub fn since(&self, mark: Mark) -> Option<Comebacks> {
        let first = self.checkpoints.partition_point(|point| point.mark < mark);
        let before = self.checkpoints.get(first)?;
        Some(Comebacks {
            count: self.total.count - before.count,
            panics: self.total.panics - before.panics,
            latest: self.total.latest.clone(),
        })
    }
}

/// What made a job come back.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::state) enum Blame {
    Panic,
    Other,
}

#[derive(Default)]
pub(super) struct Tallies(BTreeMap<MessageId, Tally>);

impl Tallies {
    pub fn count(&mut self, message: MessageId, latest: Event, blame: Blame, mark: Mark) -> &Tally {
        let (mut checkpoints, count, panics) = match self.0.remove(&message) {
            Some(Tally { total, checkpoints }) => (checkpoints, total.count, total.panics),
            None => Default::default(),
        };
        if checkpoints.back().is_none_or(|last| last.mark < mark) {
            // A wait from before this many checkpoints has given up, if the job concerns it.
            if checkpoints.len() > RUNAWAY_COMEBACKS {
                checkpoints.pop_front();
            }
            checkpoints.push_back(Checkpoint {
                mark,
                count,
                panics,
            });
        }
        let total = Comebacks {
            count: count + 1,
            panics: panics + usize::from(blame == Blame::Panic),
            latest,
        };
        self.0
            .entry(message)
            .or_insert(Tally { total, checkpoints })
    }

    pub fn pass_on(&mut self, message: MessageId, successor: MessageId) {
        if let Some(tally) = self.0.remove(&message) {
            self.0.insert(successor, tally);
        }
    }

    #[inline]
    pub fn forget(&mut self, message: MessageId) {
        if !self.0.is_empty() {
            self.0.remove(&message);
        }
    }

    pub fn clear(&mut self) {
        self.0.clear();
    }

    pub fn iter(&self) -> impl Iterator<Item = &Tally> {
        self.0.values()
    }
}
