//! Queues with priorities and a prefetch, as plainly as possible.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::time::Duration;

use super::plan::Job;
use crate::worker::policy::{Arrival, Verdict};
use crate::{Bytes, Uuid};

/// Names one delivery of a message.
pub type Tag = u64;
pub type ConsumerId = usize;

#[derive(Clone)]
pub struct Message {
    pub job: usize,
    pub queue: usize,
    pub arrival: Arrival,
}

impl Message {
    pub fn new(number: usize, job: &Job) -> Self {
        Self {
            job: number,
            queue: job.queue,
            arrival: Arrival {
                id: Uuid::from_u128(number as u128),
                attempt: 1,
                deferrals: 0,
                priority: job.priority,
                payload: Bytes::new(),
                headers_hash: 0,
                interruptions: 0,
                redelivered: false,
            },
        }
    }

    pub fn is_same_envelope(&self, other: &Self) -> bool {
        let parts = |it: &Self| (it.job, it.arrival.attempt, it.arrival.deferrals);
        parts(self) == parts(other)
    }

    /// What the verdict sends in its place, and with what delay.
    pub fn copy_for(&self, verdict: &Verdict) -> (Self, Duration) {
        let mut copy = self.clone();
        let next = &mut copy.arrival;
        let (count, delay) = match *verdict {
            Verdict::Retry { default_delay } => {
                next.attempt += 1;
                (0, default_delay)
            }
            Verdict::Defer(delay) => {
                next.deferrals += 1;
                (0, delay)
            }
            Verdict::Throttle(delay) => (0, delay),
            Verdict::Count { times, delay } => (times, delay),
            Verdict::GiveBack => (next.interruptions, Duration::ZERO),
            _ => unreachable!("{verdict:?} sends no copy"),
        };
        next.interruptions = count;
        (copy, delay)
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Place {
    priority: Reverse<u8>,
    serial: u64,
}

struct Unsettled {
    message: Message,
    place: Place,
    consumer: ConsumerId,
}

struct Consumer {
    queue: usize,
    room: usize,
}

pub struct Sent {
    pub consumer: ConsumerId,
    pub tag: Tag,
}

pub struct Broker {
    queues: Vec<BTreeMap<Place, Message>>,
    unsettled: BTreeMap<Tag, Unsettled>,
    consumers: BTreeMap<ConsumerId, Consumer>,
    serial: u64,
}

impl Broker {
    pub fn new(queues: usize) -> Self {
        Self {
            queues: vec![BTreeMap::new(); queues],
            unsettled: BTreeMap::new(),
            consumers: BTreeMap::new(),
            serial: 0,
        }
    }

    fn next_serial(&mut self) -> u64 {
        self.serial += 1;
        self.serial
    }

    pub fn is_empty(&self) -> bool {
        self.unsettled.is_empty() && self.queues.iter().all(BTreeMap::is_empty)
    }

    pub fn publish(&mut self, mut message: Message) {
        message.arrival.redelivered = false;
        let place = Place {
            priority: Reverse(message.arrival.priority),
            serial: self.next_serial(),
        };
        self.queues[message.queue].insert(place, message);
    }

    pub fn consume(&mut self, queue: usize, prefetch: u16) -> ConsumerId {
        let room = match prefetch {
            0 => usize::MAX,
            limit => limit.into(),
        };
        let id = self.next_serial() as ConsumerId;
        self.consumers.insert(id, Consumer { queue, room });
        id
    }

    /// What it has been sent can still be settled.
    pub fn cancel(&mut self, consumer: ConsumerId) {
        self.consumers.remove(&consumer);
    }

    /// Consumers take turns.
    pub fn dispatch(&mut self) -> Vec<Sent> {
        let mut sent = Vec::new();
        loop {
            let before = sent.len();
            for (&consumer, Consumer { queue, room }) in &mut self.consumers {
                let next = (*room > 0).then(|| self.queues[*queue].pop_first());
                if let Some((place, message)) = next.flatten() {
                    (*room, self.serial) = (*room - 1, self.serial + 1);
                    let (tag, unsettled) = (
                        self.serial,
                        Unsettled {
                            message,
                            place,
                            consumer,
                        },
                    );
                    self.unsettled.insert(tag, unsettled);
                    sent.push(Sent { consumer, tag });
                }
            }
            if sent.len() == before {
                return sent;
            }
        }
    }

    /// `None` once the broker has taken it back.
    pub fn unsettled(&self, tag: Tag) -> Option<&Message> {
        Some(&self.unsettled.get(&tag)?.message)
    }

    pub fn ack(&mut self, tag: Tag) {
        self.release(tag);
    }

    /// Gives its job, unless it was back already.
    pub fn put_back(&mut self, tag: Tag) -> Option<usize> {
        let Unsettled {
            mut message, place, ..
        } = self.release(tag)?;
        message.arrival.redelivered = true;
        let job = message.job;
        self.queues[message.queue].insert(place, message);
        Some(job)
    }

    fn release(&mut self, tag: Tag) -> Option<Unsettled> {
        let unsettled = self.unsettled.remove(&tag)?;
        if let Some(consumer) = self.consumers.get_mut(&unsettled.consumer) {
            consumer.room += 1;
        }
        Some(unsettled)
    }

    /// Gives their jobs.
    pub fn mark_all_redelivered(&mut self) -> Vec<usize> {
        let messages = self.queues.iter_mut().flat_map(BTreeMap::values_mut);
        let mark = |message: &mut Message| {
            message.arrival.redelivered = true;
            message.job
        };
        messages.map(mark).collect()
    }
}
