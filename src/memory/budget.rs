//! Calls on this backend never have to wait, so a loop of them would keep a one-thread executor
//! from running anything else, time-outs included. They yield now and then instead.
//!
//! One yield is not enough inside a combinator such as `for_each_concurrent`, which just goes on
//! with its other futures. So after a long run of deliveries there is a stop: every call that could
//! feed a loop keeps yielding, until the combinator has run out of things to do and yields too.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::task::Poll;

pub(super) const CALLS_PER_YIELD: u32 = 128;
const DELIVERIES_PER_STOP: u32 = 4_096;
/// A stop ends when one call has yielded this often.
pub(super) const YIELDS_PER_STOP: u32 = 32;

/// One per backend rather than per thread, so that no test's yields depend on an earlier test.
///
/// The counts use no `fetch_add`: one lost to a race only moves a yield, and this is cheaper.
#[derive(Default)]
pub(super) struct Budget {
    calls: AtomicU32,
    deliveries: AtomicU32,
}

impl Budget {
    pub async fn spend(&self) {
        let calls = (self.calls.load(Relaxed) + 1) % CALLS_PER_YIELD;
        self.calls.store(calls, Relaxed);
        if calls == 0 {
            yield_now().await;
        }
        if self.is_stopped() {
            let _even_if_cancelled = EndStopOnDrop(self);
            for _ in 0..YIELDS_PER_STOP {
                yield_now().await;
            }
        }
    }

    pub fn count_delivery(&self) {
        let deliveries = self.deliveries.load(Relaxed).saturating_add(1);
        self.deliveries.store(deliveries, Relaxed);
    }

    pub fn is_stopped(&self) -> bool {
        self.deliveries.load(Relaxed) >= DELIVERIES_PER_STOP
    }

    pub fn end_stop(&self) {
        self.deliveries.store(0, Relaxed);
    }
}

struct EndStopOnDrop<'a>(&'a Budget);

impl Drop for EndStopOnDrop<'_> {
    fn drop(&mut self) {
        self.0.end_stop();
    }
}

pub(super) async fn yield_now() {
    let mut yielded = false;
    std::future::poll_fn(|cx| {
        if std::mem::replace(&mut yielded, true) {
            return Poll::Ready(());
        }
        cx.waker().wake_by_ref();
        Poll::Pending
    })
    .await;
}
