//! Which queues have a worker that has chosen to wait.
//!
//! A worker waits on its own runtime's clock, which the backend's can outrun. So each throttling is
//! timed on the clock of the runtime that it was noted in.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::cooperation::progress::WeakStatus;
use crate::queue::MAX_BROKER_DELAY;
use crate::runtime::{Runtime, ambient};

/// It holds a runtime, so it must be neither made, read nor dropped under the lock.
#[derive(Clone)]
pub(super) struct Throttling {
    delay: Duration,
    ends: Instant,
    clock: Arc<dyn Runtime>,
    /// `None` for a loop of the user's own, whose end cannot be seen.
    worker: Option<WeakStatus>,
}

impl Throttling {
    pub fn begin(delay: Duration, worker: Option<WeakStatus>) -> Self {
        let (delay, clock) = (delay.min(MAX_BROKER_DELAY), ambient::adapter());
        Self {
            delay,
            ends: clock.now() + delay,
            clock,
            worker,
        }
    }

    fn has_lost_its_worker(&self) -> bool {
        self.worker.as_ref().is_some_and(WeakStatus::has_ended)
    }
}

/// Why a worker takes no jobs for now.
#[derive(Clone, Copy)]
pub(super) enum Pause {
    Throttled { delay: Duration, left: Duration },
    Unsubscribed,
}

/// By the name of the queue.
pub(super) type Pauses = BTreeMap<String, Pause>;

/// What is known of the workers of each queue.
#[derive(Clone, Default)]
pub(super) struct Workers(BTreeMap<String, QueueWorkers>);

#[derive(Clone, Default)]
pub(super) struct QueueWorkers {
    statuses: Vec<WeakStatus>,
    /// For each worker, the one that ends last.
    throttlings: Vec<Throttling>,
}

impl Workers {
    pub fn add(&mut self, queue: &str, worker: WeakStatus) {
        let statuses = &mut self.0.entry(queue.to_owned()).or_default().statuses;
        statuses.retain(|known| !known.has_ended() && *known != worker);
        statuses.push(worker);
    }

    /// Gives those that it does not keep.
    pub fn throttle(&mut self, queue: &str, throttling: Throttling) -> Vec<Throttling> {
        let kept = &mut self.0.entry(queue.to_owned()).or_default().throttlings;
        let is_own = |known: &Throttling| known.worker == throttling.worker;
        if (kept.iter()).any(|known| is_own(known) && known.ends > throttling.ends) {
            return vec![throttling];
        }
        let is_outdated = |known: &Throttling| is_own(known) || known.has_lost_its_worker();
        let outdated;
        (outdated, *kept) = kept.drain(..).partition(is_outdated);
        kept.push(throttling);
        outdated
    }

    pub fn remove(&mut self, queue: &str) -> Option<QueueWorkers> {
        self.0.remove(queue)
    }

    pub fn pauses(self) -> Pauses {
        let queues = self.0.into_iter();
        (queues.filter_map(|(queue, workers)| Some((queue, workers.pause()?)))).collect()
    }
}

impl QueueWorkers {
    fn pause(&self) -> Option<Pause> {
        let left = |each: &Throttling| each.ends.saturating_duration_since(each.clock.now());
        let longest = (self.throttlings.iter())
            .filter(|each| !each.has_lost_its_worker())
            .map(|each| (left(each), each.delay))
            .max();
        match longest {
            Some((left, delay)) if !left.is_zero() => Some(Pause::Throttled { delay, left }),
            _ => (self.statuses.iter().any(WeakStatus::has_unsubscribed))
                .then_some(Pause::Unsubscribed),
        }
    }
}
