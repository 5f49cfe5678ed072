//! How often each job has been retried, deferred or put back while waits were in progress.
//!
//! The count passes from a message to its successor. The envelope's id cannot serve: callers may
//! reuse one, or change it on a retry.

use std::collections::{BTreeMap, VecDeque};

use super::event::Event;
use super::ids::{Mark, MessageId, QueueId};

/// A wait gives up on a job that has come back this often: no backoff has so many steps.
const RUNAWAY_COMEBACKS: usize = 10_000;
/// Each panic prints a message, so far fewer of these are enough to bury the report.
const RUNAWAY_PANICS: usize = 100;
/// A retry is progress up to this attempt. Beyond it, the job is likely to go on for ever.
const LAST_HOPEFUL_ATTEMPT: u32 = 100;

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
pub(super) struct Tally {
    total: Comebacks,
    checkpoints: VecDeque<Checkpoint>,
    origin: Origin,
}

/// When a job was accepted, and the highest attempt that it has reached.
#[derive(Clone, Copy)]
pub(super) struct Origin {
    pub accepted: Mark,
    pub attempt: u32,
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
pub(super) enum Blame {
    Panic,
    Other,
}

/// The jobs of one queue that were accepted in one stretch of the run. Sorts by age.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Cohort {
    accepted: Mark,
    queue: QueueId,
}

#[derive(Default)]
pub(super) struct Tallies {
    jobs: BTreeMap<MessageId, Tally>,
    new_attempts: BTreeMap<Cohort, usize>,
}

impl Tallies {
    /// `origin` is the message's own, and serves if this is its job's first comeback.
    pub fn count(
        &mut self,
        message: MessageId,
        origin: Origin,
        latest: Event,
        blame: Blame,
        mark: Mark,
    ) -> &Tally {
        let tally = self.jobs.entry(message).or_insert_with(|| Tally {
            total: Comebacks {
                count: 0,
                panics: 0,
                latest: latest.clone(),
            },
            checkpoints: VecDeque::new(),
            origin,
        });
        let (total, checkpoints) = (&mut tally.total, &mut tally.checkpoints);
        if checkpoints.back().is_none_or(|last| last.mark < mark) {
            // A wait from before this many checkpoints has given up, if the job concerns it.
            if checkpoints.len() > RUNAWAY_COMEBACKS {
                checkpoints.pop_front();
            }
            let (count, panics) = (total.count, total.panics);
            checkpoints.push_back(Checkpoint {
                mark,
                count,
                panics,
            });
        }
        total.count += 1;
        total.panics += usize::from(blame == Blame::Panic);
        total.latest = latest;
        tally
    }

    /// The job goes on as `successor`, which is at `attempt`.
    pub fn pass_on(
        &mut self,
        message: MessageId,
        queue: QueueId,
        successor: MessageId,
        attempt: u32,
    ) {
        let Some(mut tally) = self.jobs.remove(&message) else {
            return;
        };
        if tally.origin.attempt < attempt && attempt <= LAST_HOPEFUL_ATTEMPT {
            tally.origin.attempt = attempt;
            let accepted = tally.origin.accepted;
            *(self.new_attempts.entry(Cohort { accepted, queue })).or_default() += 1;
        }
        self.jobs.insert(successor, tally);
    }

    /// How many new attempts the jobs that are older than `mark` have reached.
    pub fn new_attempts(&self, mark: Mark, includes: impl Fn(QueueId) -> bool) -> usize {
        let older = (self.new_attempts.iter()).take_while(|(cohort, _)| cohort.accepted < mark);
        let included = older.filter(|(cohort, _)| includes(cohort.queue));
        included.map(|(_, attempts)| attempts).sum()
    }

    pub fn forget(&mut self, message: MessageId) {
        self.jobs.remove(&message);
    }

    pub fn iter(&self) -> impl Iterator<Item = &Tally> {
        self.jobs.values()
    }
}
