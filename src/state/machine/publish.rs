//! How a message gets into a queue.

use std::collections::BTreeMap;
use std::time::Duration;

use super::core::{Caller, State};
use crate::envelope::NO_HEADERS;
use crate::queue::{validate_broker_delay, validate_name};
use crate::state::event::EventKind;
use crate::state::fault::{InjectedFault, Op};
use crate::state::faults::CallKind;
use crate::state::ids::{MessageId, QueueId};
use crate::state::journal::Detail;
use crate::state::timers::Purpose;
use crate::{Envelope, Error, Result};

/// An envelope offered to the broker.
#[derive(Clone, Copy)]
pub(crate) struct Submission<'a> {
    pub envelope: &'a Envelope,
    pub delay: Option<Duration>,
    pub purpose: Purpose,
}

impl<'a> Submission<'a> {
    #[inline]
    pub fn publish(envelope: &'a Envelope, delay: Option<Duration>) -> Self {
        let purpose = Purpose::Publish;
        Self {
            envelope,
            delay,
            purpose,
        }
    }

    pub fn after(envelope: &'a Envelope, delay: Duration, purpose: Purpose) -> Self {
        let delay = Some(delay);
        Self {
            envelope,
            delay,
            purpose,
        }
    }
}

impl State {
    /// `Backend::publish` and `Backend::defer`.
    pub fn publish(&mut self, caller: Caller, submission: Submission<'_>) -> Result<()> {
        self.connections.check(caller.client)?;
        let known = self.admit(submission, NO_HEADERS)?;
        let (op, kind) = match submission.purpose {
            Purpose::Deferral => (Op::Defer, EventKind::Held),
            Purpose::Publish | Purpose::Retry => (Op::Publish, EventKind::Published),
        };
        let name = submission.envelope.queue.as_str();
        let failure = self
            .faults
            .on_call(op, CallKind::Backend, caller.fault, [name]);
        if !failure.is_some_and(|failure| failure.prevents_effect()) {
            let queue = known.unwrap_or_else(|| self.create_queue(name));
            let message = self.accept(queue, submission);
            self.record(kind, queue, message, submission.delay.map(Detail::Delay));
        }
        failure.map_or(Ok(()), |failure| {
            Err(self.fail(failure, submission.envelope))
        })
    }

    /// Checks all that can stop a submission, faults aside. Gives its queue, if that exists yet.
    #[inline]
    pub(super) fn admit(
        &mut self,
        submission: Submission<'_>,
        delivered_headers: &BTreeMap<String, String>,
    ) -> Result<Option<QueueId>> {
        let name = &submission.envelope.queue;
        let known = self.queues.find(name);
        if known.is_none() {
            validate_name(name)?;
        }
        submission.envelope.validate_contents(delivered_headers)?;
        if self.settings.strict {
            submission.delay.map_or(Ok(()), validate_broker_delay)?;
        }
        known.map_or_else(|| self.look_up(name), |queue| Ok(Some(queue)))
    }

    /// Stores the message, and schedules it or dispatches it.
    #[inline]
    pub(super) fn accept(&mut self, queue: QueueId, submission: Submission<'_>) -> MessageId {
        let Submission {
            envelope,
            delay,
            purpose,
        } = submission;
        let message = self.store(queue, envelope);
        if let Some(delay) = delay.filter(|delay| !delay.is_zero()) {
            self.timers.start(queue, message, purpose, self.now, delay);
            self.queues.delay_began(queue);
        } else {
            self.queues.enqueue(queue, message, envelope.priority);
            self.dispatch(queue);
        }
        message
    }

    /// Puts a failure in the history, and gives the caller's error.
    pub(super) fn fail(&mut self, failure: InjectedFault, about: &Envelope) -> Error {
        self.journal
            .record_fault(self.now, about, failure.summary());
        self.watches.note_change();
        Error::backend(failure)
    }
}
