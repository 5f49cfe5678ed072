//! Lets a page name the messages that it shows, so that a later request can tell them from others.
//!
//! An id cannot do that, since messages may share one, and a [`MessageId`] is used again. So each
//! message is numbered, and dated by the number of an event.

use crate::Uuid;
use crate::state::ids::MessageId;

/// Names one message for a whole run.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Serial(pub usize);

/// Some messages of a list, as a page showed it.
#[derive(Clone, Copy)]
pub(crate) enum Seen {
    One {
        id: Uuid,
        serial: Serial,
    },
    /// All that were in it after this many events, and have not left it since.
    All {
        events: usize,
    },
}

#[derive(Clone, Copy)]
struct Stamp {
    serial: Serial,
    changed: usize,
}

#[derive(Default)]
pub(super) struct Stamps {
    by_message: Vec<Stamp>,
    issued: usize,
}

impl Stamps {
    #[inline]
    pub fn begin(&mut self, message: MessageId, next_event: usize) {
        self.issued += 1;
        let stamp = Stamp {
            serial: Serial(self.issued),
            changed: next_event,
        };
        // The store fills its gaps before it grows.
        match self.by_message.get_mut(message.0 as usize) {
            Some(former) => *former = stamp,
            None => self.by_message.push(stamp),
        }
    }

    #[inline]
    pub fn renew(&mut self, message: MessageId, event: usize) {
        self.by_message[message.0 as usize].changed = event;
    }

    pub fn serial(&self, message: MessageId) -> Serial {
        self.by_message[message.0 as usize].serial
    }

    /// The number of its latest event, or of the one that followed its acceptance.
    pub fn changed(&self, message: MessageId) -> usize {
        self.by_message[message.0 as usize].changed
    }

    /// Only for a message that is pending or dead. It takes an event to become either.
    pub fn was_seen(&self, message: MessageId, seen: Seen) -> bool {
        match seen {
            Seen::One { serial, .. } => self.serial(message) == serial,
            Seen::All { events } => self.changed(message) < events,
        }
    }
}
