//! Calls on this backend never have to wait, so a loop of them would keep a one-thread executor
//! from running anything else, time-outs included. They yield now and then instead.

use std::sync::atomic::{AtomicU32, Ordering};
use std::task::Poll;

pub(super) const CALLS_PER_YIELD: u32 = 128;

/// One per backend rather than per thread, so that no test's yields depend on an earlier test.
#[derive(Default)]
pub(super) struct Budget(AtomicU32);

impl Budget {
    pub async fn spend(&self) {
        // Not `fetch_add`: a count lost to a race only puts off a yield, and this is cheaper.
        let spent = (self.0.load(Ordering::Relaxed) + 1) % CALLS_PER_YIELD;
        self.0.store(spent, Ordering::Relaxed);
        if spent == 0 {
            yield_now().await;
        }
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
