//! The parts joined, and the few steps that the calls are made of.

use std::borrow::Cow;
use std::time::Duration;

use super::wait::HandlerPanic;
use crate::state::connections::Connections;
use crate::state::consumers::{Consumers, Delivery, Moment};
use crate::state::event::EventKind;
use crate::state::fault::{Fault, Mode};
use crate::state::faults::Faults;
use crate::state::ids::{ClientId, MessageId, QueueId};
use crate::state::journal::{Blame, Comeback, Detail, Entry, Journal};
use crate::state::queues::Queues;
use crate::state::timers::Timers;
use crate::state::wakers::Wakers;
use crate::{Error, Result};

/// The builder's choices that the state machine acts on.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Settings {
    pub strict: bool,
    pub requeue_on_drop: bool,
    pub history_limit: Option<usize>,
    pub ack_timeout: Option<Duration>,
    pub fail_on_panic: bool,
}

/// Who makes a call.
#[derive(Clone, Copy)]
pub(crate) struct Caller {
    pub client: ClientId,
    /// A fault for this call alone.
    pub fault: Option<Mode>,
}

impl From<ClientId> for Caller {
    fn from(client: ClientId) -> Self {
        Self {
            client,
            fault: None,
        }
    }
}

/// How a message stops being in flight.
pub(super) enum Outcome {
    /// It ends with this event.
    Ended(EventKind, Option<Detail>),
    /// It ends with this event, and its job goes on as `successor`.
    Replaced {
        kind: EventKind,
        detail: Option<Detail>,
        successor: MessageId,
    },
    /// It was delivered, and goes back to its queue.
    PutBack(Option<Detail>, Blame),
    /// It goes back without having been delivered, which is not held against it.
    Unread(&'static str),
}

impl Outcome {
    pub fn put_back(reason: impl Into<Cow<'static, str>>) -> Self {
        Self::PutBack(Detail::reason(reason), Blame::Other)
    }
}

pub(crate) struct State {
    pub(super) settings: Settings,
    pub(super) now: Duration,
    pub(super) connections: Connections,
    pub(super) queues: Queues,
    pub(super) consumers: Consumers,
    pub(super) timers: Timers,
    pub(super) faults: Faults,
    pub(super) journal: Journal,
    pub(super) wakers: Wakers,
    pub(super) panic: Option<Box<HandlerPanic>>,
}

impl State {
    pub fn new(settings: Settings) -> Self {
        Self {
            settings,
            now: Duration::ZERO,
            connections: Connections::default(),
            queues: Queues::default(),
            consumers: Consumers::default(),
            timers: Timers::new(settings.ack_timeout),
            faults: Faults::default(),
            journal: Journal::new(settings.history_limit),
            wakers: Wakers::default(),
            panic: None,
        }
    }

    pub fn inject(&mut self, fault: Fault) {
        self.faults.inject(fault);
    }

    pub fn clear_faults(&mut self) {
        self.faults.clear();
    }

    /// Keeps a copy of each event until [`Self::end_trace`].
    #[cfg(feature = "tracing")]
    pub fn begin_trace(&mut self) {
        self.journal.begin_trace();
    }

    #[cfg(feature = "tracing")]
    pub fn is_tracing(&self) -> bool {
        self.journal.is_tracing()
    }

    #[cfg(feature = "tracing")]
    pub fn end_trace(&mut self) -> Vec<crate::Event> {
        self.journal.end_trace()
    }

    /// The queue a call names, or `None` if the call may create it.
    pub(super) fn look_up(&mut self, name: &str) -> Result<Option<QueueId>> {
        match self.queues.find(name) {
            None if self.settings.strict => {
                self.queues.note_refused(name);
                Err(Error::UnknownQueue(name.to_owned()))
            }
            found => Ok(found),
        }
    }

    pub(super) fn create_queue(&mut self, name: &str) -> QueueId {
        let queue = self.queues.create(name);
        self.journal.add_queue(queue);
        queue
    }

    pub(super) fn moment(&self) -> Moment {
        Moment {
            now: self.now,
            mark: self.journal.mark(),
        }
    }

    pub(super) fn record(
        &mut self,
        kind: EventKind,
        queue: QueueId,
        message: MessageId,
        detail: Option<Detail>,
    ) {
        let at = self.now;
        self.journal.record(Entry {
            at,
            kind,
            queue,
            message,
            detail,
        });
    }

    pub(super) fn dispatch(&mut self, queue: QueueId) {
        let at = self.moment();
        let backlog = self.queues.backlog_mut(queue);
        let served = |consumer, message| self.timers.start_ack_timer(consumer, message, at.now);
        (self.consumers).dispatch(queue, backlog, at, &mut self.wakers, served);
    }

    /// The one way for a message to stop being in flight. The caller dispatches afterwards.
    pub(super) fn end_delivery(&mut self, delivery: Delivery, outcome: Outcome) {
        let Delivery { queue, queued } = delivery;
        let (at, message) = (self.now, queued.message);
        let entry = |kind, detail| Entry {
            at,
            kind,
            queue,
            message,
            detail,
        };
        self.timers.stop_ack_timer(message);
        let (journal, wakers) = (&mut self.journal, &mut self.wakers);
        match outcome {
            Outcome::Ended(kind, detail) => {
                journal.record(entry(kind, detail));
                self.queues.message_left(queue);
            }
            Outcome::Replaced {
                kind,
                detail,
                successor,
            } => {
                let comeback = Comeback {
                    successor,
                    blame: Blame::Other,
                };
                journal.record_comeback(entry(kind, detail), comeback, wakers);
                self.queues.message_left(queue);
            }
            Outcome::PutBack(detail, blame) => {
                let comeback = Comeback {
                    successor: message,
                    blame,
                };
                journal.record_comeback(entry(EventKind::Requeued, detail), comeback, wakers);
                self.queues.put_back(queue, queued);
            }
            Outcome::Unread(reason) => {
                journal.record(entry(EventKind::Requeued, Detail::reason(reason)));
                self.queues.put_back(queue, queued);
            }
        }
    }
}
