//! The consumers, and the messages that they have in flight.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;
use std::task::Waker;
use std::time::Duration;

use async_lock::{Semaphore, SemaphoreGuardArc};
use slab::Slab;
use slotmap::{SecondaryMap, SlotMap};

use super::backlog::Queued;
use super::ids::{ClientId, ConsumerId, Mark, MessageId, QueueId};
use super::wakeups::Wakeup;

/// Names a delivery that a stream has yielded.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct DeliveryTag {
    pub(super) consumer: ConsumerId,
    slot: usize,
}

/// Whether a stream will take a redelivery on this poll, or must first let other tasks run.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Redelivery {
    Take,
    Postpone,
}

/// Why a stream has ended, or why its deliveries can no longer be settled.
#[derive(Clone)]
pub(super) enum Ending {
    Closed,
    Disconnected,
    QueueDeleted(Arc<String>),
}

/// When something happens, on the backend's clock and as the waits count.
#[derive(Clone, Copy)]
pub(super) struct Moment {
    pub now: Duration,
    pub mark: Mark,
}

/// A message that takes up one of a consumer's prefetch permits.
struct InFlight {
    queued: Queued,
    permit: SemaphoreGuardArc,
}

struct Unsettled {
    in_flight: InFlight,
    delivered: Moment,
    /// Only a worker says when this is.
    started: Option<Moment>,
}

/// It lasts until its stream and its deliveries are gone, so that each can be told what happened.
struct Consumer {
    client: ClientId,
    queue: QueueId,
    /// Dispatched, but not yet yielded by the stream.
    unread: VecDeque<InFlight>,
    unsettled: Slab<Unsettled>,
    prefetch: Arc<Semaphore>,
    /// The permit for its next message. Having this, having room and being in line are all one.
    reserved: Option<SemaphoreGuardArc>,
    waker: Option<Waker>,
    /// `None` while the stream is open.
    ended: Option<Ending>,
    /// `None` while its deliveries can be settled.
    revoked: Option<Ending>,
    /// Its stream and its deliveries.
    handles: usize,
    ever_polled: bool,
    /// A worker says when it starts a job. Any other reader is taken to start each at once.
    is_worker: bool,
    /// Since when its stream has had something to yield, and not been polled.
    unread_since: Mark,
}

impl Consumer {
    /// Goes to the back of the line, if it has room.
    fn line_up(&mut self, id: ConsumerId, line: &mut Line) {
        debug_assert!(self.reserved.is_none(), "a consumer lined up twice");
        self.reserved = self.prefetch.try_acquire_arc();
        if self.reserved.is_some() {
            line.turns.push_back(id);
        }
    }
}

/// The consumers of one queue.
#[derive(Default)]
struct Line {
    /// Those that have room, next to be served first. Some may have ended since.
    turns: VecDeque<ConsumerId>,
    members: BTreeSet<ConsumerId>,
}

/// A consumer's right to its queue's next message.
pub(super) struct Turn {
    pub consumer: ConsumerId,
    permit: SemaphoreGuardArc,
}

/// The answer to a stream's poll.
pub(super) enum Polled {
    Message(DeliveryTag, Delivery),
    /// The waker is registered, and this is the one that it replaced.
    Empty(Option<Waker>),
    Postponed,
    Ended(Ending),
}

/// A message in a consumer's hands.
#[derive(Clone, Copy)]
pub(super) struct Delivery {
    pub queue: QueueId,
    pub queued: Queued,
}

/// What a report needs to know of a consumer.
pub(super) struct ConsumerView {
    pub queue: QueueId,
    pub unread: usize,
    pub unread_since: Mark,
    pub ever_polled: bool,
    pub is_worker: bool,
    pub unsettled: Vec<Yielded>,
}

/// A message that a stream has yielded.
pub(super) struct Yielded {
    pub tag: DeliveryTag,
    pub message: MessageId,
    pub delivered: Moment,
    /// `None` while a worker keeps it waiting.
    pub started: Option<Moment>,
}

#[derive(Default)]
pub(super) struct Consumers {
    consumers: SlotMap<ConsumerId, Consumer>,
    lines: SecondaryMap<QueueId, Line>,
    /// The consumers of each connection.
    clients: BTreeMap<ClientId, BTreeSet<ConsumerId>>,
}

impl Consumers {
    pub fn add(&mut self, client: ClientId, queue: QueueId, prefetch: u16) -> ConsumerId {
        let permits = match prefetch {
            0 => usize::MAX,
            limit => limit.into(),
        };
        let id = self.consumers.insert(Consumer {
            client,
            queue,
            unread: VecDeque::new(),
            unsettled: Slab::new(),
            prefetch: Arc::new(Semaphore::new(permits)),
            reserved: None,
            waker: None,
            ended: None,
            revoked: None,
            handles: 1,
            ever_polled: false,
            is_worker: false,
            unread_since: Mark::default(),
        });
        if client != ClientId::BACKEND {
            self.clients.entry(client).or_default().insert(id);
        }
        let line = self
            .lines
            .entry(queue)
            .expect("the queue exists")
            .or_default();
        line.members.insert(id);
        self.consumers[id].line_up(id, line);
        id
    }

    /// The backend's own id stands for every connection.
    pub fn of_client(&self, client: ClientId) -> Vec<ConsumerId> {
        if client == ClientId::BACKEND {
            return self.consumers.keys().collect();
        }
        Vec::from_iter(self.clients.get(&client).into_iter().flatten().copied())
    }

    /// Gives its consumers, which the caller must end.
    pub fn remove_queue(&mut self, queue: QueueId) -> Vec<ConsumerId> {
        Vec::from_iter(
            self.lines
                .remove(queue)
                .into_iter()
                .flat_map(|line| line.members),
        )
    }

    /// Takes the next consumer that has room out of the line. The caller must serve it.
    pub fn next_turn(&mut self, queue: QueueId) -> Option<Turn> {
        let line = self.lines.get_mut(queue)?;
        std::iter::from_fn(|| line.turns.pop_front()).find_map(|consumer| {
            let permit = self.consumers.get_mut(consumer)?.reserved.take()?;
            Some(Turn { consumer, permit })
        })
    }

    pub fn serve(&mut self, turn: Turn, queued: Queued, mark: Mark) -> Option<Wakeup> {
        let Turn {
            consumer: id,
            permit,
        } = turn;
        let consumer = &mut self.consumers[id];
        debug_assert!(consumer.ended.is_none(), "an ended stream was served");
        if consumer.unread.is_empty() {
            consumer.unread_since = mark;
        }
        consumer.unread.push_back(InFlight { queued, permit });
        consumer.line_up(id, &mut self.lines[consumer.queue]);
        consumer.waker.take().map(Wakeup::Stream)
    }

    #[inline]
    pub fn poll(
        &mut self,
        id: ConsumerId,
        waker: &Waker,
        redelivery: Redelivery,
        at: Moment,
    ) -> Polled {
        let consumer = &mut self.consumers[id];
        consumer.ever_polled = true;
        consumer.unread_since = at.mark;
        let Some(in_flight) = consumer.unread.pop_front() else {
            return match &consumer.ended {
                Some(ending) => Polled::Ended(ending.clone()),
                None => Polled::Empty(consumer.waker.replace(waker.clone())),
            };
        };
        let queued = in_flight.queued;
        if queued.redelivered && redelivery == Redelivery::Postpone {
            consumer.unread.push_front(in_flight);
            return Polled::Postponed;
        }
        consumer.handles += 1;
        let slot = consumer.unsettled.insert(Unsettled {
            in_flight,
            delivered: at,
            started: None,
        });
        let queue = consumer.queue;
        Polled::Message(
            DeliveryTag { consumer: id, slot },
            Delivery { queue, queued },
        )
    }

    /// The delivery, or why it has been taken back. In that case the tag is used up.
    pub fn claim(&mut self, tag: DeliveryTag) -> Result<Delivery, Ending> {
        let consumer = &self.consumers[tag.consumer];
        if let Some(ending) = consumer.revoked.clone() {
            self.drop_handle(tag.consumer);
            return Err(ending);
        }
        Ok(Delivery {
            queue: consumer.queue,
            queued: consumer.unsettled[tag.slot].in_flight.queued,
        })
    }

    /// Ends a delivery that [`Self::claim`] gave, and frees its prefetch slot.
    pub fn release(&mut self, tag: DeliveryTag) {
        let consumer = &mut self.consumers[tag.consumer];
        let in_flight = consumer.unsettled.remove(tag.slot).in_flight;
        // A consumer that was full keeps the permit for its next message, which comes to the same
        // as releasing it and acquiring it again.
        if consumer.reserved.is_none() && consumer.ended.is_none() {
            consumer.reserved = Some(in_flight.permit);
            self.lines[consumer.queue].turns.push_back(tag.consumer);
        }
        self.drop_handle(tag.consumer);
    }

    pub fn note_worker(&mut self, id: ConsumerId) {
        self.consumers[id].is_worker = true;
    }

    pub fn is_worker(&self, id: ConsumerId) -> bool {
        self.consumers[id].is_worker
    }

    /// Whether the delivery still stands. If not, nothing is noted.
    pub fn note_start(&mut self, tag: DeliveryTag, at: Moment) -> bool {
        let unsettled = self.consumers[tag.consumer].unsettled.get_mut(tag.slot);
        unsettled.map(|each| each.started = Some(at)).is_some()
    }

    pub fn is_open(&self, id: ConsumerId) -> bool {
        self.consumers[id].ended.is_none()
    }

    pub fn queue(&self, id: ConsumerId) -> QueueId {
        self.consumers[id].queue
    }

    /// Ends the stream, and gives what it had not yielded. A close overrides an earlier ending,
    /// since a stream yields nothing after one.
    pub fn end_stream(
        &mut self,
        id: ConsumerId,
        ending: Ending,
        wakeups: &mut Vec<Wakeup>,
    ) -> Vec<Queued> {
        let consumer = &mut self.consumers[id];
        if consumer.ended.is_none() || matches!(ending, Ending::Closed) {
            consumer.ended = Some(ending);
        }
        consumer.reserved = None;
        wakeups.extend(consumer.waker.take().map(Wakeup::Stream));
        let unread = std::mem::take(&mut consumer.unread);
        unread.into_iter().map(|unread| unread.queued).collect()
    }

    /// Takes back what the stream has yielded, in the order in which it joined its queue.
    pub fn revoke(&mut self, id: ConsumerId, ending: Ending) -> Vec<Queued> {
        let consumer = &mut self.consumers[id];
        consumer.revoked.get_or_insert(ending);
        let unsettled = consumer.unsettled.drain();
        let mut taken = Vec::from_iter(unsettled.map(|unsettled| unsettled.in_flight.queued));
        taken.sort_unstable_by_key(Queued::arrival);
        taken
    }

    /// Notes that the stream, or a delivery, is gone.
    pub fn drop_handle(&mut self, id: ConsumerId) {
        let consumer = &mut self.consumers[id];
        consumer.handles -= 1;
        if consumer.handles == 0 {
            self.remove(id);
        }
    }

    fn remove(&mut self, id: ConsumerId) {
        let consumer = self.consumers.remove(id).expect("it had a handle");
        debug_assert!(
            consumer.unread.is_empty() && consumer.unsettled.is_empty(),
            "a consumer took messages with it"
        );
        if let Some(own) = self.clients.get_mut(&consumer.client) {
            own.remove(&id);
            if own.is_empty() {
                self.clients.remove(&consumer.client);
            }
        }
        if let Some(line) = self.lines.get_mut(consumer.queue) {
            line.members.remove(&id);
            // Sweeping only when half the line has gone keeps the cost per consumer constant.
            if line.turns.len() > 2 * line.members.len() {
                line.turns.retain(|&id| self.consumers.contains_key(id));
            }
        }
    }

    pub fn yielded(&self, id: ConsumerId) -> impl Iterator<Item = Yielded> {
        let consumer = &self.consumers[id];
        (consumer.unsettled.iter()).map(move |(slot, each)| Yielded {
            tag: DeliveryTag { consumer: id, slot },
            message: each.in_flight.queued.message,
            delivered: each.delivered,
            started: (each.started).or((!consumer.is_worker).then_some(each.delivered)),
        })
    }

    pub fn views(&self) -> impl Iterator<Item = ConsumerView> {
        self.consumers.iter().map(|(id, consumer)| ConsumerView {
            queue: consumer.queue,
            unread: consumer.unread.len(),
            unread_since: consumer.unread_since,
            ever_polled: consumer.ever_polled,
            is_worker: consumer.is_worker,
            unsettled: self.yielded(id).collect(),
        })
    }

    /// A queue's messages in flight, each with the time at which it was started, if it has been.
    #[cfg(feature = "dashboard")]
    pub fn in_flight(&self, queue: QueueId) -> impl Iterator<Item = (MessageId, Option<Duration>)> {
        let members = (self.lines.get(queue).into_iter()).flat_map(|line| &line.members);
        members.flat_map(|&id| {
            let unread = (self.consumers[id].unread.iter()).map(|each| (each.queued.message, None));
            (self.yielded(id))
                .map(|each| (each.message, each.started.map(|at| at.now)))
                .chain(unread)
        })
    }

    #[cfg(test)]
    pub fn is_empty(&self) -> bool {
        let unused = |line: &Line| line.turns.is_empty() && line.members.is_empty();
        self.consumers.is_empty() && self.clients.is_empty() && self.lines.values().all(unused)
    }
}
