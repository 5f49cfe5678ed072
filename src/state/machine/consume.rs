//! Streams.

use std::sync::Arc;
use std::task::Waker;

use super::core::{Caller, Outcome, State};
use crate::state::consumers::{DeliveryTag, Ending, Polled, Redelivery};
use crate::state::event::EventKind;
use crate::state::fault::Op;
use crate::state::faults::CallKind;
use crate::state::ids::ConsumerId;
use crate::{Envelope, Error, QueueConfig, Result};

/// A delivery, as the state machine hands it out.
pub(crate) struct Delivered {
    pub tag: DeliveryTag,
    pub envelope: Envelope,
    pub redelivered: bool,
    /// Whether its stream was already known to be a worker's.
    pub is_for_worker: bool,
    /// What its holder has said went wrong.
    pub failure: Option<Failure>,
}

#[derive(Clone)]
pub(crate) struct Failure {
    pub text: Arc<str>,
    /// It says no more than how long the job is deferred for.
    pub is_a_deferral: bool,
}

/// The answer to a stream's poll.
pub(crate) enum Next {
    Delivery(Delivered),
    /// The waker is registered. The one it replaced is returned, to be dropped outside the lock.
    Empty {
        replaced: Option<Waker>,
    },
    Postponed,
    /// The stream's last item, if it has one. The consumer must not be named again.
    End(Option<Error>),
}

impl State {
    /// Starts a consumer. `None` stands for a stream that has already ended.
    pub fn consume(&mut self, caller: Caller, config: &QueueConfig) -> Result<Option<ConsumerId>> {
        if self.connections.is_closed(caller.client) && !self.settings.strict {
            return Ok(None);
        }
        self.connections.check(caller.client)?;
        config.validate()?;
        let name = config.name.as_str();
        let known = self.look_up(name)?;
        let failure = (self.faults).on_call(Op::Consume, CallKind::Backend, caller.fault, [name]);
        if let Some(failure) = failure.filter(|failure| failure.prevents_effect()) {
            return Err(Error::backend(failure));
        }

        let queue = known.unwrap_or_else(|| self.create_queue(name));
        let consumer = self.consumers.add(caller.client, queue, config.prefetch);
        self.queues.consumer_entered(queue);
        self.dispatch(queue);
        self.watches.note_change();
        let Some(failure) = failure else {
            return Ok(Some(consumer));
        };
        // The consumer has started and been served, but its stream never reaches the caller.
        self.drop_stream(consumer);
        Err(Error::backend(failure))
    }

    #[inline]
    pub fn next(&mut self, consumer: ConsumerId, waker: &Waker, redelivery: Redelivery) -> Next {
        match self
            .consumers
            .poll(consumer, waker, redelivery, self.moment())
        {
            Polled::Message(tag, delivery) => {
                let message = delivery.queued.message;
                self.record(EventKind::Delivered, delivery.queue, message, None);
                Next::Delivery(Delivered {
                    tag,
                    envelope: self.journal.envelope(message),
                    redelivered: delivery.queued.redelivered,
                    is_for_worker: self.consumers.is_worker(consumer),
                    failure: None,
                })
            }
            Polled::Empty(replaced) => Next::Empty { replaced },
            Polled::Postponed => Next::Postponed,
            Polled::Ended(ending) => {
                self.consumers.drop_handle(consumer);
                Next::End(match ending {
                    Ending::Closed => None,
                    Ending::Disconnected => Some(Error::Disconnected),
                    Ending::QueueDeleted(name) => Some(Error::UnknownQueue(name.to_string())),
                })
            }
        }
    }

    pub fn drop_stream(&mut self, consumer: ConsumerId) {
        if self.consumers.is_open(consumer) {
            self.end_stream(consumer, Ending::Closed, Outcome::Unread("stream dropped"));
            self.dispatch(self.consumers.queue(consumer));
        }
        self.consumers.drop_handle(consumer);
    }
}
