//! Reading the state without changing it.

use super::{Queue, QueueStats, Scheduled, State};
use crate::{Envelope, QueueConfig};

/// The queues that a wait is about.
pub(crate) enum Scope {
    All,
    Named(Vec<String>),
}

impl Scope {
    pub fn includes(&self, queue: &str) -> bool {
        match self {
            Self::All => true,
            Self::Named(names) => names.iter().any(|name| name == queue),
        }
    }
}

/// How far some queues are from having nothing left to do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Progress {
    /// Something is pending or in flight.
    Busy,
    /// Nothing is, but something is scheduled.
    Idle,
    Drained,
}

impl Progress {
    fn of(active: usize, waiting: usize) -> Self {
        match (active, waiting) {
            (0, 0) => Self::Drained,
            (0, _) => Self::Idle,
            _ => Self::Busy,
        }
    }
}

impl State {
    pub fn is_strict(&self) -> bool {
        self.settings.strict
    }

    pub fn queue(&self, name: &str) -> Option<QueueView<'_>> {
        let queue = &self.queues[*self.queue_ids.get(name)?];
        Some(QueueView { queue, state: self })
    }

    pub fn queue_names(&self) -> Vec<String> {
        self.queue_ids.keys().cloned().collect()
    }

    pub fn progress(&self, scope: &Scope) -> Progress {
        match scope {
            Scope::All => Progress::of(self.load.active, self.load.waiting),
            Scope::Named(names) => (names.iter().filter_map(|name| self.queue(name)))
                .map(|view| Progress::of(view.queue.active, view.queue.waiting.len()))
                .min()
                .unwrap_or(Progress::Drained),
        }
    }

    /// Whether no queue that has a consumer has anything pending or in flight.
    pub fn consumers_are_idle(&self) -> bool {
        self.load.attended == 0
    }
}

/// One queue, with what it takes to read it.
#[derive(Clone, Copy)]
pub(crate) struct QueueView<'a> {
    queue: &'a Queue,
    state: &'a State,
}

impl<'a> QueueView<'a> {
    pub fn config(self) -> Option<&'a QueueConfig> {
        self.queue.config.as_ref()
    }

    pub fn stats(self) -> QueueStats {
        self.queue.stats()
    }

    pub fn published(self) -> Vec<Envelope> {
        self.queue.published.envelopes(&self.state.store)
    }

    pub fn acked(self) -> Vec<Envelope> {
        self.queue.acked.envelopes(&self.state.store)
    }

    pub fn succeeded(self) -> Vec<Envelope> {
        self.queue.succeeded.envelopes(&self.state.store)
    }

    pub fn abandoned(self) -> Vec<Envelope> {
        self.queue.abandoned.envelopes(&self.state.store)
    }

    pub fn dead_letters(self) -> Vec<(Envelope, String)> {
        (self.queue.dead_letters.iter())
            .map(|dead| {
                (
                    self.state.store.envelope(&dead.envelope),
                    dead.reason.clone(),
                )
            })
            .collect()
    }

    pub fn peek(self) -> Vec<Envelope> {
        (self.queue.backlog.iter())
            .map(|message| self.state.store.envelope(&message.envelope))
            .collect()
    }

    pub fn scheduled(self) -> Vec<Scheduled> {
        (self.queue.waiting.iter())
            .map(|(due, waiting)| waiting.describe(due, self.state.now, &self.state.store))
            .collect()
    }
}
