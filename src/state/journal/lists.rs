//! Each queue's lists of what was published and how it ended.

use std::collections::VecDeque;

use super::store::Store;
use crate::state::ids::MessageId;
use crate::state::stats::QueueStats;

/// Keeps its latest entries, and counts them all.
#[derive(Default)]
pub(super) struct List {
    messages: VecDeque<MessageId>,
    total: usize,
}

impl List {
    #[inline]
    pub fn add(&mut self, message: MessageId, limit: usize, store: &mut Store) {
        self.total += 1;
        store.retain(message);
        self.messages.push_back(message);
        if self.messages.len() > limit {
            store.release(self.messages.pop_front().expect("one was just added"));
        }
    }

    pub fn messages(&self) -> impl Iterator<Item = MessageId> {
        self.messages.iter().copied()
    }
}

pub(super) struct DeadLetter {
    pub message: MessageId,
    pub reason: String,
}

/// The lists that [`List`] serves.
#[derive(Clone, Copy)]
pub(crate) enum Listed {
    Published,
    Acked,
    Succeeded,
    Abandoned,
}

#[derive(Default)]
pub(super) struct Lists {
    pub published: List,
    pub acked: List,
    pub succeeded: List,
    pub abandoned: List,
    pub dead_letters: VecDeque<DeadLetter>,
    pub dead_lettered: usize,
    pub dropped: usize,
    /// Jobs that came to an end, which a retry or a deferral does not.
    pub finished: usize,
}

impl Lists {
    pub fn get(&self, listed: Listed) -> &List {
        match listed {
            Listed::Published => &self.published,
            Listed::Acked => &self.acked,
            Listed::Succeeded => &self.succeeded,
            Listed::Abandoned => &self.abandoned,
        }
    }

    /// The counts of the messages that have ended. The others are zero.
    pub fn stats(&self) -> QueueStats {
        QueueStats {
            acked: self.acked.total,
            succeeded: self.succeeded.total,
            dead_lettered: self.dead_lettered,
            abandoned: self.abandoned.total,
            dropped: self.dropped,
            ..QueueStats::default()
        }
    }
}
