//! Reading the journal a stretch at a time.

use std::ops::Range;
use std::sync::Arc;

use super::dead_letters::DeadLetter;
use super::stamps::{Seen, Serial};
use super::{Detail, Journal, Listed};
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
}

impl Glance<'_> {
    pub fn id(self) -> Uuid {
        self.journal.store.id(self.message)
    }

    pub fn serial(self) -> Serial {
        self.journal.serial(self.message)
    }

    /// Whether it is seen in an event that gives a reason.
    pub fn has_reason(self) -> bool {
        (self.event).is_some_and(|event| self.journal.history.reason(event).is_some())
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
    pub fn glance(&self, message: MessageId) -> Glance<'_> {
        Glance {
            journal: self,
            message,
            event: None,
        }
    }

    /// `detail` is that of the retry or the deferral that has sent `message`.
    pub fn explain_delay(&mut self, message: MessageId, detail: Option<&Detail>) {
        match detail {
            Some(Detail::Both(delay, reason)) if !delay.is_zero() => {
                self.delay_reasons.insert(message, Arc::clone(reason));
            }
            _ => {}
        }
    }

    pub fn delay_reason(&self, message: MessageId) -> Option<Arc<str>> {
        self.delay_reasons.get(&message).cloned()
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
            ..self.glance(history.message(number))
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
