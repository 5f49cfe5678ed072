//! Calls on this backend never have to wait, so a loop of them would keep a one-thread executor
//! from running anything else, time-outs included. They yield now and then instead.
//!
//! One yield is not enough inside a combinator such as `for_each_concurrent`, which just goes on
//! with its other futures. So after a long run of deliveries there is a stop: every call that could
//! feed a loop keeps yielding, until the combinator has run out of things to do and yields too.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use crate::state::Redelivery;
use crate::support::yielding::yield_now;

/// As in tokio: often enough to be fair, and too seldom to show in a benchmark.
const CALLS_PER_YIELD: u32 = 128;
/// A millisecond or two of work, so time-outs stay punctual and stops cost about 1%.
const DELIVERIES_PER_STOP: u32 = 4_096;
/// A combinator returns to its executor once a poll of its stream and of two futures has brought
/// nothing. This leaves room for several that are nested.
const YIELDS_PER_STOP: u32 = 32;

/// One per backend rather than per thread, so that no test's yields depend on an earlier test.
///
/// The counts use no `fetch_add`: one lost to a race only moves a yield, and this is cheaper.
#[derive(Default)]
pub(super) struct Budget {
    calls: AtomicU32,
    deliveries: AtomicU32,
    /// By all calls together since the last delivery, so that a stop costs no more when thousands
    /// of calls are caught in it.
    stop_yields: AtomicU32,
}

fn increment(count: &AtomicU32) -> u32 {
    let next = count.load(Relaxed).wrapping_add(1);
    count.store(next, Relaxed);
    next
}

impl Budget {
    /// Counts a call. Most need not wait, and get `None`.
    pub fn spend(&self) -> Option<impl Future<Output = ()>> {
        let is_turn_over = increment(&self.calls) % CALLS_PER_YIELD == 0;
        (is_turn_over || self.is_stopped()).then_some(async move {
            if is_turn_over {
                yield_now().await;
            }
            let _even_if_cancelled = self.is_stopped().then(|| EndStopOnDrop(self));
            for _ in 0..YIELDS_PER_STOP {
                if !self.is_stopped() {
                    break;
                }
                yield_now().await;
                self.count_stop_yield();
            }
        })
    }

    fn is_stopped(&self) -> bool {
        self.deliveries.load(Relaxed) >= DELIVERIES_PER_STOP
    }

    fn count_stop_yield(&self) {
        if increment(&self.stop_yields) >= YIELDS_PER_STOP {
            self.end_stop();
        }
    }

    fn end_stop(&self) {
        if self.is_stopped() {
            self.deliveries.store(0, Relaxed);
        }
    }
}

struct EndStopOnDrop<'a>(&'a Budget);

impl Drop for EndStopOnDrop<'_> {
    fn drop(&mut self) {
        self.0.end_stop();
    }
}

/// A stream's share. It yields only before a redelivery, since only those can come without end.
#[derive(Default)]
pub(super) struct StreamBudget {
    /// Since it last yielded.
    redeliveries: u32,
    /// Since its last delivery.
    yields: u32,
}

impl StreamBudget {
    pub fn redelivery(&self, budget: &Budget) -> Redelivery {
        if self.redeliveries < CALLS_PER_YIELD && !budget.is_stopped() {
            Redelivery::Take
        } else {
            Redelivery::Postpone
        }
    }

    pub fn count_delivery(&mut self, budget: &Budget, redelivered: bool) {
        self.redeliveries += u32::from(redelivered);
        self.yields = 0;
        increment(&budget.deliveries);
        budget.stop_yields.store(0, Relaxed);
    }

    pub fn count_yield(&mut self, budget: &Budget) {
        self.redeliveries = 0;
        self.yields += 1;
        if self.yields >= YIELDS_PER_STOP {
            budget.end_stop();
        }
    }
}
