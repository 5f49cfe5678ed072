//! The ways in which a handler ends a delivery.

use super::consume::{Delivered, Failure};
use super::core::{Outcome, State};
use super::publish::Submission;
use crate::admin::INTERRUPTIONS_HEADER;
use crate::state::comebacks::Blame;
use crate::state::consumers::{Delivery, DeliveryTag, Ending};
use crate::state::event::EventKind;
use crate::state::fault::{Mode, Op};
use crate::state::faults::CallKind;
use crate::state::ids::{ClientId, QueueId};
use crate::state::journal::Detail;
use crate::state::timers::Purpose;
use crate::{Envelope, Error, Result};

#[derive(Clone, Copy)]
pub(crate) enum Settle<'a> {
    Ack,
    /// A retry or a deferral.
    Replace(Submission<'a>),
    DeadLetter(&'a str),
    Requeue,
}

impl Settle<'_> {
    pub fn op(self) -> Op {
        match self {
            Self::Ack => Op::Ack,
            Self::Replace(next) if next.purpose == Purpose::Deferral => Op::Defer,
            Self::Replace(_) => Op::Retry,
            Self::DeadLetter(_) => Op::DeadLetter,
            Self::Requeue => Op::Requeue,
        }
    }
}

/// How a delivery came to be dropped unsettled.
#[derive(Clone, Copy)]
pub(crate) enum Dropped {
    Normally,
    InPanic,
}

impl State {
    /// `forced` is a fault for this call alone.
    pub fn settle(
        &mut self,
        delivered: &Delivered,
        settle: Settle<'_>,
        forced: Option<Mode>,
    ) -> Result<()> {
        // An outage revokes every delivery, so one that stands also shows that there is none.
        let delivery = match (self.consumers.claim(delivered.tag), settle) {
            (Ok(delivery), _) => delivery,
            // Closing its connection has put it back already.
            (Err(Ending::Closed), Settle::Requeue) => return Ok(()),
            (Err(Ending::Closed), _) => return Err(Error::ShutDown),
            (Err(Ending::Disconnected), _) => return Err(Error::Disconnected),
            // A real broker takes no notice of these two.
            (Err(Ending::QueueDeleted(_)), Settle::Ack | Settle::Requeue) => return Ok(()),
            (Err(Ending::QueueDeleted(name)), _) => {
                return Err(Error::UnknownQueue(name.to_string()));
            }
        };
        let target = match self.check(delivered, settle) {
            Ok(target) => target,
            Err(error) => {
                let outcome = match error {
                    Error::ShutDown => self.unsettled("settled after close", Blame::Other),
                    _ => Outcome::put_back(error.to_string()),
                };
                self.finish(delivered.tag, delivery, outcome);
                return Err(error);
            }
        };
        let queue = [delivered.envelope.queue.as_str()];
        let Some(failure) = self
            .faults
            .on_call(settle.op(), CallKind::Settle, forced, queue)
        else {
            let outcome = self.send_on(delivered, settle, target);
            self.finish(delivered.tag, delivery, outcome);
            return Ok(());
        };

        match (failure.mode, settle) {
            (Mode::AfterEffect, _) => {
                let outcome = self.send_on(delivered, settle, target);
                self.finish(delivered.tag, delivery, outcome);
                return Err(self.fail(failure, &delivered.envelope));
            }
            (Mode::BeforeAck, Settle::DeadLetter(reason)) => {
                let queue = delivery.queue;
                let copy = self.store(queue, &delivered.envelope);
                let reason = Detail::reason(reason.to_owned());
                self.record(EventKind::DeadLettered, queue, copy, reason);
            }
            (Mode::BeforeAck, _) => drop(self.send_on(delivered, settle, target)),
            (Mode::NoEffect, _) => {}
        }
        let error = self.fail(failure, &delivered.envelope);
        self.finish(delivered.tag, delivery, Outcome::put_back("settle failed"));
        Err(error)
    }

    pub fn drop_delivery(&mut self, tag: DeliveryTag, dropped: Dropped) {
        if let Ok(delivery) = self.consumers.claim(tag) {
            let outcome = match dropped {
                Dropped::Normally => self.unsettled("dropped unsettled", Blame::Other),
                Dropped::InPanic => self.unsettled("dropped unsettled in a panic", Blame::Panic),
            };
            self.journal.note_drop(delivery.queue, self.watches.mark());
            self.finish(tag, delivery, outcome);
        }
    }

    /// Checks all that can stop a settle, faults aside. Gives a successor's queue, if it exists.
    fn check(&mut self, delivered: &Delivered, settle: Settle<'_>) -> Result<Option<QueueId>> {
        let closed = self.connections.is_closed(ClientId::BACKEND);
        match settle {
            Settle::Requeue => Ok(None),
            Settle::Ack if !self.settings.strict => Ok(None),
            _ if closed => Err(Error::ShutDown),
            Settle::Replace(next) => self.admit(next, &delivered.envelope.headers),
            Settle::Ack | Settle::DeadLetter(_) => Ok(None),
        }
    }

    /// Sends the successor, if there is one, and says how the original is to end.
    fn send_on(
        &mut self,
        delivered: &Delivered,
        settle: Settle<'_>,
        target: Option<QueueId>,
    ) -> Outcome {
        match settle {
            Settle::Ack => Outcome::Ended(EventKind::Succeeded, None),
            Settle::Requeue => Outcome::PutBack(None, Blame::Other),
            Settle::DeadLetter(reason) => {
                Outcome::Ended(EventKind::DeadLettered, Detail::reason(reason.to_owned()))
            }
            Settle::Replace(next) => {
                let queue = target.unwrap_or_else(|| self.create_queue(&next.envelope.queue));
                Outcome::Replaced {
                    kind: match next.purpose {
                        Purpose::Deferral => EventKind::Deferred,
                        Purpose::Retry | Purpose::Publish => EventKind::Retried,
                    },
                    detail: next
                        .delay
                        .map(|delay| match cause(delivered, next.envelope) {
                            Some(cause) if cause.is_a_deferral => {
                                Detail::Deferral(delay, cause.text.into())
                            }
                            Some(cause) => Detail::Both(delay, cause.text.into()),
                            None => Detail::Delay(delay),
                        }),
                    successor: self.accept(queue, next),
                }
            }
        }
    }

    fn unsettled(&self, reason: &'static str, blame: Blame) -> Outcome {
        if self.settings.requeue_on_drop {
            Outcome::PutBack(Detail::reason(reason), blame)
        } else {
            Outcome::Ended(EventKind::Abandoned, Detail::reason(reason))
        }
    }

    fn finish(&mut self, tag: DeliveryTag, delivery: Delivery, outcome: Outcome) {
        self.consumers.release(tag);
        self.end_delivery(delivery, outcome);
        self.dispatch(delivery.queue);
    }
}

/// Why a job is being replaced by `next`, as far as the broker can tell.
fn cause(delivered: &Delivered, next: &Envelope) -> Option<Failure> {
    delivered.failure.clone().or_else(|| {
        let count = next.headers.get(INTERRUPTIONS_HEADER)?;
        let is_raised = delivered.envelope.headers.get(INTERRUPTIONS_HEADER) != Some(count);
        is_raised.then(|| Failure {
            text: format!("sent round to count interruption {count}"),
            is_a_deferral: false,
        })
    })
}
