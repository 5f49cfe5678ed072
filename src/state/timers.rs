//! The deadlines: of delayed messages, and of the acks of those in flight.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, BinaryHeap};
use std::time::Duration;

use slotmap::SecondaryMap;

use super::ids::{ConsumerId, MessageId, QueueId};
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

/// Sorts by deadline, then in the order of dispatch.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct AckTimer {
    deadline: Duration,
    serial: u64,
    consumer: ConsumerId,
}

#[derive(Default)]
pub(super) struct Timers {
    ack_timeout: Option<Duration>,
    acks: BTreeSet<AckTimer>,
    acks_by_message: BTreeMap<MessageId, AckTimer>,
    queues: SecondaryMap<QueueId, QueueTimers>,
    /// The first timer of each queue, unless it never ends.
    firsts: BTreeMap<Timer, QueueId>,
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

    #[inline]
    pub fn start_ack_timer(&mut self, consumer: ConsumerId, message: MessageId, now: Duration) {
        if let Some(timeout) = self.ack_timeout {
            self.serial += 1;
            let (deadline, serial) = (now.saturating_add(timeout), self.serial);
            let timer = AckTimer {
                deadline,
                serial,
                consumer,
            };
            self.acks.insert(timer);
            self.acks_by_message.insert(message, timer);
            self.find_next_deadline();
        }
    }

    #[inline]
    pub fn stop_ack_timer(&mut self, message: MessageId) {
        if self.ack_timeout.is_none() {
            return;
        }
        if let Some(timer) = self.acks_by_message.remove(&message) {
            self.acks.remove(&timer);
            self.find_next_deadline();
        }
    }

    /// The consumers that have had a message for too long.
    pub fn overdue_consumers(&self, now: Duration) -> Vec<ConsumerId> {
        let mut seen = BTreeSet::new();
        let overdue = self.acks.iter().take_while(|timer| timer.deadline <= now);
        (overdue
            .map(|timer| timer.consumer)
            .filter(|&id| seen.insert(id)))
        .collect()
    }

    #[inline]
    pub fn has_ack_timers(&self) -> bool {
        !self.acks.is_empty()
    }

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
        self.find_next_deadline();
    }

    fn find_next_deadline(&mut self) {
        let release = self.firsts.keys().next().map(|timer| timer.deadline);
        let ack = self.acks.first().map(|timer| timer.deadline);
        self.next_deadline = release.into_iter().chain(ack).min();
    }

    #[inline]
    pub fn next_deadline(&self) -> Option<Duration> {
        self.next_deadline
    }

    /// Takes the earliest timer, if it ends by `now`.
    pub fn pop_due(&mut self, now: Duration) -> Option<(QueueId, MessageId)> {
        let first = self.firsts.first_entry()?;
        if first.key().deadline > now {
            return None;
        }
        let (timer, queue) = first.remove_entry();
        let timers = &mut self.queues[queue];
        timers.heap.pop();
        timers.deferrals -= usize::from(timer.purpose == Purpose::Deferral);
        let next = timers.first();
        self.list_first(queue, next);
        Some((queue, timer.message))
    }

    /// Gives its timers, soonest first.
    pub fn remove_queue(&mut self, queue: QueueId) -> Vec<Timer> {
        let timers = self.of_queue(queue);
        self.queues.remove(queue);
        if let Some(first) = timers.first() {
            self.firsts.remove(first);
            self.find_next_deadline();
        }
        timers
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
