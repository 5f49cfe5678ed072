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
    workers: Slab<Member>,
    /// The first has the turn.
    line: VecDeque<usize>,
}

#[derive(Debug)]
struct Member {
    queue: String,
    exposure: Exposure,
}

impl Table {
    fn join_line(&mut self, number: usize) {
        if !self.line.contains(&number) {
            self.line.push_back(number);
        }
    }

    /// The first in line may be waiting for a suspect that the broker sends to another worker of its
    /// queue each time. So that worker can take its place.
    fn stand_in_for_the_first(&mut self, number: usize) {
        let (first, own) = (&self.workers[self.line[0]], &self.workers[number]);
        if first.exposure.ended.is_some() && first.queue == own.queue {
            let place = self.line.iter().position(|&each| each == number);
            self.line.swap(0, place.expect("it is in line"));
        }
    }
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
    latest_copy: Option<Instant>,
}

impl<'a> Seat<'a> {
    pub fn take(turns: &'a Turns, queue: &str, now: Instant) -> Self {
        let (began, ended) = (now, None);
        let (queue, exposure) = (queue.to_owned(), Exposure { began, ended });
        Self {
            turns,
            number: lock(&turns.0).workers.insert(Member { queue, exposure }),
            taken: now,
            is_exposed: true,
            is_in_line: false,
            has_turn_since: None,
            latest_copy: None,
        }
    }

    pub fn is_in_line(&self) -> bool {
        self.is_in_line
    }

    /// For a worker that holds a suspect. Joins the line, and says whether it is this worker's turn.
    pub fn claim(&mut self, now: Instant) -> bool {
        // First, or a worker on another thread could take its place in the meantime.
        self.set_exposed(true, now);
        self.is_in_line = true;
        let table = &mut *lock(&self.turns.0);
        table.join_line(self.number);
        table.stand_in_for_the_first(self.number);
        let has_turn = table.line[0] == self.number;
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
            lock(&self.turns.0).join_line(self.number);
            self.is_in_line = true;
        }
    }

    /// A worker is exposed while it holds a suspect, or subscribes and may be sent one.
    pub fn set_exposed(&mut self, is_exposed: bool, now: Instant) {
        if std::mem::replace(&mut self.is_exposed, is_exposed) == is_exposed {
            return;
        }
        let exposure = &mut lock(&self.turns.0).workers[self.number].exposure;
        if exposure.ended.is_some_and(|ended| ended + LULL <= now) {
            exposure.began = now;
        }
        exposure.ended = (!is_exposed).then_some(now);
    }

    /// A copy that it has sent round may be on its way to another worker of the same queue.
    pub fn note_copy(&mut self, now: Instant) {
        self.latest_copy = Some(now);
    }

    /// The time before which no suspect should start, for the sake of the other workers. Those that
    /// are started together with this one get a moment to take their seats.
    pub fn others_safe_at(&self, now: Instant) -> Instant {
        let table = lock(&self.turns.0);
        let safe_at = |other: &Member| {
            let shares_the_queue = other.queue == table.workers[self.number].queue;
            let copy = self.latest_copy.filter(|_| shares_the_queue);
            let over = other.exposure.over_at(now);
            copy.map_or(over, |sent| over.max(sent + LULL))
        };
        (table.workers.iter())
            .filter(|&(number, _)| number != self.number)
            .map(|(_, other)| safe_at(other))
            .fold(self.taken + LULL, Instant::max)
    }
}

impl Drop for Seat<'_> {
    fn drop(&mut self) {
        self.leave_line();
        lock(&self.turns.0).workers.remove(self.number);
    }
}
