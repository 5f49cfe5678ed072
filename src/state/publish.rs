//! How a message gets into a queue.

use std::sync::Arc;
use std::time::Duration;

use super::fault::Op;
use super::history::Detail;
use super::queue::QueueId;
use super::{EventKind, Lineage, Message, Purpose, State};
use crate::queue::validate_broker_delay;
use crate::{Envelope, Result};

/// An envelope offered to the broker. It is validated when this is made, so outside the lock, but
/// the verdict waits its turn among the call's possible errors.
pub(crate) struct Submission {
    envelope: Result<Arc<Envelope>>,
    delay: Option<Duration>,
    pub(super) purpose: Purpose,
}

impl Submission {
    pub fn new(envelope: Envelope, delay: Option<Duration>, purpose: Purpose) -> Self {
        Self {
            envelope: envelope.validate().map(|()| Arc::new(envelope)),
            delay,
            purpose,
        }
    }
}

/// A submission that nothing but a fault can stop.
pub(super) struct Admitted {
    envelope: Arc<Envelope>,
    pub delay: Option<Duration>,
    pub purpose: Purpose,
    queue: Option<QueueId>,
}

impl State {
    /// `Backend::publish` and `Backend::defer`.
    pub fn publish(&mut self, submission: Submission) -> Result<()> {
        self.check_connected()?;
        let admitted = self.admit(submission)?;
        let (op, kind) = match admitted.purpose {
            Purpose::Deferral => (Op::Defer, EventKind::Held),
            Purpose::Publish | Purpose::Retry => (Op::Publish, EventKind::Published),
        };
        let envelope = Arc::clone(&admitted.envelope);
        let Some(failure) = self.faults.on_call(op, [envelope.queue.as_str()]) else {
            self.accept_published(admitted, envelope, kind);
            return Ok(());
        };
        if !failure.prevents_effect() {
            self.accept_published(admitted, Arc::clone(&envelope), kind);
        }
        Err(self.record_failure(failure, envelope))
    }

    fn accept_published(&mut self, admitted: Admitted, envelope: Arc<Envelope>, kind: EventKind) {
        self.record(kind, Arc::clone(&envelope), Detail::delay(admitted.delay));
        let lineage = Lineage(self.next_serial());
        let queue = self.accept(admitted, lineage);
        self.queues[queue].published.push(envelope);
    }

    pub(super) fn admit(&self, submission: Submission) -> Result<Admitted> {
        let envelope = submission.envelope?;
        if self.settings.strict {
            submission.delay.map_or(Ok(()), validate_broker_delay)?;
        }
        Ok(Admitted {
            queue: self.look_up(&envelope.queue)?,
            envelope,
            delay: submission.delay,
            purpose: submission.purpose,
        })
    }

    pub(super) fn accept(&mut self, admitted: Admitted, lineage: Lineage) -> QueueId {
        let envelope = admitted.envelope;
        let queue = admitted
            .queue
            .unwrap_or_else(|| self.find_or_create(&envelope.queue));
        let message = Message { envelope, lineage };
        match admitted.delay.filter(|delay| !delay.is_zero()) {
            Some(delay) => self.schedule(queue, message, delay, admitted.purpose),
            None => {
                self.enqueue(queue, message);
                self.dispatch(queue);
            }
        }
        queue
    }

    /// The one way into a backlog, for plain, delayed and deferred messages alike.
    pub(super) fn enqueue(&mut self, queue: QueueId, message: Message) {
        let queue = &mut self.queues[queue];
        let rank = message.envelope.priority.min(queue.top_rank);
        queue.backlog.insert(message, rank);
        self.load.message_entered(queue);
    }
}
