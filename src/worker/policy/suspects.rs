//! The jobs on their last chances. One of them runs at a time in the whole process: its trial.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::{Duration, Instant};

use super::terms::{JobKey, Reason};
use crate::Uuid;
use crate::cooperation::turns::Seat;

/// Suspects come in crowds, so another is expected for this long after each.
const NEXT_SUSPECT: Duration = Duration::from_secs(1);
/// A hook that has run this long is taken to hang rather than to kill, and its trial is over.
const LONGEST_HOOK_TRIAL: Duration = Duration::from_secs(60);
/// A suspect is at risk each time that it comes back, and most deaths come sooner than this.
const SHORTEST_POSTPONEMENT: Duration = Duration::from_secs(5);
const LONGEST_POSTPONEMENT: Duration = Duration::from_secs(60);

pub(super) struct Suspect {
    pub job: JobKey,
    pub since: Instant,
    /// If it has one, only its hook is left to run.
    pub reason: Option<Reason>,
}

struct Trial {
    job: JobKey,
    /// `None` while its handler runs.
    ends: Option<Instant>,
}

/// A spell in which suspects are left with the broker, since it is not their turn.
struct Postponing {
    since: Instant,
    until: Instant,
}

pub(super) struct Suspects<'a> {
    seat: Seat<'a>,
    waiting: VecDeque<Suspect>,
    /// Those that it has seen since it joined the line, and that have not had their trial.
    untried: BTreeSet<Uuid>,
    trial: Option<Trial>,
    expected_until: Option<Instant>,
    postponing: Option<Postponing>,
    /// When each was last postponed.
    postponed: BTreeMap<Uuid, Instant>,
    resting_until: Option<Instant>,
}

impl<'a> Suspects<'a> {
    pub fn new(seat: Seat<'a>) -> Self {
        Self {
            seat,
            waiting: VecDeque::new(),
            untried: BTreeSet::new(),
            trial: None,
            expected_until: None,
            postponing: None,
            postponed: BTreeMap::new(),
            resting_until: None,
        }
    }

    /// Whether this worker may take in that suspect now.
    pub fn claim_turn(&mut self, id: Uuid, now: Instant) -> bool {
        self.untried.insert(id);
        self.seat.claim(now) && self.trial.is_none()
    }

    /// Gives the delay for a suspect that has come out of turn, which doubles while that lasts.
    pub fn postpone(&mut self, now: Instant) -> Duration {
        let since = self.postponing.as_ref().map_or(now, |spell| spell.since);
        let delay = (now - since).clamp(SHORTEST_POSTPONEMENT, LONGEST_POSTPONEMENT);
        let until = now + delay + NEXT_SUSPECT;
        self.postponing = Some(Postponing { since, until });
        delay
    }

    /// A fake's manual clock skips a postponement, though no time has passed for the worker whose turn
    /// it is. This worker then fetches nothing for a moment, or it would spin. Says whether it must.
    pub fn rest_if_back_early(&mut self, id: Uuid, now: Instant) -> bool {
        let is_early = (self.postponed.insert(id, now)).is_some_and(|at| now < at + NEXT_SUSPECT);
        if is_early {
            self.resting_until = Some(now + NEXT_SUSPECT);
        }
        is_early
    }

    pub fn expect_another(&mut self, now: Instant) {
        self.expected_until = Some(now + NEXT_SUSPECT);
    }

    pub fn is_another_expected(&self) -> bool {
        self.expected_until.is_some()
    }

    pub fn push(&mut self, suspect: Suspect) {
        self.waiting.push_back(suspect);
    }

    pub fn pop(&mut self) -> Option<Suspect> {
        self.waiting.pop_front()
    }

    pub fn remove_if(&mut self, mut is_gone: impl FnMut(JobKey) -> bool) {
        self.waiting.retain(|suspect| !is_gone(suspect.job));
    }

    pub fn waiting(&self) -> usize {
        self.waiting.len()
    }

    pub fn waiting_since(&self) -> Option<Instant> {
        self.waiting.front().map(|suspect| suspect.since)
    }

    /// The time that the next trial must wait for, while one is waiting.
    pub fn not_before(&self, now: Instant) -> Option<Instant> {
        self.waiting.front()?;
        Some(self.seat.others_safe_at(now)).filter(|&safe| now < safe)
    }

    pub fn begin_trial(&mut self, job: JobKey, id: Uuid) {
        self.untried.remove(&id);
        self.trial = Some(Trial { job, ends: None });
    }

    pub fn is_on_trial(&self, job: JobKey) -> bool {
        self.trial.as_ref().is_some_and(|trial| trial.job == job)
    }

    pub fn continue_trial_in_hook(&mut self, job: JobKey, now: Instant) {
        let ends = Some(now + LONGEST_HOOK_TRIAL);
        self.trial = Some(Trial { job, ends });
        self.expect_another(now);
    }

    pub fn end_trial(&mut self, now: Instant) {
        self.trial = None;
        self.expect_another(now);
        if self.waiting.is_empty() {
            self.seat.give_way(now);
        }
    }

    /// Whether to fetch nothing: a suspect is about to run, or a hook could kill one that came.
    pub fn keep_others_out(&self) -> bool {
        let may_one_come = self.is_another_expected() || !self.untried.is_empty();
        !self.waiting.is_empty()
            || self.resting_until.is_some()
            || (self.trial.is_some() && may_one_come)
    }

    pub fn set_exposed(&mut self, is_exposed: bool, now: Instant) {
        self.seat.set_exposed(is_exposed, now);
    }

    pub fn note_copy(&mut self, now: Instant) {
        self.seat.note_copy(now);
    }

    /// Ends what has run out, and gives up the turn once there is no more use for it.
    pub fn advance_to(&mut self, now: Instant) {
        if !self.seat.is_in_line() {
            return;
        }
        (self.trial).take_if(|trial| trial.ends.is_some_and(|ends| ends <= now));
        self.expected_until.take_if(|until| *until <= now);
        self.resting_until.take_if(|until| *until <= now);
        self.postponing.take_if(|spell| spell.until <= now);
        if self.waiting.is_empty() && self.trial.is_none() && self.next_deadline().is_none() {
            self.seat.leave_line();
            self.untried.clear();
            self.postponed.clear();
        }
    }

    pub fn next_deadline(&self) -> Option<Instant> {
        let trial_ends = self.trial.as_ref().and_then(|trial| trial.ends);
        let postponing_ends = self.postponing.as_ref().map(|spell| spell.until);
        super::earliest([
            trial_ends,
            self.expected_until,
            self.resting_until,
            postponing_ends,
        ])
    }
}
