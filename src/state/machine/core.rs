//! The parts joined, and the few steps that the calls are made of.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::time::Duration;

use super::progress::LostRun;
use super::wait::Loss;
use crate::state::comebacks::{Blame, Tallies};
use crate::state::connections::Connections;
use crate::state::consumers::{Consumers, Delivery, DeliveryTag, Moment};
use crate::state::event::EventKind;
use crate::state::fault::{Fault, Mode};
use crate::state::faults::Faults;
use crate::state::ids::{ClientId, MessageId, QueueId};
use crate::state::journal::{Detail, Entry, Journal};
use crate::state::queues::Queues;
use crate::state::timers::Timers;
use crate::state::wakeups::Wakeup;
use crate::state::watches::Watches;
use crate::{Envelope, Error, Result};

/// The builder's choices that the state machine acts on.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Settings {
    pub strict: bool,
    pub requeue_on_drop: bool,
    pub history_limit: Option<usize>,
    pub ack_timeout: Option<Duration>,
    pub survives_panics: bool,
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

/// The first panic of a handler, unless the backend survives those.
#[derive(Clone)]
pub(crate) struct HandlerPanic {
    pub job: Envelope,
    pub message: String,
}

/// How a message stops being in flight.
#[derive(Clone)]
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
    pub(super) watches: Watches,
    pub(super) tallies: Tallies,
    pub(super) wakeups: Vec<Wakeup>,
    pub(super) panic: Option<Box<HandlerPanic>>,
    /// By queue: the abandoned jobs that no wait has failed for.
    pub(super) losses: BTreeMap<String, Loss>,
    /// Each lasts until its delivery is settled or dropped.
    pub(super) lost_runs: BTreeMap<DeliveryTag, LostRun>,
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
            watches: Watches::default(),
            tallies: Tallies::default(),
            wakeups: Vec::new(),
            panic: None,
            losses: BTreeMap::new(),
            lost_runs: BTreeMap::new(),
        }
    }

    pub fn inject(&mut self, fault: Fault) {
        self.faults.inject(fault);
    }

    pub fn clear_faults(&mut self) {
        self.faults.clear();
    }

    /// Keeps a copy of each event until [`Self::end_trace`].
    pub fn begin_trace(&mut self) {
        self.journal.begin_trace();
    }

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
            mark: self.watches.mark(),
        }
    }

    pub(super) fn store(&mut self, queue: QueueId, envelope: &Envelope) -> MessageId {
        let name = self.queues.name(queue);
        (self.journal).accept(envelope, queue, name, self.watches.mark())
    }

    #[inline(always)]
    pub(super) fn record(
        &mut self,
        kind: EventKind,
        queue: QueueId,
        message: MessageId,
        detail: Option<Detail>,
    ) {
        if kind.ends_message() {
            self.tallies.forget(message);
        }
        self.journal.record(Entry {
            at: self.now,
            kind,
            queue,
            message,
            detail,
        });
        self.watches.note_change();
    }

    pub(super) fn record_milestone(&mut self, text: impl Into<Cow<'static, str>>) {
        self.journal.record_milestone(self.now, text);
        self.watches.note_change();
    }

    /// Gives pending messages to the consumers that have room, in turn.
    pub(super) fn dispatch(&mut self, queue: QueueId) {
        while self.queues.backlog(queue).len() > 0 {
            let Some(turn) = self.consumers.next_turn(queue) else {
                return;
            };
            let queued = self.queues.take_pending(queue).expect("one is pending");
            (self.timers).start_ack_timer(turn.consumer, queued.message, self.now);
            let wakeup = self.consumers.serve(turn, queued, self.watches.mark());
            self.wakeups.extend(wakeup);
        }
    }

    /// The one way for a message to stop being in flight. The caller dispatches afterwards.
    pub(super) fn end_delivery(&mut self, delivery: Delivery, outcome: Outcome) {
        let Delivery { queue, queued } = delivery;
        let message = queued.message;
        self.timers.stop_ack_timer(message);
        let (kind, detail) = match outcome {
            Outcome::Ended(kind, detail) => {
                if kind == EventKind::Abandoned {
                    self.note_loss(self.journal.event(self.now, kind, message, detail.as_ref()));
                }
                (kind, detail)
            }
            Outcome::Replaced {
                kind,
                detail,
                successor,
            } => {
                self.count_comeback(kind, message, detail.as_ref(), Blame::Other);
                let attempt = self.journal.origin(successor).attempt;
                self.tallies.pass_on(message, queue, successor, attempt);
                (kind, detail)
            }
            Outcome::PutBack(detail, blame) => {
                self.count_comeback(EventKind::Requeued, message, detail.as_ref(), blame);
                (EventKind::Requeued, detail)
            }
            Outcome::Unread(reason) => (EventKind::Requeued, Detail::reason(reason)),
        };
        self.record(kind, queue, message, detail);
        match kind {
            EventKind::Requeued => self.queues.put_back(queue, queued),
            _ => self.queues.message_left(queue),
        }
        debug_assert!(
            self.is_conserved(queue),
            "a message was lost or counted twice"
        );
    }

    fn count_comeback(
        &mut self,
        kind: EventKind,
        message: MessageId,
        detail: Option<&Detail>,
        blame: Blame,
    ) {
        // Only a wait has a use for the count.
        if self.watches.is_empty() {
            return;
        }
        let latest = self.journal.event(self.now, kind, message, detail);
        let (origin, mark) = (self.journal.origin(message), self.watches.mark());
        let tally = self.tallies.count(message, origin, latest, blame, mark);
        if tally.may_be_runaway() {
            let since = |began| tally.since(began);
            (self.watches).check_runaway(tally.queue(), since, &mut self.wakeups);
        }
    }

    /// Whether each message that the queue has accepted is scheduled, active or ended, by the counts
    /// of three parts that keep them separately.
    pub(super) fn is_conserved(&self, queue: QueueId) -> bool {
        let (load, scheduled) = (self.queues.load(queue), self.timers.count(queue));
        load.scheduled == scheduled && self.journal.unended(queue) == scheduled + load.active
    }
}
