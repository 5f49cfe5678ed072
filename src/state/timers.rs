//! The deadlines: of delayed messages, and of the acks of those in flight.

use std::cmp::{Ordering, Reverse};
use std::collections::{BTreeMap, BTreeSet, BinaryHeap};
use std::time::Duration;

use slotmap::SecondaryMap;

use super::ids::{ConsumerId, MessageId, QueueId};
use crate::time::ENDLESS;

const NEVER: Duration = Duration::MAX;

/// Which call a message came in by.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Purpose {
    Publish,
    Retry,
    Deferral,
}

/// A deadline and a serial number as one integer, since comparing them is most of a heap's work.
/// The serial has the bits that nanoseconds leave free, which is enough for 17 billion ties.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Due(u128);

impl Due {
    const SERIAL_BITS: u32 = 34;

    fn new(deadline: Duration, serial: u64) -> Self {
        let nanos = u64::from(deadline.subsec_nanos()) << Self::SERIAL_BITS;
        let low = nanos | (serial % (1 << Self::SERIAL_BITS));
        Self(u128::from(deadline.as_secs()) << 64 | u128::from(low))
    }

    fn deadline(self) -> Duration {
        let nanos = self.0 as u64 >> Self::SERIAL_BITS;
        Duration::new((self.0 >> 64) as u64, nanos as u32)
    }
}

/// A message that is not due yet.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Waiting {
    pub message: MessageId,
    /// Kept here so that a release need not fetch the envelope from memory.
    pub priority: u8,
    pub purpose: Purpose,
}

/// Sorts by deadline, then in call order.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Timer {
    due: Due,
    pub waiting: Waiting,
}

impl Ord for Timer {
    fn cmp(&self, other: &Self) -> Ordering {
        self.due.cmp(&other.due)
    }
}

impl PartialOrd for Timer {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }

    fn le(&self, other: &Self) -> bool {
        self.due <= other.due
    }
}

impl Timer {
    /// `Duration::MAX` if it never ends.
    pub fn due_in(&self, now: Duration) -> Duration {
        match self.due.deadline() {
            NEVER => Duration::MAX,
            deadline => deadline - now,
        }
    }
}

/// A heap of this size still fits the processor's nearest cache.
const SMALL_HEAP: usize = 256;

/// Taking from a large heap misses the cache at every level. So once it has outgrown `sorted`, it
/// is sorted into that in one go.
#[derive(Default)]
struct QueueTimers {
    heap: BinaryHeap<Reverse<Timer>>,
    /// The earliest is last.
    sorted: Vec<Reverse<Timer>>,
    deferrals: usize,
}

impl QueueTimers {
    fn first(&self) -> Option<Timer> {
        self.heap
            .peek()
            .max(self.sorted.last())
            .map(|timer| timer.0)
    }

    fn pop_first(&mut self) {
        if self.heap.len() > self.sorted.len().max(SMALL_HEAP) {
            let mut all = std::mem::take(&mut self.heap).into_vec();
            all.append(&mut self.sorted);
            all.sort_unstable_by_key(|timer| Reverse(timer.0.due));
            self.sorted = all;
        }
        if self.heap.peek() > self.sorted.last() {
            self.heap.pop();
        } else {
            self.sorted.pop();
        }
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

    pub fn has_ack_timers(&self) -> bool {
        !self.acks.is_empty()
    }

    pub fn start(&mut self, queue: QueueId, waiting: Waiting, now: Duration, delay: Duration) {
        self.serial += 1;
        let deadline = if delay < ENDLESS {
            now.saturating_add(delay)
        } else {
            NEVER
        };
        let timer = Timer {
            due: Due::new(deadline, self.serial),
            waiting,
        };
        let entry = self.queues.entry(queue).expect("the queue exists");
        let timers = entry.or_default();
        let first = timers.first();
        timers.heap.push(Reverse(timer));
        timers.deferrals += usize::from(waiting.purpose == Purpose::Deferral);
        match first {
            Some(first) if first < timer => return,
            Some(overtaken) => drop(self.firsts.remove(&overtaken)),
            None => {}
        }
        self.list_first(queue, Some(timer));
    }

    fn list_first(&mut self, queue: QueueId, first: Option<Timer>) {
        if let Some(first) = first.filter(|first| first.due.deadline() != NEVER) {
            self.firsts.insert(first, queue);
        }
        self.find_next_deadline();
    }

    fn find_next_deadline(&mut self) {
        let release = self.firsts.keys().next().map(|timer| timer.due.deadline());
        let ack = self.acks.first().map(|timer| timer.deadline);
        self.next_deadline = release.into_iter().chain(ack).min();
    }

    pub fn next_deadline(&self) -> Option<Duration> {
        self.next_deadline
    }

    /// Takes the earliest timer, if it ends by `now`.
    pub fn pop_due(&mut self, now: Duration) -> Option<(QueueId, Waiting)> {
        self.next_deadline.filter(|&deadline| deadline <= now)?;
        // The deadline may be an ack's.
        let first = self
            .firsts
            .first_entry()
            .filter(|first| first.key().due.deadline() <= now)?;
        let (timer, queue) = first.remove_entry();
        let timers = &mut self.queues[queue];
        timers.pop_first();
        timers.deferrals -= usize::from(timer.waiting.purpose == Purpose::Deferral);
        let next = timers.first();
        self.list_first(queue, next);
        Some((queue, timer.waiting))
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
        let mut timers = Vec::from_iter(self.unsorted_from(queue, 0));
        timers.sort_unstable();
        timers
    }

    /// In no particular order, leaving out the first `skipped`.
    pub fn unsorted_from(&self, queue: QueueId, skipped: usize) -> impl Iterator<Item = Timer> {
        (self.queues.get(queue).into_iter())
            .flat_map(|timers| timers.heap.iter().chain(&timers.sorted))
            .skip(skipped)
            .map(|timer| timer.0)
    }
}
