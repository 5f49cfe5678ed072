//! What the policy knows of its subscription, and when dropping that is safe.
//!
//! A job that is on its way when a stream is dropped can come back as `redelivered`, and so count as
//! interrupted. None is on its way if all the slots are in the worker's hands, or after a lull.

use std::time::{Duration, Instant};

use crate::cooperation::turns::LULL;

/// With no limit on the prefetch, a busy queue may never have a lull.
const LONGEST_WAIT_FOR_LULL: Duration = Duration::from_secs(10);

/// Tells a worker's subscriptions apart. Their jobs can outlast them.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct SubscriptionId(u64);

impl SubscriptionId {
    pub fn next(self) -> Self {
        Self(self.0 + 1)
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Flow {
    Opening,
    Open,
    Closing,
}

pub(super) struct Subscription {
    pub id: SubscriptionId,
    pub flow: Flow,
    /// How many jobs its prefetch lets in.
    pub capacity: usize,
    /// Its jobs whose settle has not begun.
    pub in_hand: usize,
    /// When it opened, or its latest job arrived.
    pub last_heard: Instant,
}

impl Subscription {
    pub fn is_full(&self) -> bool {
        self.in_hand >= self.capacity
    }

    /// For a worker that has wanted to drop it since `wanted_since`.
    pub fn safe_to_drop_at(&self, wanted_since: Instant) -> Instant {
        match self.is_full() {
            true => wanted_since,
            false => (self.last_heard + LULL).min(wanted_since + LONGEST_WAIT_FOR_LULL),
        }
    }
}
