//! Which queues have a worker that is throttled.
//!
//! A worker waits on its own runtime's clock, which the backend's can outrun. So each throttling is
//! timed on the clock of the runtime that it was noted in.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::queue::MAX_BROKER_DELAY;
use crate::runtime::{Runtime, ambient};

/// It holds a runtime, so it must be neither made, read nor dropped under the lock.
#[derive(Clone)]
pub(super) struct Throttling {
    delay: Duration,
    ends: Instant,
    clock: Arc<dyn Runtime>,
}

impl Throttling {
    pub fn begin(delay: Duration) -> Self {
        let (delay, clock) = (delay.min(MAX_BROKER_DELAY), ambient::adapter());
        let ends = clock.now() + delay;
        Self { delay, ends, clock }
    }
}

/// A throttling that is not over.
#[derive(Clone, Copy)]
pub(super) struct InForce {
    pub delay: Duration,
    pub left: Duration,
}

/// By the name of the queue.
pub(super) type Throttled = BTreeMap<String, InForce>;

/// The throttling of each queue that ends last.
#[derive(Clone, Default)]
pub(super) struct Throttlings(BTreeMap<String, Throttling>);

impl Throttlings {
    /// Gives the one that it does not keep.
    pub fn add(&mut self, queue: &str, throttling: Throttling) -> Option<Throttling> {
        match self.0.get(queue) {
            Some(known) if known.ends > throttling.ends => Some(throttling),
            _ => self.0.insert(queue.to_owned(), throttling),
        }
    }

    pub fn remove(&mut self, queue: &str) -> Option<Throttling> {
        self.0.remove(queue)
    }

    pub fn in_force(self) -> Throttled {
        let in_force = |(queue, Throttling { delay, ends, clock })| {
            let left = ends.saturating_duration_since(clock.now());
            (!left.is_zero()).then_some((queue, InForce { delay, left }))
        };
        self.0.into_iter().filter_map(in_force).collect()
    }
}
