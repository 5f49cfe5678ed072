//! Consumers, and the dispatch of messages to them.

use std::collections::VecDeque;
use std::sync::Arc;
use std::task::Waker;

use async_lock::{Semaphore, SemaphoreGuardArc};

use super::backlog::Placed;
use super::fault::Op;
use super::history::Detail;
use super::queue::{Queue, QueueId};
use super::settle::Held;
use super::{EventKind, State, Ticket};
use crate::{Envelope, Error, QueueConfig, Result};

slotmap::new_key_type! {
    pub(crate) struct ConsumerId;
}

/// A message that takes up one of a consumer's prefetch permits.
pub(super) struct InFlight {
    pub placed: Placed,
    pub permit: SemaphoreGuardArc,
}

pub(super) struct Consumer {
    pub queue: QueueId,
    /// Dispatched, but not yet yielded by the stream.
    pub inbox: VecDeque<InFlight>,
    pub ever_polled: bool,
    prefetch: Arc<Semaphore>,
    /// The permit for its next message. Having this, having room and being in line are all one.
    reserved: Option<SemaphoreGuardArc>,
    waker: Option<Waker>,
}

impl Consumer {
    /// Goes to the back of the line, if it has room.
    #[inline]
    fn line_up(&mut self, id: ConsumerId, turns: &mut VecDeque<ConsumerId>) {
        self.reserved = self.prefetch.try_acquire_arc();
        if self.reserved.is_some() {
            turns.push_back(id);
        }
    }

    /// Takes back an ended delivery's permit. A consumer that was full keeps it for its next
    /// message, which comes to the same as releasing it and acquiring it again.
    #[inline]
    pub fn release(
        &mut self,
        id: ConsumerId,
        permit: SemaphoreGuardArc,
        turns: &mut VecDeque<ConsumerId>,
    ) {
        if self.reserved.is_none() {
            self.reserved = Some(permit);
            turns.push_back(id);
        }
    }
}

/// Whether a stream will take a redelivery on this poll, or must first let other tasks run.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Redelivery {
    Take,
    Postpone,
}

/// A delivery, as the state machine hands it out.
pub(crate) struct Handout {
    pub ticket: Ticket,
    pub envelope: Envelope,
    pub redelivered: bool,
}

/// The answer to a stream's poll.
pub(crate) enum Next {
    Delivery(Handout),
    /// The waker is registered. The one it replaced is returned, to be dropped outside the lock.
    Empty {
        replaced: Option<Waker>,
    },
    Postponed,
    Disconnected,
    Closed,
}

impl State {
    /// Starts a consumer. `None` stands for a stream that has already ended.
    pub fn consume(&mut self, config: &QueueConfig) -> Result<Option<ConsumerId>> {
        if self.closed && !self.settings.strict {
            return Ok(None);
        }
        self.check_connected()?;
        config.validate()?;
        self.look_up(&config.name)?;
        let Some(failure) = self.faults.on_call(Op::Consume, [config.name.as_str()]) else {
            return Ok(Some(self.add_consumer(config)));
        };
        if !failure.prevents_effect() {
            // The consumer starts and is served, but its stream never reaches the caller.
            let id = self.add_consumer(config);
            self.drop_stream(id);
        }
        Err(Error::backend(failure))
    }

    fn add_consumer(&mut self, config: &QueueConfig) -> ConsumerId {
        let queue = self.find_or_create(&config.name);
        let permits = match config.prefetch {
            0 => usize::MAX,
            limit => limit.into(),
        };
        let id = self.consumers.insert(Consumer {
            queue,
            inbox: VecDeque::new(),
            ever_polled: false,
            prefetch: Arc::new(Semaphore::new(permits)),
            reserved: None,
            waker: None,
        });
        self.load.consumer_entered(&mut self.queues[queue]);
        self.consumers[id].line_up(id, &mut self.queues[queue].turns);
        self.dispatch(queue);
        self.watches.note_change();
        id
    }

    #[inline]
    pub(super) fn dispatch(&mut self, queue: QueueId) {
        let Queue { backlog, turns, .. } = &self.queues[queue];
        if backlog.len() > 0 && !turns.is_empty() {
            self.deal(queue);
        }
    }

    fn deal(&mut self, queue: QueueId) {
        let queue = &mut self.queues[queue];
        while queue.backlog.len() > 0 {
            let Some(id) = queue.turns.pop_front() else {
                break;
            };
            let Some(consumer) = self.consumers.get_mut(id) else {
                continue;
            };
            consumer.inbox.push_back(InFlight {
                placed: queue.backlog.pop().expect("the backlog is not empty"),
                permit: (consumer.reserved.take()).expect("a consumer in line has a permit"),
            });
            consumer.line_up(id, &mut queue.turns);
            if let Some(waker) = consumer.waker.take() {
                self.wakers.push(waker);
            }
        }
    }

    pub fn next(&mut self, id: ConsumerId, waker: &Waker, redelivery: Redelivery) -> Next {
        let Some(consumer) = self.consumers.get_mut(id) else {
            return if self.closed {
                Next::Closed
            } else {
                Next::Disconnected
            };
        };
        consumer.ever_polled = true;
        let Some(message) = consumer.inbox.pop_front() else {
            let replaced = consumer.waker.replace(waker.clone());
            return Next::Empty { replaced };
        };
        let redelivered = message.placed.redelivered;
        if redelivered && redelivery == Redelivery::Postpone {
            consumer.inbox.push_front(message);
            return Next::Postponed;
        }
        let queue = consumer.queue;
        let envelope = self.store.envelope(&message.placed.message.envelope);
        self.record(EventKind::Delivered, &message.placed.message.envelope, None);
        let ticket = self.held.insert(Held {
            in_flight: message,
            consumer: id,
            queue,
            since: self.now,
        });
        Next::Delivery(Handout {
            ticket,
            envelope,
            redelivered,
        })
    }

    pub fn drop_stream(&mut self, id: ConsumerId) {
        if let Some(consumer) = self.consumers.remove(id) {
            let queue = consumer.queue;
            self.dismiss(consumer, "stream dropped");
            self.dispatch(queue);
        }
    }

    /// Undoes a consumer that has been taken out of `self.consumers`. Does not dispatch.
    pub(super) fn dismiss(&mut self, consumer: Consumer, reason: &'static str) {
        let queue = &mut self.queues[consumer.queue];
        self.load.consumer_left(queue);
        // Sweeping only when half the line has gone keeps the cost per consumer constant.
        if queue.turns.len() > 2 * queue.consumers {
            queue.turns.retain(|&id| self.consumers.contains_key(id));
        }
        for unread in consumer.inbox {
            self.put_back(consumer.queue, unread.placed, Detail::reason(reason));
        }
        self.wakers.extend(consumer.waker);
        self.watches.note_change();
    }

    pub(super) fn put_back(&mut self, queue: QueueId, placed: Placed, why: Option<Box<Detail>>) {
        self.record(EventKind::Requeued, &placed.message.envelope, why);
        self.queues[queue].backlog.put_back(placed);
    }
}
