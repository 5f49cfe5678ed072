//! When a worker subscribes, and with what prefetch.
//!
//! A subscription's prefetch is fixed. So to fetch fewer or more jobs, the worker closes it and opens
//! another. The jobs of a closed one can still be settled.

use std::time::{Duration, Instant};

use super::jitter::Jitter;
use super::pace::Pace;
use super::pauses::Pause;
use super::terms::Step;

/// How long a subscription that is closing waits for the jobs that are on their way.
pub(super) const WAIT_FOR_DELIVERIES: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, PartialEq)]
enum State {
    /// At the start, and after a failure.
    Missing,
    Open {
        capacity: usize,
    },
    Closing,
    /// By the worker's choice. It opens another only once it can start a job.
    Closed,
}

pub(super) struct Subscription {
    state: State,
    /// Before it subscribes again.
    pause: Option<Pause>,
    jitter: Jitter,
}

impl Subscription {
    pub fn new(seed: u64) -> Self {
        Self {
            state: State::Missing,
            pause: None,
            jitter: Jitter::new(seed),
        }
    }

    /// Whether jobs can arrive.
    pub fn is_active(&self) -> bool {
        matches!(self.state, State::Open { .. } | State::Closing)
    }

    /// Opens or closes it, if the jobs in hand call for that. `waiting` of them have yet to start,
    /// and `prefetched` take up its prefetch.
    pub fn adjust(
        &mut self,
        pace: &Pace,
        waiting: usize,
        prefetched: usize,
        now: Instant,
    ) -> Option<Step> {
        let has_enough = pace.is_slow() && waiting > 0;
        let is_too_small =
            |capacity| prefetched >= capacity && pace.wants_more(capacity, waiting, now);
        let capacity = match self.state {
            State::Open { capacity } if has_enough || is_too_small(capacity) => {
                return self.close(WAIT_FOR_DELIVERIES);
            }
            State::Open { .. } => return None,
            State::Closing => return Some(Step::Wait(None)),
            _ if has_enough || pace.is_next_start_far_off(now) => return None,
            _ if self.pause_ends(now).is_some() => return None,
            State::Missing => pace.usual_fetch(),
            State::Closed if pace.may_start(now) => pace.further_fetch(waiting),
            State::Closed => 0,
        };
        (capacity > 0).then(|| {
            self.state = State::Open { capacity };
            // Only a prefetch of 0 lets in more than a `u16` holds.
            let prefetch = u16::try_from(capacity).unwrap_or(0);
            Step::Subscribe { prefetch }
        })
    }

    /// `None` unless it is open.
    pub fn close(&mut self, patience: Duration) -> Option<Step> {
        matches!(self.state, State::Open { .. }).then(|| {
            self.state = State::Closing;
            Step::Unsubscribe { patience }
        })
    }

    pub fn note_closed(&mut self) {
        self.state = State::Closed;
    }

    /// Gives the pause before the next try.
    pub fn note_lost(&mut self, now: Instant) -> Duration {
        self.state = State::Missing;
        let pause = Pause::after(self.pause, &mut self.jitter, now);
        self.pause.insert(pause).until - now
    }

    /// A call to the broker has worked, so the next pause is a short one.
    pub fn note_success(&mut self, now: Instant) {
        self.pause.take_if(|pause| pause.until <= now);
    }

    pub fn pause_ends(&self, now: Instant) -> Option<Instant> {
        self.pause?.ends_after(now)
    }
}
