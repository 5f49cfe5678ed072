//! Reading the journal a stretch at a time.

use std::ops::Range;

use super::{Journal, Listed};
use crate::Uuid;
use crate::state::event::Event;
use crate::state::ids::{MessageId, QueueId};

/// Enough of a message to tell whether it is worth copying.
#[derive(Clone, Copy)]
pub(crate) struct Glance<'a> {
    pub id: Uuid,
    pub payload: &'a [u8],
}

impl Journal {
    pub fn glance(&self, message: MessageId) -> Glance<'_> {
        Glance {
            id: self.store.id(message),
            payload: self.store.payload(message),
        }
    }

    pub fn kept_events(&self) -> Range<usize> {
        self.history.kept()
    }

    /// The wanted events among those of `numbers` that are kept, newest first.
    pub fn sift_events(
        &self,
        numbers: Range<usize>,
        mut wanted: impl FnMut(Glance<'_>) -> bool,
    ) -> Vec<Event> {
        let kept = self.history.kept();
        (numbers.start.max(kept.start)..numbers.end.min(kept.end))
            .rev()
            .filter(|&number| wanted(self.glance(self.history.message(number))))
            .map(|number| self.history.event(number, &self.store))
            .collect()
    }

    /// Oldest first, each with its reason.
    pub fn dead_messages(&self, queue: QueueId) -> impl Iterator<Item = (MessageId, &str)> {
        (self.lists[queue].dead_letters.iter()).map(|dead| (dead.message, dead.reason.as_str()))
    }

    /// Those that are kept, newest first.
    pub fn succeeded_messages(&self, queue: QueueId) -> impl ExactSizeIterator<Item = MessageId> {
        self.lists[queue].get(Listed::Succeeded).messages().rev()
    }
}
