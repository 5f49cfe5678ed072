//! The ways in which a delivery ends.

use std::sync::Arc;
use std::time::Duration;

use super::backlog::Placed;
use super::consume::InFlight;
use super::fault::{Mode, Op};
use super::history::Detail;
use super::publish::Admitted;
use super::queue::{DeadLetter, QueueId};
use super::{ConsumerId, EventKind, Message, Purpose, State, Submission};
use crate::{Error, Result};

slotmap::new_key_type! {
    /// Names a yielded delivery. It stops being valid when the connection is lost.
    pub(crate) struct Ticket;
}

pub(super) struct Held {
    pub message: InFlight,
    pub consumer: ConsumerId,
    pub queue: QueueId,
    pub since: Duration,
}

/// What a consumer asks for. `N` is the next message, before and after it is admitted.
pub(crate) enum Settle<N = Submission> {
    Ack,
    /// A retry or a deferral.
    Replace(N),
    DeadLetter(String),
    Requeue,
}

impl Settle<Admitted> {
    fn op(&self) -> Op {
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
    pub fn settle(&mut self, ticket: Ticket, settle: Settle) -> Result<()> {
        // An outage voids every ticket, so a valid one also shows that there is none.
        let held = self.held.remove(ticket).ok_or(Error::Disconnected)?;
        if self.closed && !self.allowed_after_close(&settle) {
            self.let_go(held, "settled after close");
            return Err(Error::ShutDown);
        }
        let settle = match self.admit_settle(settle) {
            Ok(settle) => settle,
            Err(error) => {
                self.give_back(held, Detail::reason(error.to_string()));
                return Err(error);
            }
        };

        let original = &held.message.placed.message.envelope;
        let Some(failure) = self.faults.on_settle(settle.op(), &original.queue) else {
            self.carry_out(held, settle);
            return Ok(());
        };
        let original = Arc::clone(original);
        if failure.mode == Mode::AfterEffect {
            self.carry_out(held, settle);
            return Err(self.record_failure(failure, original));
        }
        if failure.mode == Mode::BeforeAck {
            self.store(&held, settle);
        }
        let error = self.record_failure(failure, original);
        self.give_back(held, Detail::reason("settle failed"));
        Err(error)
    }

    pub fn drop_delivery(&mut self, ticket: Ticket) {
        if let Some(held) = self.held.remove(ticket) {
            self.let_go(held, "dropped unsettled");
        }
    }

    fn allowed_after_close(&self, settle: &Settle) -> bool {
        match settle {
            Settle::Ack => !self.settings.strict,
            Settle::Requeue => true,
            Settle::Replace(_) | Settle::DeadLetter(_) => false,
        }
    }

    fn admit_settle(&self, settle: Settle) -> Result<Settle<Admitted>> {
        Ok(match settle {
            Settle::Ack => Settle::Ack,
            Settle::Replace(next) => Settle::Replace(self.admit(next)?),
            Settle::DeadLetter(reason) => Settle::DeadLetter(reason),
            Settle::Requeue => Settle::Requeue,
        })
    }

    fn carry_out(&mut self, held: Held, settle: Settle<Admitted>) {
        let queue = held.queue;
        match &settle {
            Settle::Requeue => self.give_back(held, None),
            Settle::Ack => {
                let envelope = self.finish(held).envelope;
                self.queues[queue].acked.push(Arc::clone(&envelope));
                self.queues[queue].succeeded.push(Arc::clone(&envelope));
                self.record(EventKind::Succeeded, envelope, None);
            }
            Settle::DeadLetter(_) => {
                self.store(&held, settle);
                self.finish(held);
            }
            Settle::Replace(next) => {
                let kind = match next.purpose {
                    Purpose::Deferral => EventKind::Deferred,
                    Purpose::Retry | Purpose::Publish => EventKind::Retried,
                };
                let detail = Detail::delay(next.delay);
                self.store(&held, settle);
                let original = self.retire(held);
                self.watches.count_comeback(&original);
                self.queues[queue]
                    .acked
                    .push(Arc::clone(&original.envelope));
                self.record(kind, original.envelope, detail);
            }
        }
    }

    /// The part of a settle that comes before its ack.
    fn store(&mut self, held: &Held, settle: Settle<Admitted>) {
        let original = &held.message.placed.message;
        match settle {
            Settle::Ack | Settle::Requeue => {}
            Settle::Replace(next) => drop(self.accept(next, original.lineage)),
            Settle::DeadLetter(reason) => {
                let envelope = Arc::clone(&original.envelope);
                let detail = Detail::reason(reason.clone());
                self.record(EventKind::DeadLettered, Arc::clone(&envelope), detail);
                let dead_letters = &mut self.queues[held.queue].dead_letters;
                dead_letters.push(DeadLetter { envelope, reason });
            }
        }
    }

    /// Ends a delivery that was not settled.
    fn let_go(&mut self, held: Held, reason: &'static str) {
        if self.settings.requeue_on_drop {
            return self.give_back(held, Detail::reason(reason));
        }
        let queue = held.queue;
        let envelope = self.finish(held).envelope;
        self.queues[queue].abandoned.push(Arc::clone(&envelope));
        self.record(EventKind::Abandoned, envelope, Detail::reason(reason));
    }

    pub(super) fn give_back(&mut self, held: Held, why: Option<Box<Detail>>) {
        let queue = held.queue;
        let placed = self.free_slot(held);
        self.watches.count_comeback(&placed.message);
        self.put_back(queue, placed, why);
        self.dispatch(queue);
    }

    /// Takes a message out of its queue, with nothing to follow from it.
    fn finish(&mut self, held: Held) -> Message {
        let message = self.retire(held);
        self.watches.count_finished(message.lineage);
        message
    }

    fn retire(&mut self, held: Held) -> Message {
        let queue = held.queue;
        let placed = self.free_slot(held);
        self.load.message_left(&mut self.queues[queue]);
        self.dispatch(queue);
        placed.message
    }

    fn free_slot(&mut self, held: Held) -> Placed {
        if let Some(consumer) = self.consumers.get_mut(held.consumer) {
            let turns = &mut self.queues[held.queue].turns;
            consumer.release(held.consumer, held.message.permit, turns);
        }
        held.message.placed
    }
}
