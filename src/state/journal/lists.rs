//! Each queue's lists of what was published and how it ended.

use std::collections::VecDeque;

use super::dead_letters::DeadLetters;
use super::failures::Failures;
use super::store::Store;
use crate::state::ids::{Mark, MessageId};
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

/// The deliveries that were dropped unsettled, whether they were abandoned or put back.
#[derive(Default)]
struct Drops {
    count: usize,
    latest: Mark,
    /// How many had been settled by the latest.
    settled_before: usize,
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
    pub failures: Option<Failures>,
    drops: Drops,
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

    pub fn note_drop(&mut self, mark: Mark) {
        self.drops = Drops {
            count: self.drops.count + 1,
            latest: mark,
            settled_before: self.settled(),
        };
    }

    /// All the drops, unless the latest is older than `recent` and a settle has followed it.
    pub fn lasting_drops(&self, recent: Mark) -> usize {
        let is_over = self.drops.latest < recent && self.drops.settled_before < self.settled();
        if is_over { 0 } else { self.drops.count }
    }

    fn settled(&self) -> usize {
        self.acked.total + self.dead_lettered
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
