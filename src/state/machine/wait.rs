//! What the state machine does for the waits, and the wake-ups that a call leaves behind.

use std::sync::Arc;
use std::time::Duration;

use super::core::{HandlerPanic, State};
use crate::state::comebacks::{Comebacks, Tallies};
use crate::state::ids::{Mark, WatchId};
use crate::state::queues::Progress;
use crate::state::wakeups::{Listener, Wakeup};
use crate::state::watches::{Outlook, Target, Verdict};
use crate::{Envelope, Event, Fault};

/// What a wait finds when it looks.
pub(crate) enum Look {
    Reached,
    /// No work is left, but a pass would be false.
    Flawed(Flaws),
    Runaway(Box<Comebacks>),
    Panicked(Box<HandlerPanic>),
    /// It should move the manual clock by this much.
    Jump(Duration),
    /// It should sleep until this says that a change concerns it.
    Sleep(Listener),
}

/// What a wait that has reached its goal must not pass over. Each fails one wait only.
pub(crate) struct Flaws {
    pub losses: Vec<Loss>,
    /// They have not fired, and name a queue that does not exist.
    pub stray_faults: Vec<Fault>,
}

/// The jobs that were abandoned on one queue.
pub(crate) struct Loss {
    pub first: Event,
    pub count: usize,
}

/// How the work on a wait's queues stands.
#[derive(Clone, Copy)]
pub(crate) struct Survey {
    /// Messages that are scheduled, pending or in flight.
    pub left: usize,
    /// Jobs that have come to an end, ever.
    pub finished: usize,
    /// A count that rises with other progress: new attempts of the jobs that were there when the
    /// wait began, and whatever else the wait's owner adds.
    pub steps: usize,
    /// All that happened before the survey is older than this.
    pub mark: Mark,
}

impl State {
    /// Whether the call may have left a wake-up or a trace.
    pub fn has_news(&self) -> bool {
        !self.wakeups.is_empty() || !self.watches.is_empty() || self.journal.is_tracing()
    }

    /// The streams and waits that now have something to do.
    pub fn take_wakeups(&mut self) -> Vec<Wakeup> {
        if !self.watches.is_empty() {
            self.review_watches();
        }
        std::mem::take(&mut self.wakeups)
    }

    fn review_watches(&mut self) {
        let outlook = self.take_stock();
        self.watches.review(outlook, &mut self.wakeups);
    }

    /// Brings the watches' counts up to date.
    pub(super) fn take_stock(&mut self) -> Outlook {
        (self.queues).take_shifts(|shift| self.watches.note_shift(shift));
        Outlook {
            progress: self.queues.total_load().progress(),
            may_jump: self.queues.consumers_are_idle() && self.next_deadline().is_some(),
        }
    }

    pub fn begin_watch(&mut self, target: Arc<Target>) -> WatchId {
        // The changes so far are no news to this wait.
        self.review_watches();
        let queues = &self.queues;
        self.watches.begin(target, |name| {
            (queues.find(name)).map_or(Progress::Drained, |id| queues.load(id).progress())
        })
    }

    pub fn end_watch(&mut self, id: WatchId) {
        self.watches.end(id);
        if self.watches.is_empty() {
            self.tallies = Tallies::default();
        }
    }

    pub fn note_panic(&mut self, job: &Envelope, message: &str) {
        if !self.settings.survives_panics && self.panic.is_none() {
            let (job, message) = (job.clone(), message.to_owned());
            self.panic = Some(Box::new(HandlerPanic { job, message }));
            self.watches.wake_all(&mut self.wakeups);
        }
    }

    pub(super) fn note_loss(&mut self, first: Event) {
        let loss = self.losses.entry(first.envelope.queue.clone());
        loss.or_insert(Loss { first, count: 0 }).count += 1;
    }

    fn take_flaws(&mut self, id: WatchId) -> Option<Flaws> {
        let losses: Vec<_> = match self.watches.scope(id).names() {
            None => std::mem::take(&mut self.losses).into_values().collect(),
            Some(names) => (names.iter().filter_map(|name| self.losses.remove(name))).collect(),
        };
        let stray_faults = (self.faults).take_strays(|name| self.queues.find(name).is_some());
        (losses.len() + stray_faults.len() > 0).then_some(Flaws {
            losses,
            stray_faults,
        })
    }

    pub fn look(&mut self, id: WatchId) -> Look {
        if let Some(panic) = &self.panic {
            return Look::Panicked(panic.clone());
        }
        let outlook = self.take_stock();
        match (self.watches.verdict(id, outlook), self.watches.runaway(id)) {
            (Verdict::Reached, _) => self.take_flaws(id).map_or(Look::Reached, Look::Flawed),
            (_, Some(comebacks)) => Look::Runaway(Box::new(comebacks.clone())),
            (Verdict::Jump, None) => {
                Look::Jump(self.next_deadline().expect("it may jump") - self.now)
            }
            (Verdict::Sleep, None) => Look::Sleep(self.watches.sleep(id, outlook)),
        }
    }

    pub fn survey(&mut self, id: WatchId) -> Survey {
        let mark = self.watches.next_mark();
        let (scope, queues) = (self.watches.scope(id), &self.queues);
        let steps = self.tallies.new_attempts(self.watches.began(id), |queue| {
            queues.contains(queue) && scope.includes(queues.name(queue))
        });
        let (left, finished) = match scope.names() {
            None => (queues.total_load().total(), self.journal.finished(None)),
            Some(names) => {
                let named = || names.iter().filter_map(|name| queues.find(name));
                let left = named().map(|queue| queues.load(queue).total());
                let finished = named().map(|queue| self.journal.finished(Some(queue)));
                (left.sum(), finished.sum())
            }
        };
        Survey {
            left,
            finished,
            steps,
            mark,
        }
    }

    /// The unfinished job of the wait's queues that has come back most often during it.
    pub fn most_comebacks(&self, id: WatchId) -> Option<Comebacks> {
        let (scope, began) = (self.watches.scope(id), self.watches.began(id));
        let tallies = self.tallies.iter();
        (tallies.filter(|tally| scope.includes(tally.queue())))
            .filter_map(|tally| tally.since(began))
            .max_by_key(|comebacks| comebacks.count)
    }
}
