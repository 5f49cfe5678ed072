//! The backend's one clock, which follows one runtime at a time and survives a change of runtime.
//!
//! This is behind the lock, so it never calls a runtime. Readings are taken outside and passed in.

use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::runtime::Runtime;
use crate::runtime::ambient::{Reading, RuntimeId};
use crate::state::{Listener, Signal, Wakeup};

/// The runtime that the clock follows. A timer task belongs to one of these, and ends with it.
pub(super) struct Followed {
    pub id: RuntimeId,
    pub runtime: Arc<dyn Runtime>,
    /// The runtime's time when the clock began to follow it.
    pub origin: Instant,
    /// It stands in for a paused runtime that has died. If the next runtime is paused too, the real
    /// time since the last call is not counted, so that virtual time stays exact across the two.
    pub replaces_paused: bool,
}

/// What the timer task of the followed runtime has been told.
#[derive(Default)]
struct Timer {
    started: bool,
    /// When to wake, counted from the runtime's origin.
    alarm: Option<Duration>,
    /// `Some` while the task listens for a change of the alarm.
    signal: Option<Arc<Signal>>,
}

/// What is left of a runtime that the clock has left.
pub(super) struct Former {
    _dropped_outside_the_lock: Arc<Followed>,
    pub timer_task: Option<Wakeup>,
}

/// What must be done about the timer task once the lock is released.
pub(super) enum TimerWork {
    Start(Arc<Followed>),
    Wake(Wakeup),
}

/// What the timer task is to do.
pub(super) struct TimerOrder {
    pub alarm: Option<Instant>,
    /// Notified when this order no longer holds.
    pub changed: Listener,
}

/// `now` is `base` plus the time that the followed runtime has run since its origin.
#[derive(Default)]
pub(super) struct Clock {
    /// `None` before the first call, and always on a manual clock.
    followed: Option<Arc<Followed>>,
    timer: Timer,
    latest_reading: Option<Instant>,
    base: Duration,
    now: Duration,
    /// The last runtime that the timer task died on. It would die there again.
    unfit: Option<RuntimeId>,
    former: Vec<Former>,
}

impl Clock {
    pub fn now(&self) -> Duration {
        self.now
    }

    pub fn followed(&self) -> Option<&Arc<Followed>> {
        self.followed.as_ref()
    }

    pub fn follows(&self, runtime: Option<&Arc<Followed>>) -> bool {
        self.followed().map(Arc::as_ptr) == runtime.map(Arc::as_ptr)
    }

    /// Catches up, if the reading is from the runtime that the clock follows, as it usually is.
    pub fn accept(&mut self, reading: Reading) -> bool {
        let Some(followed) = self.followed.as_deref().filter(|f| f.id == reading.runtime) else {
            return false;
        };
        // A paused clock gives the same reading again and again. And a reading may be older than
        // one that reached the lock first.
        if self
            .latest_reading
            .is_none_or(|latest| latest < reading.now)
        {
            self.latest_reading = Some(reading.now);
            self.now = self.base.saturating_add(reading.now - followed.origin);
        }
        true
    }

    /// What [`Self::accept`] would make the time.
    pub fn time_at(&self, reading: Reading) -> Option<Duration> {
        let followed = self.followed.as_ref().filter(|f| f.id == reading.runtime)?;
        Some(
            self.now
                .max(self.base.saturating_add(reading.now - followed.origin)),
        )
    }

    /// Whether a user's call from this runtime is a reason to follow it.
    pub fn may_adopt(&self, runtime: RuntimeId) -> bool {
        runtime != RuntimeId::Fallback && self.unfit != Some(runtime)
    }

    pub fn follow(&mut self, next: Followed) {
        self.base = self.now;
        self.latest_reading = None;
        let timer = std::mem::take(&mut self.timer);
        if let Some(former) = self.followed.replace(Arc::new(next)) {
            self.former.push(Former {
                _dropped_outside_the_lock: former,
                timer_task: timer.signal.map(Wakeup::Listener),
            });
        }
    }

    /// Leaves a runtime that can no longer run the timer task, for good.
    pub fn fall_back(&mut self, next: Followed) {
        self.unfit = self.followed.as_ref().map(|followed| followed.id);
        self.follow(next);
    }

    pub fn skip(&mut self, duration: Duration) {
        self.base = self.base.saturating_add(duration);
        self.now = self.now.saturating_add(duration);
    }

    fn alarm_for(&self, deadline: Option<Duration>) -> Option<Duration> {
        self.followed.as_ref()?;
        Some(deadline?.saturating_sub(self.base))
    }

    /// Whether the timer task needs no telling.
    pub fn is_set_for(&self, deadline: Option<Duration>) -> bool {
        self.former.is_empty() && self.timer.alarm == self.alarm_for(deadline)
    }

    pub fn set_alarm(&mut self, deadline: Option<Duration>) -> Option<TimerWork> {
        let alarm = self.alarm_for(deadline);
        if std::mem::replace(&mut self.timer.alarm, alarm) == alarm {
            None
        } else if std::mem::replace(&mut self.timer.started, true) {
            self.take_timer_wakeup().map(TimerWork::Wake)
        } else {
            self.followed.clone().map(TimerWork::Start)
        }
    }

    pub fn take_former(&mut self) -> Vec<Former> {
        std::mem::take(&mut self.former)
    }

    /// For the timer task, which need not be woken for an alarm that it sets itself.
    pub fn timer_order(&mut self, deadline: Option<Duration>) -> TimerOrder {
        self.timer.alarm = self.alarm_for(deadline);
        let origin = self.followed.as_ref().map(|followed| followed.origin);
        TimerOrder {
            alarm: (origin.zip(self.timer.alarm)).and_then(|(from, alarm)| from.checked_add(alarm)),
            changed: self.timer.signal.insert(Arc::default()).listen(),
        }
    }

    pub fn take_timer_wakeup(&mut self) -> Option<Wakeup> {
        self.timer.signal.take().map(Wakeup::Listener)
    }
}
