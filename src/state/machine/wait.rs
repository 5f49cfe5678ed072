//! What the state machine does for the waits, and the wakers that a call leaves behind.

use std::sync::Arc;
use std::task::Waker;
use std::time::Duration;

use super::core::State;
use crate::Envelope;
use crate::state::ids::{Mark, WatchId};
use crate::state::journal::{Comebacks, Outlook, Target, Verdict};
use crate::state::queues::Progress;
use crate::state::wakers::Wakers;

/// The first panic of a handler, on a backend that fails on one.
#[derive(Clone)]
pub(crate) struct HandlerPanic {
    pub job: Envelope,
    pub message: String,
}

/// What a wait finds when it looks.
pub(crate) enum Look {
    Reached,
    Runaway(Box<Comebacks>),
    Panicked(Box<HandlerPanic>),
    /// It should move the manual clock by this much.
    Jump(Duration),
    /// It is asleep from now until a change concerns it.
    Asleep,
}

/// How the work on a wait's queues stands.
#[derive(Clone, Copy)]
pub(crate) struct Survey {
    /// Messages that are scheduled, pending or in flight.
    pub left: usize,
    /// Jobs that have come to an end, ever.
    pub finished: usize,
    /// New attempts of the jobs that were there when the wait began.
    pub attempts: usize,
    /// All that happened before the survey is older than this.
    pub mark: Mark,
}

impl State {
    /// Whether [`Self::take_wakers`] may have any.
    pub fn may_wake(&self) -> bool {
        !(self.wakers.is_empty() && self.journal.watches().is_empty())
    }

    /// The streams and waits that now have something to do.
    pub fn take_wakers(&mut self) -> Wakers {
        if !self.journal.watches().is_empty() {
            let outlook = self.take_stock();
            self.journal.review(outlook, &mut self.wakers);
        }
        std::mem::take(&mut self.wakers)
    }

    /// Brings the watches' counts up to date.
    pub(super) fn take_stock(&mut self) -> Outlook {
        let watches = self.journal.watches_mut();
        self.queues.take_shifts(|shift| watches.note_shift(shift));
        Outlook {
            progress: self.queues.total_load().progress(),
            may_jump: self.queues.consumers_are_idle() && self.next_deadline().is_some(),
        }
    }

    pub fn begin_watch(&mut self, target: Arc<Target>) -> WatchId {
        let outlook = self.take_stock();
        // The changes so far are no news to this wait.
        self.journal.review(outlook, &mut self.wakers);
        let queues = &self.queues;
        self.journal.begin_watch(target, |name| {
            (queues.find(name)).map_or(Progress::Drained, |id| queues.load(id).progress())
        })
    }

    /// Gives the wait's waker, to be dropped outside the lock.
    pub fn end_watch(&mut self, id: WatchId) -> Option<Waker> {
        self.journal.end_watch(id)
    }

    pub fn note_panic(&mut self, job: &Envelope, message: &str) {
        if self.settings.fail_on_panic && self.panic.is_none() {
            let (job, message) = (job.clone(), message.to_owned());
            self.panic = Some(Box::new(HandlerPanic { job, message }));
            self.journal.watches_mut().wake_all(&mut self.wakers);
        }
    }

    pub fn look(&mut self, id: WatchId) -> Look {
        if let Some(panic) = &self.panic {
            return Look::Panicked(panic.clone());
        }
        let outlook = self.take_stock();
        let watches = self.journal.watches_mut();
        match (watches.judge(id, outlook), watches.runaway(id)) {
            (Verdict::Reached, _) => Look::Reached,
            (_, Some(comebacks)) => Look::Runaway(Box::new(comebacks.clone())),
            (Verdict::Jump, None) => {
                Look::Jump(self.next_deadline().expect("it may jump") - self.now)
            }
            (Verdict::Sleep, None) => Look::Asleep,
        }
    }

    pub fn is_asleep(&self, id: WatchId) -> bool {
        self.journal.watches().is_asleep(id)
    }

    /// Gives the waker that this one replaces, to be dropped outside the lock.
    pub fn register_watch(&mut self, id: WatchId, waker: &Waker) -> Option<Waker> {
        self.journal.watches_mut().register(id, waker)
    }

    pub fn survey(&mut self, id: WatchId) -> Survey {
        let mark = self.journal.next_mark();
        let scope = self.journal.watches().scope(id);
        let attempts = self.journal.new_attempts(id, |queue| {
            self.queues.contains(queue) && scope.includes(self.queues.name(queue))
        });
        let Some(names) = self.journal.watches().scope(id).names() else {
            let (left, finished) = (
                self.queues.total_load().total(),
                self.journal.finished(None),
            );
            return Survey {
                left,
                finished,
                attempts,
                mark,
            };
        };
        let queues = || names.iter().filter_map(|name| self.queues.find(name));
        Survey {
            left: queues().map(|queue| self.queues.load(queue).total()).sum(),
            finished: queues()
                .map(|queue| self.journal.finished(Some(queue)))
                .sum(),
            attempts,
            mark,
        }
    }

    pub fn most_comebacks(&self, id: WatchId) -> Option<Comebacks> {
        self.journal.most_comebacks(id)
    }
}
