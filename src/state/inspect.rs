//! Reading the state without changing it.

use std::sync::Arc;
use std::time::Duration;

use super::history::Log;
use super::{Queue, Scheduled, State};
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

    pub fn queue(&self, name: &str) -> Option<&Queue> {
        self.queue_ids.get(name).map(|&id| &self.queues[id])
    }

    pub fn queue_names(&self) -> Vec<String> {
        self.queue_ids.keys().cloned().collect()
    }

    pub fn progress(&self, scope: &Scope) -> Progress {
        match scope {
            Scope::All => Progress::of(self.load.active, self.load.waiting),
            Scope::Named(names) => (names.iter().filter_map(|name| self.queue(name)))
                .map(|queue| Progress::of(queue.active, queue.waiting.len()))
                .min()
                .unwrap_or(Progress::Drained),
        }
    }

    /// Whether no queue that has a consumer has anything pending or in flight.
    pub fn consumers_are_idle(&self) -> bool {
        self.load.attended == 0
    }
}

fn copies(log: &Log<Arc<Envelope>>) -> Vec<Envelope> {
    log.iter().map(|envelope| (**envelope).clone()).collect()
}

impl Queue {
    pub fn config(&self) -> Option<&QueueConfig> {
        self.config.as_ref()
    }

    pub fn published(&self) -> Vec<Envelope> {
        copies(&self.published)
    }

    pub fn acked(&self) -> Vec<Envelope> {
        copies(&self.acked)
    }

    pub fn succeeded(&self) -> Vec<Envelope> {
        copies(&self.succeeded)
    }

    pub fn abandoned(&self) -> Vec<Envelope> {
        copies(&self.abandoned)
    }

    pub fn dead_letters(&self) -> Vec<(Envelope, String)> {
        (self.dead_letters.iter())
            .map(|dead| ((*dead.envelope).clone(), dead.reason.clone()))
            .collect()
    }

    pub fn peek(&self) -> Vec<Envelope> {
        (self.backlog.iter())
            .map(|message| (*message.envelope).clone())
            .collect()
    }

    pub fn scheduled(&self, now: Duration) -> Vec<Scheduled> {
        (self.waiting.iter())
            .map(|(due, waiting)| waiting.describe(due, now))
            .collect()
    }
}
