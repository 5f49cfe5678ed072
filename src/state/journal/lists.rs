//! Each queue's lists of what was published and how it ended.

use std::collections::VecDeque;

use super::dead_letters::DeadLetters;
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

    pub fn messages(&self) -> impl DoubleEndedIterator<Item = MessageId> + ExactSizeIterator {
        self.messages.iter().copied()
    }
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
    pub accepted: usize,
    pub published: List,
    pub acked: List,
    pub succeeded: List,
    pub abandoned: List,
    pub dead_letters: DeadLetters,
    pub dead_lettered: usize,
    pub dropped: usize,
    pub purged: usize,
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

    pub fn release(self, store: &mut Store) {
        let lists = [self.published, self.acked, self.succeeded, self.abandoned];
        let dead = self.dead_letters.iter().map(|dead| dead.message);
        for message in lists.into_iter().flat_map(|list| list.messages).chain(dead) {
            store.release(message);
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
            purged: self.purged,
            ..QueueStats::default()
        }
    }
}
