//! Messages that wait for a deadline.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};
use std::time::Duration;

use slotmap::SecondaryMap;

use super::ids::{MessageId, QueueId};
use crate::time::ENDLESS;

const NEVER: Duration = Duration::MAX;

/// Which call a message came in by.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Purpose {
    Publish,
    Retry,
    Deferral,
}

/// Sorts by deadline, then in call order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Timer {
    deadline: Duration,
    serial: u64,
    pub message: MessageId,
    pub purpose: Purpose,
}

impl Timer {
    /// `Duration::MAX` if it never ends.
    pub fn due_in(&self, now: Duration) -> Duration {
        match self.deadline {
            NEVER => Duration::MAX,
            deadline => deadline - now,
        }
    }
}

#[derive(Default)]
struct QueueTimers {
    heap: BinaryHeap<Reverse<Timer>>,
    deferrals: usize,
}

impl QueueTimers {
    fn first(&self) -> Option<Timer> {
        self.heap.peek().map(|timer| timer.0)
    }
}

#[derive(Default)]
pub(super) struct Timers {
    queues: SecondaryMap<QueueId, QueueTimers>,
    /// The first timer of each queue, unless it never ends.
    firsts: BTreeMap<Timer, QueueId>,
    /// The deadline of the first of `firsts`, which every call asks for.
    next_deadline: Option<Duration>,
    serial: u64,
}

impl Timers {
    pub fn start(
        &mut self,
        queue: QueueId,
        message: MessageId,
        purpose: Purpose,
        now: Duration,
        delay: Duration,
    ) {
        self.serial += 1;
        let timer = Timer {
            deadline: if delay < ENDLESS {
                now.saturating_add(delay)
            } else {
                NEVER
            },
            serial: self.serial,
            message,
            purpose,
        };
        let entry = self.queues.entry(queue).expect("the queue exists");
        let timers = entry.or_default();
        let first = timers.first();
        timers.heap.push(Reverse(timer));
        timers.deferrals += usize::from(purpose == Purpose::Deferral);
        match first {
            Some(first) if first < timer => return,
            Some(overtaken) => drop(self.firsts.remove(&overtaken)),
            None => {}
        }
        self.list_first(queue, Some(timer));
    }

    fn list_first(&mut self, queue: QueueId, first: Option<Timer>) {
        if let Some(first) = first.filter(|first| first.deadline != NEVER) {
            self.firsts.insert(first, queue);
        }
        self.next_deadline = self.firsts.keys().next().map(|timer| timer.deadline);
    }

    #[inline]
    pub fn next_deadline(&self) -> Option<Duration> {
        self.next_deadline
    }

    /// Takes the earliest timer, if it ends by `now`.
    pub fn pop_due(&mut self, now: Duration) -> Option<(QueueId, MessageId)> {
        self.next_deadline.filter(|&deadline| deadline <= now)?;
        let (timer, queue) = self.firsts.pop_first()?;
        let timers = &mut self.queues[queue];
        timers.heap.pop();
        timers.deferrals -= usize::from(timer.purpose == Purpose::Deferral);
        let next = timers.first();
        self.list_first(queue, next);
        Some((queue, timer.message))
    }

    pub fn deferrals(&self, queue: QueueId) -> usize {
        self.queues.get(queue).map_or(0, |timers| timers.deferrals)
    }

    pub fn first(&self, queue: QueueId) -> Option<Timer> {
        self.queues.get(queue)?.first()
    }

    /// Soonest first.
    pub fn of_queue(&self, queue: QueueId) -> Vec<Timer> {
        let timers = self.queues.get(queue).into_iter();
        let mut timers = Vec::from_iter(timers.flat_map(|timers| &timers.heap).map(|t| t.0));
        timers.sort_unstable();
        timers
    }
}
