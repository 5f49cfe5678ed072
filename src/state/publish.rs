//! How a message gets into a queue.

use std::sync::Arc;
use std::time::Duration;

use super::fault::Op;
use super::history::Detail;
use super::queue::QueueId;
use super::{EventKind, Lineage, Message, Purpose, State};
use crate::queue::validate_broker_delay;
use crate::{Envelope, Result};

/// An envelope offered to the broker.
#[derive(Clone, Copy)]
pub(crate) struct Submission<'a> {
    pub envelope: &'a Envelope,
    pub delay: Option<Duration>,
    pub purpose: Purpose,
}

impl State {
    /// `Backend::publish` and `Backend::defer`.
    pub fn publish(&mut self, submission: Submission<'_>) -> Result<()> {
        self.check_connected()?;
        let known = self.admit(submission)?;
        let (op, kind) = match submission.purpose {
            Purpose::Deferral => (Op::Defer, EventKind::Held),
            Purpose::Publish | Purpose::Retry => (Op::Publish, EventKind::Published),
        };
        let name = submission.envelope.queue.as_str();
        let failure = self.faults.on_call(op, [name]);

        if !failure.is_some_and(|failure| failure.prevents_effect()) {
            let queue = known.unwrap_or_else(|| self.find_or_create(name));
            let lineage = Lineage(self.next_serial());
            let message = self.keep(queue, submission.envelope, lineage);
            self.record(kind, &message.envelope, Detail::delay(submission.delay));
            self.queues[queue]
                .published
                .add(&message.envelope, &mut self.store);
            self.accept(queue, message, submission);
        }
        failure.map_or(Ok(()), |failure| {
            let envelope = self
                .store
                .insert(submission.envelope, Arc::new(name.to_owned()));
            let error = self.record_failure(failure, &envelope);
            self.store.release(envelope);
            Err(error)
        })
    }

    /// Checks all that can stop a submission, faults aside. Gives its queue, if that exists yet.
    pub(super) fn admit(&mut self, submission: Submission<'_>) -> Result<Option<QueueId>> {
        submission.envelope.validate()?;
        if self.settings.strict {
            submission.delay.map_or(Ok(()), validate_broker_delay)?;
        }
        self.look_up(&submission.envelope.queue)
    }

    pub(super) fn keep(
        &mut self,
        queue: QueueId,
        envelope: &Envelope,
        lineage: Lineage,
    ) -> Message {
        let name = Arc::clone(&self.queues[queue].name);
        let envelope = self.store.insert(envelope, name);
        Message { envelope, lineage }
    }

    pub(super) fn accept(&mut self, queue: QueueId, message: Message, submission: Submission<'_>) {
        match submission.delay.filter(|delay| !delay.is_zero()) {
            Some(delay) => self.schedule(queue, message, delay, submission.purpose),
            None => {
                self.enqueue(queue, message);
                self.dispatch(queue);
            }
        }
    }

    /// The one way into a backlog, for plain, delayed and deferred messages alike.
    pub(super) fn enqueue(&mut self, queue: QueueId, message: Message) {
        let queue = &mut self.queues[queue];
        let rank = self.store.priority(&message.envelope).min(queue.top_rank);
        queue.backlog.insert(message, rank);
        self.load.message_entered(queue);
    }
}
