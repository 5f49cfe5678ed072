//! Where accepted envelopes are kept.
//!
//! One message is referred to from its queue, from several events, and from the lists of what was
//! published and acked. An `Arc<Envelope>` would do, but its allocations and atomic counts make the
//! backlog benchmark take a fifth longer. Here envelopes lie side by side, the lock guards the
//! counts, and only the journal does any counting.

use std::collections::BTreeMap;
use std::sync::Arc;

use slab::Slab;

use crate::state::comebacks::Origin;
use crate::state::ids::{Mark, MessageId};
use crate::{Bytes, Envelope, Uuid};

/// An [`Envelope`] in few bytes: fresh memory is a good part of a message's cost too.
struct Stored {
    id: Uuid,
    queue: Arc<String>,
    payload: Bytes,
    attempt: u32,
    deferrals: u32,
    priority: u8,
    #[expect(clippy::box_collection, reason = "most envelopes have no headers")]
    headers: Option<Box<BTreeMap<String, String>>>,
    references: u32,
    accepted: Mark,
}

#[derive(Default)]
pub(super) struct Store {
    envelopes: Slab<Stored>,
    /// A history that is kept whole refers to every envelope, so then there is nothing to count.
    frees: bool,
}

impl Store {
    pub fn new(frees: bool) -> Self {
        let envelopes = Slab::new();
        Self { envelopes, frees }
    }

    /// The message starts with one reference.
    #[inline]
    pub fn insert(&mut self, envelope: &Envelope, queue: Arc<String>, accepted: Mark) -> MessageId {
        let has_headers = !envelope.headers.is_empty();
        let index = self.envelopes.insert(Stored {
            id: envelope.id,
            queue,
            payload: envelope.payload.clone(),
            attempt: envelope.attempt,
            deferrals: envelope.deferrals,
            priority: envelope.priority,
            headers: has_headers.then(|| Box::new(envelope.headers.clone())),
            references: 1,
            accepted,
        });
        let index = index.try_into();
        MessageId(index.expect("a backend holds at most 2^32 envelopes"))
    }

    fn get(&self, message: MessageId) -> &Stored {
        &self.envelopes[message.0 as usize]
    }

    #[inline]
    pub fn envelope(&self, message: MessageId) -> Envelope {
        let stored = self.get(message);
        Envelope {
            id: stored.id,
            queue: String::clone(&stored.queue),
            payload: stored.payload.clone(),
            attempt: stored.attempt,
            deferrals: stored.deferrals,
            priority: stored.priority,
            headers: stored.headers.as_deref().cloned().unwrap_or_default(),
        }
    }

    pub fn origin(&self, message: MessageId) -> Origin {
        let Stored {
            accepted, attempt, ..
        } = *self.get(message);
        Origin { accepted, attempt }
    }

    pub fn priority(&self, message: MessageId) -> u8 {
        self.get(message).priority
    }

    pub fn id(&self, message: MessageId) -> Uuid {
        self.get(message).id
    }

    pub fn retain(&mut self, message: MessageId) {
        if self.frees {
            self.envelopes[message.0 as usize].references += 1;
        }
    }

    pub fn release(&mut self, message: MessageId) {
        if !self.frees {
            return;
        }
        let stored = &mut self.envelopes[message.0 as usize];
        stored.references -= 1;
        if stored.references == 0 {
            self.envelopes.remove(message.0 as usize);
        }
    }

    #[cfg(test)]
    pub fn len(&self) -> usize {
        self.envelopes.len()
    }
}
