//! Where accepted envelopes are kept.
//!
//! One message is referred to from its queue, from several events, and from the lists of what was
//! published and acked. An `Arc<Envelope>` would do, but its two allocations and its atomic counts
//! are a large part of a message's cost. Here envelopes lie side by side, and the lock guards the
//! counts.

use std::collections::BTreeMap;
use std::sync::Arc;

use slab::Slab;

use crate::{Bytes, Envelope, Uuid};

/// A claim on a stored envelope. It must go back through [`Store::release`]: if it is just dropped,
/// the envelope stays until the backend goes.
#[must_use]
pub(super) struct Claim(u32);

impl Claim {
    fn index(&self) -> usize {
        self.0 as usize
    }
}

/// An [`Envelope`] in 80 bytes: fresh memory is a good part of a message's cost too.
struct Stored {
    id: Uuid,
    queue: Arc<String>,
    payload: Bytes,
    attempt: u32,
    deferrals: u32,
    priority: u8,
    #[expect(clippy::box_collection, reason = "most envelopes have no headers")]
    headers: Option<Box<BTreeMap<String, String>>>,
    claims: u32,
}

#[derive(Default)]
pub(super) struct Store(Slab<Stored>);

impl Store {
    #[inline]
    pub fn insert(&mut self, envelope: &Envelope, queue: Arc<String>) -> Claim {
        let has_headers = !envelope.headers.is_empty();
        let index = self.0.insert(Stored {
            id: envelope.id,
            queue,
            payload: envelope.payload.clone(),
            attempt: envelope.attempt,
            deferrals: envelope.deferrals,
            priority: envelope.priority,
            headers: has_headers.then(|| Box::new(envelope.headers.clone())),
            claims: 1,
        });
        Claim(
            index
                .try_into()
                .expect("a backend holds at most 2^32 envelopes"),
        )
    }

    #[inline]
    pub fn envelope(&self, claim: &Claim) -> Envelope {
        let stored = &self.0[claim.index()];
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

    #[inline]
    pub fn priority(&self, claim: &Claim) -> u8 {
        self.0[claim.index()].priority
    }

    #[inline]
    pub fn share(&mut self, claim: &Claim) -> Claim {
        self.0[claim.index()].claims += 1;
        Claim(claim.0)
    }

    #[inline]
    pub fn release(&mut self, claim: Claim) {
        let stored = &mut self.0[claim.index()];
        stored.claims -= 1;
        if stored.claims == 0 {
            self.0.remove(claim.index());
        }
    }

    #[cfg(test)]
    pub fn len(&self) -> usize {
        self.0.len()
    }
}
