//! The ways in which a delivery ends.

use std::time::Duration;

use super::backlog::Placed;
use super::consume::InFlight;
use super::fault::{Mode, Op};
use super::history::{Detail, event};
use super::queue::{DeadLetter, QueueId};
use super::{ConsumerId, EventKind, Message, Purpose, State, Submission};
use crate::{Error, Result};

slotmap::new_key_type! {
    /// Names a yielded delivery. It stops being valid when the connection is lost.
    pub(crate) struct Ticket;
}

pub(super) struct Held {
    pub in_flight: InFlight,
    pub consumer: ConsumerId,
    pub queue: QueueId,
    pub since: Duration,
}

impl Held {
    pub fn message(&self) -> &Message {
        &self.in_flight.placed.message
    }
}

#[derive(Clone, Copy)]
pub(crate) enum Settle<'a> {
    Ack,
    /// A retry or a deferral.
    Replace(Submission<'a>),
    DeadLetter(&'a str),
    Requeue,
}

impl Settle<'_> {
    fn op(self) -> Op {
        match self {
            Self::Ack => Op::Ack,
            Self::Replace(next) if next.purpose == Purpose::Deferral => Op::Defer,
            Self::Replace(_) => Op::Retry,
            Self::DeadLetter(_) => Op::DeadLetter,
            Self::Requeue => Op::Requeue,
        }
    }
}

impl State {
    pub fn settle(&mut self, ticket: Ticket, settle: Settle<'_>) -> Result<()> {
        // An outage voids every ticket, so a valid one also shows that there is none.
        let Some(held) = self.held.remove(ticket) else {
            return Err(Error::Disconnected);
        };
        if self.closed && !self.allowed_after_close(settle) {
            self.let_go(held, "settled after close");
            return Err(Error::ShutDown);
        }
        if let Settle::Replace(next) = settle {
            if let Err(error) = self.admit(next) {
                self.give_back(held, Detail::reason(error.to_string()));
                return Err(error);
            }
        }
        let Some(failure) = self
            .faults
            .on_settle(settle.op(), &self.queues[held.queue].name)
        else {
            self.carry_out(held, settle);
            return Ok(());
        };

        if failure.mode == Mode::AfterEffect {
            let original = self.store.share(&held.message().envelope);
            self.carry_out(held, settle);
            let error = self.record_failure(failure, &original);
            self.store.release(original);
            return Err(error);
        }
        if failure.mode == Mode::BeforeAck {
            self.send_on(&held, settle);
        }
        let error = self.record_failure(failure, &held.message().envelope);
        self.give_back(held, Detail::reason("settle failed"));
        Err(error)
    }

    pub fn drop_delivery(&mut self, ticket: Ticket) {
        if let Some(held) = self.held.remove(ticket) {
            self.let_go(held, "dropped unsettled");
        }
    }

    fn allowed_after_close(&self, settle: Settle<'_>) -> bool {
        match settle {
            Settle::Ack => !self.settings.strict,
            Settle::Requeue => true,
            Settle::Replace(_) | Settle::DeadLetter(_) => false,
        }
    }

    fn carry_out(&mut self, held: Held, settle: Settle<'_>) {
        let original = held.message();
        let queue = &mut self.queues[held.queue];
        match settle {
            Settle::Requeue => return self.give_back(held, None),
            Settle::Ack => {
                queue.acked.add(&original.envelope, &mut self.store);
                queue.succeeded.add(&original.envelope, &mut self.store);
                self.record(EventKind::Succeeded, &original.envelope, None);
                self.watches.count_finished(original);
            }
            Settle::DeadLetter(_) => {
                self.send_on(&held, settle);
                self.watches.count_finished(original);
            }
            Settle::Replace(next) => {
                let kind = match next.purpose {
                    Purpose::Deferral => EventKind::Deferred,
                    Purpose::Retry | Purpose::Publish => EventKind::Retried,
                };
                queue.acked.add(&original.envelope, &mut self.store);
                self.send_on(&held, settle);
                self.record(kind, &original.envelope, Detail::delay(next.delay));
                self.count_comeback(original, kind, None);
            }
        }
        self.retire(held);
    }

    /// The part of a settle that comes before its ack.
    fn send_on(&mut self, held: &Held, settle: Settle<'_>) {
        let original = held.message();
        match settle {
            Settle::Ack | Settle::Requeue => {}
            Settle::Replace(next) => {
                let queue = self.find_or_create(&next.envelope.queue);
                let message = self.keep(queue, next.envelope, original.lineage);
                self.accept(queue, message, next);
            }
            Settle::DeadLetter(reason) => {
                let detail = Detail::reason(reason.to_owned());
                self.record(EventKind::DeadLettered, &original.envelope, detail);
                self.queues[held.queue].dead_letters.push(DeadLetter {
                    envelope: self.store.share(&original.envelope),
                    reason: reason.to_owned(),
                });
            }
        }
    }

    /// Ends a delivery that was not settled.
    fn let_go(&mut self, held: Held, reason: &'static str) {
        if self.settings.requeue_on_drop {
            return self.give_back(held, Detail::reason(reason));
        }
        let message = held.message();
        (self.queues[held.queue].abandoned).add(&message.envelope, &mut self.store);
        self.record(
            EventKind::Abandoned,
            &message.envelope,
            Detail::reason(reason),
        );
        self.watches.count_finished(message);
        self.retire(held);
    }

    pub(super) fn give_back(&mut self, held: Held, why: Option<Box<Detail>>) {
        self.count_comeback(held.message(), EventKind::Requeued, why.as_deref());
        let queue = held.queue;
        let placed = self.free_slot(held);
        self.put_back(queue, placed, why);
        self.dispatch(queue);
    }

    fn count_comeback(&mut self, message: &Message, kind: EventKind, why: Option<&Detail>) {
        let latest = || event(self.now, kind, self.store.envelope(&message.envelope), why);
        self.watches.count_comeback(message, latest);
    }

    /// Takes a message out of its queue for good.
    fn retire(&mut self, held: Held) {
        let queue = held.queue;
        let placed = self.free_slot(held);
        self.store.release(placed.message.envelope);
        self.load.message_left(&mut self.queues[queue]);
        self.dispatch(queue);
    }

    fn free_slot(&mut self, held: Held) -> Placed {
        if let Some(consumer) = self.consumers.get_mut(held.consumer) {
            let turns = &mut self.queues[held.queue].turns;
            consumer.release(held.consumer, held.in_flight.permit, turns);
        }
        held.in_flight.placed
    }
}
