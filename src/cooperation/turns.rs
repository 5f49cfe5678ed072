//! How the workers of one process take turns to run a suspect: a job that may kill them all.
//!
//! Nobody is woken from here, and time is an argument. A worker that has to wait asks again.

use std::collections::VecDeque;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use slab::Slab;

use crate::support::locking::lock;

/// A job that the broker has sent is taken to arrive within this time.
pub(crate) const LULL: Duration = Duration::from_millis(100);
/// A worker that stays exposed for longer is in trouble of its own, and is not waited for.
const LONGEST_EXPOSURE: Duration = Duration::from_secs(30);
/// Passing the turn on sends every suspect round, so a worker may keep it for this long.
const TURN_LENGTH: Duration = Duration::from_secs(60);

/// What the workers of one process share.
#[derive(Debug, Default)]
pub struct Turns(Mutex<Table>);

#[derive(Debug, Default)]
struct Table {
    workers: Slab<Exposure>,
    /// The first has the turn.
    line: VecDeque<usize>,
}

/// The latest spell in which a death could have cost one of a worker's suspects a chance.
#[derive(Debug)]
struct Exposure {
    began: Instant,
    ended: Option<Instant>,
}

impl Exposure {
    fn over_at(&self, now: Instant) -> Instant {
        (self.ended.unwrap_or(now) + LULL).min(self.began + LONGEST_EXPOSURE)
    }
}

/// One worker's part in the [`Turns`]. It takes the lock only for a change.
pub(crate) struct Seat<'a> {
    turns: &'a Turns,
    number: usize,
    taken: Instant,
    is_exposed: bool,
    is_in_line: bool,
    has_turn_since: Option<Instant>,
}

impl<'a> Seat<'a> {
    pub fn take(turns: &'a Turns, now: Instant) -> Self {
        let (began, ended) = (now, None);
        Self {
            turns,
            number: lock(&turns.0).workers.insert(Exposure { began, ended }),
            taken: now,
            is_exposed: true,
            is_in_line: false,
            has_turn_since: None,
        }
    }

    pub fn is_in_line(&self) -> bool {
        self.is_in_line
    }

    /// Joins the line, and says whether it is this worker's turn.
    pub fn claim(&mut self, now: Instant) -> bool {
        let line = &mut lock(&self.turns.0).line;
        if !std::mem::replace(&mut self.is_in_line, true) {
            line.push_back(self.number);
        }
        let has_turn = line.front() == Some(&self.number);
        if has_turn {
            self.has_turn_since.get_or_insert(now);
        }
        has_turn
    }

    pub fn leave_line(&mut self) {
        lock(&self.turns.0).line.retain(|&each| each != self.number);
        (self.is_in_line, self.has_turn_since) = (false, None);
    }

    /// Goes to the back of the line, if its turn has lasted long enough.
    pub fn give_way(&mut self, now: Instant) {
        if (self.has_turn_since).is_some_and(|since| since + TURN_LENGTH <= now) {
            self.leave_line();
            self.claim(now);
        }
    }

    /// A worker is exposed while it holds a suspect, or subscribes and may be sent one.
    pub fn set_exposed(&mut self, is_exposed: bool, now: Instant) {
        if std::mem::replace(&mut self.is_exposed, is_exposed) == is_exposed {
            return;
        }
        let exposure = &mut lock(&self.turns.0).workers[self.number];
        if exposure.ended.is_some_and(|ended| ended + LULL <= now) {
            exposure.began = now;
        }
        exposure.ended = (!is_exposed).then_some(now);
    }

    /// The time before which no suspect should start, for the sake of the other workers. Those that
    /// are started together with this one get a moment to take their seats.
    pub fn others_safe_at(&self, now: Instant) -> Instant {
        let table = lock(&self.turns.0);
        (table.workers.iter())
            .filter(|&(number, _)| number != self.number)
            .map(|(_, exposure)| exposure.over_at(now))
            .fold(self.taken + LULL, Instant::max)
    }
}

impl Drop for Seat<'_> {
    fn drop(&mut self) {
        self.leave_line();
        lock(&self.turns.0).workers.remove(self.number);
    }
}
