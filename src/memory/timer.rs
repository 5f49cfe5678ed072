//! The one task that wakes a backend at its next deadline.
//!
//! The task decides nothing. Every call releases what is due, so the task only has to make sure
//! that a call happens. It reads the alarm and leaves its waker under one lock, so it cannot miss a
//! change.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::Pin;
use std::sync::{Arc, Weak};
use std::task::{Context, Poll, ready};
use std::time::Instant;

use futures::FutureExt;
use futures::future::BoxFuture;

use super::clock::{Followed, TimerOrder};
use super::shared::{Core, Shared};
use crate::runtime::ambient::{RuntimeId, is_paused};

pub(super) fn start(shared: &Arc<Shared>, followed: Arc<Followed>) {
    let runtime = Arc::clone(&followed.runtime);
    runtime.spawn(Box::pin(TimerTask {
        shared: Arc::downgrade(shared),
        followed,
        nap: None,
    }));
}

struct TimerTask {
    /// Weak, so that the task does not keep the backend alive.
    shared: Weak<Shared>,
    followed: Arc<Followed>,
    nap: Option<Nap>,
}

struct Nap {
    until: Instant,
    sleep: BoxFuture<'static, ()>,
}

impl TimerTask {
    fn poll_nap(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        let Some(nap) = &mut self.nap else {
            return Poll::Pending;
        };
        ready!(nap.sleep.poll_unpin(cx));
        self.nap = None;
        Poll::Ready(())
    }

    /// `None` once the task is no longer needed. After a nap this is the call that releases what is
    /// due. Otherwise it leaves the clock alone, or real time would count between paused runtimes.
    fn order(&self, nap: Poll<()>, cx: &Context<'_>) -> Option<TimerOrder> {
        let shared = self.shared.upgrade()?;
        let read = |core: &mut Core| {
            (core.clock.follows(Some(&self.followed))).then(|| {
                core.clock
                    .timer_order(core.state.next_deadline(), cx.waker())
            })
        };
        match nap {
            Poll::Ready(()) => shared.housekeep(read),
            Poll::Pending => {
                let mut core = shared.lock();
                read(&mut core)
            }
        }
    }

    fn fall_back(&self) -> Option<()> {
        let shared = self.shared.upgrade()?;
        let is_current = shared.lock().clock.follows(Some(&self.followed));
        if !is_current || self.followed.id == RuntimeId::Fallback {
            return None;
        }
        let runtime = shared.timing.locator()?.fallback();
        let next = Followed {
            id: RuntimeId::Fallback,
            replaces_paused: is_paused(&*self.followed.runtime),
            origin: runtime.now(),
            runtime,
        };
        shared.housekeep(|core| {
            (core.clock.follows(Some(&self.followed))).then(|| core.clock.fall_back(next))
        })
    }
}

impl Future for TimerTask {
    type Output = ();

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        let mut nap = self.poll_nap(cx);
        loop {
            let Some(order) = self.order(nap, cx) else {
                return Poll::Ready(());
            };
            drop(order.replaced_waker);
            if self.nap.as_ref().map(|nap| nap.until) == order.alarm {
                return Poll::Pending;
            }
            let runtime = &self.followed.runtime;
            self.nap = order.alarm.map(|until| Nap {
                until,
                sleep: runtime.sleep(until.saturating_duration_since(runtime.now())),
            });
            nap = self.poll_nap(cx);
            ready!(nap);
        }
    }
}

/// If the current task is dropped while its backend lives, then its runtime has shut down or has
/// no time driver. Another must take over, or the delays would never wake anyone.
impl Drop for TimerTask {
    fn drop(&mut self) {
        // Starting the replacement can fail, and this may be running in a panic already.
        let _ = catch_unwind(AssertUnwindSafe(|| self.fall_back()));
    }
}
