//! The ways in which a handler ends a delivery.

use std::sync::Arc;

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
use crate::state::journal::{Detail, FailedAttempt};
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
        let delivery = match (self.claim(delivered.tag), settle) {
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
                    _ => self.refused(delivery, error.to_string()),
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
            self.carry_out(delivered, delivery, settle, target);
            return Ok(());
        };

        match (failure.mode, settle) {
            (Mode::AfterEffect, _) => {
                self.carry_out(delivered, delivery, settle, target);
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
        let outcome = self.refused(delivery, "settle failed".to_owned());
        self.finish(delivered.tag, delivery, outcome);
        Err(error)
    }

    pub fn drop_delivery(&mut self, tag: DeliveryTag, dropped: Dropped) {
        if let Ok(delivery) = self.claim(tag) {
            let outcome = match dropped {
                Dropped::Normally => self.unsettled("dropped unsettled", Blame::Other),
                Dropped::InPanic => self.unsettled("dropped unsettled in a panic", Blame::Panic),
            };
            self.journal.note_drop(delivery.queue, self.watches.mark());
            self.finish(tag, delivery, outcome);
        }
    }

    fn claim(&mut self, tag: DeliveryTag) -> Result<Delivery, Ending> {
        (self.consumers.claim(tag)).inspect_err(|_| drop(self.lost_runs.remove(&tag)))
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

    fn carry_out(
        &mut self,
        delivered: &Delivered,
        delivery: Delivery,
        settle: Settle<'_>,
        target: Option<QueueId>,
    ) {
        if let Some(attempt) = self.failed_attempt(delivered, settle) {
            (self.journal).note_failure(delivery.queue, attempt, self.watches.mark());
        }
        let outcome = self.send_on(delivered, settle, target);
        self.finish(delivered.tag, delivery, outcome);
    }

    fn failed_attempt(&self, delivered: &Delivered, settle: Settle<'_>) -> Option<FailedAttempt> {
        let reason = (delivered.failure.as_ref()).map(|failure| Arc::clone(&failure.text));
        Some(match settle {
            Settle::Ack => return None,
            Settle::DeadLetter(reason) => FailedAttempt::DeadLettered(reason.into()),
            // A worker notes each failure, so it is only giving this job back.
            _ if reason.is_none() && self.consumers.is_worker(delivered.tag.consumer) => {
                return None;
            }
            Settle::Replace(next) if next.purpose == Purpose::Deferral => {
                FailedAttempt::Deferred(next.delay.unwrap_or_default())
            }
            Settle::Replace(_) => FailedAttempt::Retried(reason),
            Settle::Requeue => FailedAttempt::PutBack(reason),
        })
    }

    /// How a delivery ends whose settle has failed.
    fn refused(&mut self, delivery: Delivery, reason: String) -> Outcome {
        let attempt = FailedAttempt::PutBack(Some(reason.as_str().into()));
        (self.journal).note_failure(delivery.queue, attempt, self.watches.mark());
        Outcome::put_back(reason)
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
                let successor = self.accept(queue, next);
                let detail = (next.delay).map(|delay| match cause(delivered, next.envelope) {
                    Some(cause) if cause.is_a_deferral => Detail::Deferral(delay, cause.text),
                    Some(cause) => Detail::Both(delay, cause.text),
                    None => Detail::Delay(delay),
                });
                #[cfg(feature = "dashboard")]
                self.journal.explain_delay(successor, detail.as_ref());
                Outcome::Replaced {
                    kind: match next.purpose {
                        Purpose::Deferral => EventKind::Deferred,
                        Purpose::Retry | Purpose::Publish => EventKind::Retried,
                    },
                    detail,
                    successor,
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
            text: format!("sent round to count interruption {count}").into(),
            is_a_deferral: false,
        })
    })
}
