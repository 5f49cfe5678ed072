//! Reading the state without changing it.

use std::time::Duration;

use super::core::State;
use crate::state::event::Event;
use crate::state::fault::Fault;
use crate::state::ids::{ClientId, QueueId};
use crate::state::journal::Listed;
use crate::state::stats::{QueueStats, Scheduled};
use crate::state::timers::{Purpose, Waiting};
use crate::{Envelope, QueueConfig};

impl State {
    pub fn is_strict(&self) -> bool {
        self.settings.strict
    }

    pub fn is_closed(&self) -> bool {
        self.connections.is_closed(ClientId::BACKEND)
    }

    pub fn queue(&self, name: &str) -> Option<QueueView<'_>> {
        self.queues.find(name).map(|id| self.view(id))
    }

    pub(super) fn view(&self, id: QueueId) -> QueueView<'_> {
        QueueView { id, state: self }
    }

    pub fn queue_names(&self) -> Vec<String> {
        (self.queues.ids().map(|id| self.queues.name(id).to_string())).collect()
    }

    /// The last `count` events, oldest first.
    pub fn latest_events(&self, count: usize) -> Vec<Event> {
        self.journal.latest_events(count)
    }

    pub fn total_events(&self) -> usize {
        self.journal.total_events()
    }

    pub fn unfired_faults(&self) -> Vec<Fault> {
        self.faults.unfired()
    }

    pub(super) fn describe(&self, waiting: &Waiting) -> Scheduled {
        Scheduled {
            envelope: self.journal.envelope(waiting.message),
            due_in: (waiting.deadline()).map_or(Duration::MAX, |deadline| deadline - self.now),
            deferred: waiting.purpose == Purpose::Deferral,
        }
    }

    #[cfg(test)]
    pub fn has_consumers(&self) -> bool {
        !self.consumers.is_empty()
    }

    #[cfg(test)]
    pub fn stored_envelopes(&self) -> usize {
        self.journal.stored_envelopes()
    }
}

/// One queue, with what it takes to read it.
#[derive(Clone, Copy)]
pub(crate) struct QueueView<'a> {
    id: QueueId,
    state: &'a State,
}

impl<'a> QueueView<'a> {
    pub fn config(self) -> Option<&'a QueueConfig> {
        self.state.queues.config(self.id)
    }

    pub fn stats(self) -> QueueStats {
        let State {
            queues,
            timers,
            journal,
            ..
        } = self.state;
        debug_assert!(
            self.state.is_conserved(self.id),
            "a message was lost or counted twice"
        );
        let load = queues.load(self.id);
        let (deferred, pending) = (timers.deferrals(self.id), queues.backlog(self.id).len());
        QueueStats {
            delayed: load.scheduled - deferred,
            deferred,
            pending,
            in_flight: load.active - pending,
            consumers: queues.consumers(self.id),
            ..journal.stats(self.id)
        }
    }

    pub fn list(self, listed: Listed) -> Vec<Envelope> {
        self.state.journal.list(self.id, listed)
    }

    pub fn dead_letters(self, limit: usize) -> Vec<(Envelope, String)> {
        self.state.journal.dead_letters(self.id, limit)
    }

    pub fn peek(self) -> Vec<Envelope> {
        let messages = self.state.queues.backlog(self.id).iter();
        (messages.map(|message| self.state.journal.envelope(message))).collect()
    }

    pub fn scheduled(self) -> Vec<Scheduled> {
        let waiting = self.state.timers.of_queue(self.id);
        waiting.map(|each| self.state.describe(each)).collect()
    }
}
