//! Reading the journal a stretch at a time.

use std::collections::BTreeMap;
use std::ops::Range;

use super::dead_letters::DeadLetter;
use super::stamps::{Seen, Serial};
use super::{Journal, Listed};
use crate::state::event::Event;
use crate::state::ids::{MessageId, QueueId};
use crate::{Select, Uuid};

/// A message, in a list or in an event. It is read only as far as it takes to tell whether it is
/// worth copying.
#[derive(Clone, Copy)]
pub(crate) struct Glance<'a> {
    journal: &'a Journal,
    message: MessageId,
    /// The number of the event that it is seen in.
    event: Option<usize>,
    /// That of the event, or of the dead letter.
    pub reason: Option<&'a str>,
}

impl<'a> Glance<'a> {
    pub fn id(self) -> Uuid {
        self.journal.store.id(self.message)
    }

    pub fn serial(self) -> Serial {
        self.journal.serial(self.message)
    }

    pub fn payload(self) -> &'a [u8] {
        self.journal.store.payload(self.message)
    }

    pub fn headers(self) -> &'a BTreeMap<String, String> {
        self.journal.store.headers(self.message)
    }

    /// Whether a scan of the events before `end`, newest first, has met the message already.
    pub fn is_repeat(self, end: usize) -> bool {
        let history = &self.journal.history;
        let latest = self.journal.stamps.changed(self.message);
        latest < end
            && match self.event {
                Some(event) => event < latest,
                None => history.kept().contains(&latest) && history.message(latest) == self.message,
            }
    }
}

/// An event, and which message it is about.
pub(crate) struct Recorded {
    pub serial: Serial,
    pub event: Event,
}

impl Journal {
    pub fn glance<'a>(&'a self, message: MessageId, reason: Option<&'a str>) -> Glance<'a> {
        Glance {
            journal: self,
            message,
            event: None,
            reason,
        }
    }

    pub fn serial(&self, message: MessageId) -> Serial {
        self.stamps.serial(message)
    }

    pub fn was_seen(&self, message: MessageId, seen: Seen) -> bool {
        self.stamps.was_seen(message, seen)
    }

    pub fn kept_events(&self) -> Range<usize> {
        self.history.kept()
    }

    /// The wanted events among those of `numbers` that are kept, newest first.
    pub fn sift_events(
        &self,
        numbers: Range<usize>,
        mut wanted: impl FnMut(Glance<'_>) -> bool,
    ) -> Vec<Recorded> {
        let (history, kept) = (&self.history, self.history.kept());
        let glance = |number| Glance {
            event: Some(number),
            ..self.glance(history.message(number), history.reason(number))
        };
        (numbers.start.max(kept.start)..numbers.end.min(kept.end))
            .rev()
            .filter(|&number| wanted(glance(number)))
            .map(|number| Recorded {
                serial: self.serial(history.message(number)),
                event: history.event(number, &self.store),
            })
            .collect()
    }

    /// Oldest first.
    pub fn dead_letters_after(
        &self,
        queue: QueueId,
        number: u64,
    ) -> impl Iterator<Item = &DeadLetter> {
        self.lists[queue].dead_letters.after(number)
    }

    /// Each of these lives again, until an event ends it.
    pub fn take_seen_dead_letters(&mut self, queue: QueueId, seen: Seen) -> Vec<MessageId> {
        let among = match seen {
            Seen::One { id, .. } => Select::Id(id),
            Seen::All { .. } => Select::All,
        };
        let dead_letters = &mut self.lists[queue].dead_letters;
        dead_letters.take_if(among, |message| self.stamps.was_seen(message, seen))
    }

    /// Those that are kept, newest first.
    pub fn succeeded_messages(&self, queue: QueueId) -> impl ExactSizeIterator<Item = MessageId> {
        self.lists[queue].get(Listed::Succeeded).messages().rev()
    }
}
