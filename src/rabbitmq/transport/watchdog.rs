//! Decides when a request has waited too long.
//!
//! An answer can be slow because large messages are ahead of it, so time alone proves nothing. One
//! timer serves a whole connection, and time is counted in its ticks: a process that was suspended
//! does not wake up to find every request overdue.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use event_listener::Event;
use futures_timer::Delay;

use super::socket::Traffic;
use crate::rabbitmq::tasks::detach;

const TICKS_PER_TIMEOUT: u64 = 20;
/// Keeps a tiny time-out from turning the timer into a busy loop.
const SHORTEST_TICK: Duration = Duration::from_millis(5);

#[derive(Default)]
pub(crate) struct Watchdog {
    ticked: Event,
    ticks: AtomicU64,
    tick_of_last_traffic: AtomicU64,
    requests_begun: AtomicU64,
    /// The highest number among the requests that have been answered.
    latest_answered: AtomicU64,
}

pub(crate) enum Overdue {
    /// Nothing has moved on the connection for a whole time-out.
    Silent,
    /// The broker answered a later request a whole time-out ago, so the link is not the cause.
    Overtaken,
}

impl Watchdog {
    /// Its timer stops when it is dropped.
    pub fn start(timeout: Duration, traffic: Traffic) -> Arc<Self> {
        let watchdog = Arc::new(Self::default());
        let weak = Arc::downgrade(&watchdog);
        let period = (timeout / TICKS_PER_TIMEOUT as u32).max(SHORTEST_TICK);
        detach(async move {
            loop {
                Delay::new(period).await;
                let Some(watchdog) = weak.upgrade() else {
                    return;
                };
                let now = watchdog.ticks.fetch_add(1, Relaxed) + 1;
                if traffic.seen_since_last_asked() {
                    watchdog.tick_of_last_traffic.store(now, Relaxed);
                }
                watchdog.wake_all();
            }
        });
        watchdog
    }

    pub fn wake_all(&self) {
        self.ticked.notify(usize::MAX);
    }

    pub async fn next_tick(&self) {
        self.ticked.listen().await;
    }

    pub fn stopwatch(&self) -> Stopwatch<'_> {
        Stopwatch {
            watchdog: self,
            started: self.ticks.load(Relaxed),
        }
    }

    pub fn watch_request(&self) -> Watch<'_> {
        Watch {
            number: self.requests_begun.fetch_add(1, Relaxed),
            waiting: self.stopwatch(),
            overtaken: None,
        }
    }
}

pub(crate) struct Stopwatch<'a> {
    watchdog: &'a Watchdog,
    started: u64,
}

impl Stopwatch<'_> {
    pub fn timed_out(&self) -> bool {
        self.watchdog.ticks.load(Relaxed) > self.started + TICKS_PER_TIMEOUT
    }
}

/// One request's wait.
pub(crate) struct Watch<'a> {
    number: u64,
    waiting: Stopwatch<'a>,
    overtaken: Option<Stopwatch<'a>>,
}

impl Watch<'_> {
    pub fn answered(self) {
        let latest = &self.waiting.watchdog.latest_answered;
        latest.fetch_max(self.number, Relaxed);
    }

    /// Forgets the wait so far.
    pub fn restart(&mut self) {
        self.waiting = self.waiting.watchdog.stopwatch();
        self.overtaken = None;
    }

    /// To be asked after each tick.
    pub fn overdue(&mut self) -> Option<Overdue> {
        let watchdog = self.waiting.watchdog;
        let silence = Stopwatch {
            watchdog,
            started: watchdog.tick_of_last_traffic.load(Relaxed),
        };
        if self.waiting.timed_out() && silence.timed_out() {
            return Some(Overdue::Silent);
        }
        if watchdog.latest_answered.load(Relaxed) <= self.number {
            return None;
        }
        let overtaken = self.overtaken.get_or_insert_with(|| watchdog.stopwatch());
        overtaken.timed_out().then_some(Overdue::Overtaken)
    }
}
