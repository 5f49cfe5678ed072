//! The deadlines: of delayed messages, and of the acks of those in flight.
//!
//! A heap would be quicker, but the dashboard pages through a queue's delays in order.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound::{Excluded, Unbounded};
use std::time::Duration;

use slotmap::SecondaryMap;

use super::ids::{ConsumerId, MessageId, QueueId};
use crate::support::time::ENDLESS;

const NEVER: Duration = Duration::MAX;

/// Which call a message came in by.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Purpose {
    Publish,
    Retry,
    Deferral,
}

/// Sorts by deadline, then in call order.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Due {
    deadline: Duration,
    serial: u64,
}

/// A message that is not due yet.
pub(super) struct Waiting {
    pub message: MessageId,
    pub purpose: Purpose,
    pub due: Due,
}

impl Waiting {
    /// `None` if its delay never ends.
    pub fn deadline(&self) -> Option<Duration> {
        Some(self.due.deadline).filter(|&deadline| deadline != NEVER)
    }
}

#[derive(Default)]
struct QueueTimers {
    waiting: BTreeMap<Due, Waiting>,
    deferrals: usize,
}

impl QueueTimers {
    fn first_to_end(&self) -> Option<Due> {
        let first = self.waiting.keys().next().copied();
        first.filter(|due| due.deadline != NEVER)
    }
}

#[derive(Default)]
pub(super) struct Timers {
    queues: SecondaryMap<QueueId, QueueTimers>,
    /// The first delay of each queue to end, so that no call has to visit every queue.
    firsts: BTreeMap<Due, QueueId>,
    ack_timeout: Option<Duration>,
    acks: BTreeMap<Due, ConsumerId>,
    acks_by_message: BTreeMap<MessageId, Due>,
    /// The earliest of `firsts` and `acks`, which every call asks for.
    next_deadline: Option<Duration>,
    serial: u64,
}

impl Timers {
    pub fn new(ack_timeout: Option<Duration>) -> Self {
        Self {
            ack_timeout: ack_timeout.filter(|&timeout| timeout < ENDLESS),
            ..Self::default()
        }
    }

    fn due(&mut self, now: Duration, delay: Duration) -> Due {
        self.serial += 1;
        let deadline = match delay < ENDLESS {
            true => now.saturating_add(delay),
            false => NEVER,
        };
        let serial = self.serial;
        Due { deadline, serial }
    }

    pub fn next_deadline(&self) -> Option<Duration> {
        self.next_deadline
    }

    fn find_next_deadline(&mut self) {
        let (release, ack) = (self.firsts.keys().next(), self.acks.keys().next());
        self.next_deadline = release.into_iter().chain(ack).map(|due| due.deadline).min();
    }

    pub fn start_ack_timer(&mut self, consumer: ConsumerId, message: MessageId, now: Duration) {
        if let Some(timeout) = self.ack_timeout {
            let due = self.due(now, timeout);
            self.acks.insert(due, consumer);
            self.acks_by_message.insert(message, due);
            self.find_next_deadline();
        }
    }

    pub fn stop_ack_timer(&mut self, message: MessageId) {
        if let Some(due) = self.acks_by_message.remove(&message) {
            self.acks.remove(&due);
            self.find_next_deadline();
        }
    }

    /// The consumers that have had a message for too long.
    pub fn overdue_consumers(&self, now: Duration) -> Vec<ConsumerId> {
        let mut seen = BTreeSet::new();
        let overdue = self.acks.iter().take_while(|(due, _)| due.deadline <= now);
        let consumers = overdue.map(|(_, &consumer)| consumer);
        consumers.filter(|&id| seen.insert(id)).collect()
    }

    pub fn start(
        &mut self,
        queue: QueueId,
        message: MessageId,
        purpose: Purpose,
        now: Duration,
        delay: Duration,
    ) {
        let due = self.due(now, delay);
        let waiting = Waiting {
            message,
            purpose,
            due,
        };
        self.change(queue, |timers| {
            timers.deferrals += usize::from(purpose == Purpose::Deferral);
            timers.waiting.insert(due, waiting);
        });
    }

    /// Takes the message whose delay ends first, if that is by `now`.
    pub fn pop_due(&mut self, now: Duration) -> Option<(QueueId, MessageId)> {
        let first = self.firsts.first_key_value();
        let (_, &queue) = first.filter(|(due, _)| due.deadline <= now)?;
        self.change(queue, |timers| {
            let (_, waiting) = timers.waiting.pop_first()?;
            timers.deferrals -= usize::from(waiting.purpose == Purpose::Deferral);
            Some((queue, waiting.message))
        })
    }

    /// Gives its messages, soonest first.
    pub fn remove_queue(&mut self, queue: QueueId) -> Vec<MessageId> {
        let removed = self.change(queue, std::mem::take).waiting.into_values();
        removed.map(|waiting| waiting.message).collect()
    }

    /// The one way to change a queue's timers, which keeps `firsts` right.
    fn change<R>(&mut self, queue: QueueId, change: impl FnOnce(&mut QueueTimers) -> R) -> R {
        let entry = self.queues.entry(queue).expect("the queue exists");
        let timers = entry.or_default();
        let before = timers.first_to_end();
        let result = change(timers);
        let after = timers.first_to_end();
        if after != before {
            if let Some(first) = before {
                self.firsts.remove(&first);
            }
            self.firsts.extend(after.map(|first| (first, queue)));
            self.find_next_deadline();
        }
        result
    }

    pub fn count(&self, queue: QueueId) -> usize {
        self.queues
            .get(queue)
            .map_or(0, |timers| timers.waiting.len())
    }

    pub fn deferrals(&self, queue: QueueId) -> usize {
        self.queues.get(queue).map_or(0, |timers| timers.deferrals)
    }

    /// Soonest first.
    pub fn of_queue(&self, queue: QueueId) -> impl Iterator<Item = &Waiting> {
        self.after(queue, Due::default())
    }

    pub fn after(&self, queue: QueueId, due: Due) -> impl Iterator<Item = &Waiting> + use<'_> {
        (self.queues.get(queue).into_iter())
            .flat_map(move |timers| timers.waiting.range((Excluded(due), Unbounded)))
            .map(|(_, waiting)| waiting)
    }
}
