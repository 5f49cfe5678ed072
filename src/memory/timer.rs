//! The one task that wakes a backend at its next deadline.
//!
//! The task decides nothing. Every call releases what is due, so the task only has to make sure
//! that a call happens. It reads the alarm and starts to listen under one lock, so it cannot miss a
//! change.

use std::future::pending;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Weak};

use futures::FutureExt;
use futures::future::{Either, select};

use super::clock::{Followed, TimerOrder};

/// Why the task is asking for an order.
#[derive(Clone, Copy)]
pub(super) enum Waking {
    /// It has slept until the alarm.
    Alarm,
    /// It is new, or its order has changed.
    Change,
}

/// The backend, as its timer task sees it.
pub(super) trait Owner: Send + Sync + 'static {
    /// `None` once the backend has left the task's runtime.
    fn order(self: Arc<Self>, followed: &Arc<Followed>, waking: Waking) -> Option<TimerOrder>;

    /// If the backend still follows the task's runtime, that has shut down or has no time driver.
    /// Another must take over, or the delays would never wake anyone.
    fn timer_ended(self: Arc<Self>, followed: &Arc<Followed>);
}

pub(super) fn start(owner: &Arc<impl Owner>, followed: Arc<Followed>) {
    let (owner, runtime) = (Arc::downgrade(owner), Arc::clone(&followed.runtime));
    runtime.spawn(TimerTask { owner, followed }.run().boxed());
}

struct TimerTask<O: Owner> {
    /// Weak, so that the task does not keep the backend alive.
    owner: Weak<O>,
    followed: Arc<Followed>,
}

impl<O: Owner> TimerTask<O> {
    async fn run(self) {
        let runtime = &self.followed.runtime;
        let (mut alarm, mut sleep) = (None, pending().boxed());
        let mut waking = Waking::Change;
        while let Some(order) = self.order(waking) {
            // A sleep that still fits is kept, since a paused clock ends ties in call order.
            if order.alarm != alarm {
                alarm = order.alarm;
                sleep = match alarm {
                    Some(until) => runtime.sleep(until.saturating_duration_since(runtime.now())),
                    None => pending().boxed(),
                };
            }
            waking = match select(&mut sleep, order.changed).await {
                Either::Left(_) => Waking::Alarm,
                Either::Right(_) => Waking::Change,
            };
            if let Waking::Alarm = waking {
                (alarm, sleep) = (None, pending().boxed());
            }
        }
    }

    fn order(&self, waking: Waking) -> Option<TimerOrder> {
        self.owner.upgrade()?.order(&self.followed, waking)
    }
}

impl<O: Owner> Drop for TimerTask<O> {
    fn drop(&mut self) {
        if let Some(owner) = self.owner.upgrade() {
            // Starting a replacement can fail, and this may be running in a panic already.
            let _ = catch_unwind(AssertUnwindSafe(|| owner.timer_ended(&self.followed)));
        }
    }
}
