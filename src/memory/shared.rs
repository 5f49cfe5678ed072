//! The one path that every call takes: lock, release what is due, apply the change, unlock, wake.

use std::sync::{Arc, PoisonError};
#[cfg(not(test))]
use std::sync::{Mutex, MutexGuard};
use std::time::Duration;

use event_listener::Event;
// The library's own unit tests let shuttle choose who gets the lock.
#[cfg(test)]
use shuttle::sync::{Mutex, MutexGuard};

use super::budget::Budget;
use super::clock::{Clock, Sample, Timing};
use super::timer::Timer;
use crate::state::{Settings, State};

const BACK_OFF_SPINS: u32 = 1_024;

pub(super) struct Shared {
    core: Mutex<Core>,
    pub timing: Timing,
    pub wait_timeout: Duration,
    pub budget: Budget,
    /// Wakes the waits.
    pub changed: Event,
    /// Wakes the timer task, which holds this but only a weak reference to the rest.
    pub rearm: Arc<Event>,
}

/// All that the lock guards.
pub(super) struct Core {
    pub state: State,
    pub clock: Clock,
    pub timer: Timer,
}

impl Core {
    pub fn skip(&mut self, duration: Duration) {
        self.clock.skip(duration);
        self.state.advance_to(self.clock.now());
        self.state.note_change();
    }

    /// Catches up for a call that comes from somewhere other than the runtime the clock follows.
    #[cold]
    fn meet(&mut self, caller: Caller, timing: &Timing, sample: &Sample) {
        let may_adopt = caller == Caller::User;
        if !(may_adopt && self.clock.ends_interlude(sample)) {
            self.clock.read(timing, sample);
            self.state.advance_to(self.clock.now());
        }
        if may_adopt && self.clock.adopt(sample, self.state.next_deadline()) {
            self.timer.disown_task();
        }
    }
}

/// Only a user's call says which runtime the backend is meant to be on. A drop or a timer may run
/// on any, even one that is shutting down.
#[derive(PartialEq)]
enum Caller {
    User,
    Housekeeping,
}

impl Shared {
    pub fn new(settings: Settings, timing: Timing, wait_timeout: Duration) -> Self {
        Self {
            core: Mutex::new(Core {
                state: State::new(settings),
                clock: Clock::default(),
                timer: Timer::default(),
            }),
            timing,
            wait_timeout,
            budget: Budget::default(),
            changed: Event::new(),
            rearm: Arc::default(),
        }
    }

    pub fn call<R>(self: &Arc<Self>, change: impl FnOnce(&mut State) -> R) -> R {
        self.run(Caller::User, |core| change(&mut core.state))
    }

    pub fn call_with_clock<R>(self: &Arc<Self>, change: impl FnOnce(&mut Core) -> R) -> R {
        self.run(Caller::User, change)
    }

    /// For a `Drop` or the timer task.
    pub fn housekeep<R>(self: &Arc<Self>, change: impl FnOnce(&mut Core) -> R) -> R {
        self.run(Caller::Housekeeping, change)
    }

    /// For `Debug`, so that printing a backend never moves it to another runtime.
    pub fn observe<R>(self: &Arc<Self>, read: impl FnOnce(&State) -> R) -> R {
        self.housekeep(|core| read(&core.state))
    }

    pub fn lock(&self) -> MutexGuard<'_, Core> {
        if let Ok(guard) = self.core.try_lock() {
            return guard;
        }
        // Two busy threads that take turns call by call spend their time passing the state between
        // their caches. Standing back for some microseconds lets the other get a run of calls done.
        for _ in 0..BACK_OFF_SPINS {
            std::hint::spin_loop();
        }
        // A drop must get through even if something has panicked while it held the lock.
        self.core.lock().unwrap_or_else(PoisonError::into_inner)
    }

    #[inline]
    fn run<R>(self: &Arc<Self>, caller: Caller, change: impl FnOnce(&mut Core) -> R) -> R {
        let mut core = self.lock_and_release_due(caller);
        let result = change(&mut core);
        if !(core.state.is_quiet() && core.timer.is_at_rest()) {
            self.unlock_and_wake(core);
        }
        result
    }

    fn lock_and_release_due(&self, caller: Caller) -> MutexGuard<'_, Core> {
        let sample = self.timing.sample();
        let mut guard = self.lock();
        let core = &mut *guard;
        if core.clock.accept(&sample) {
            core.state.advance_to(core.clock.now());
        } else {
            core.meet(caller, &self.timing, &sample);
        }
        guard
    }

    /// Wakers, spawns and subscribers may call back into the backend, so none runs under the lock.
    fn unlock_and_wake(self: &Arc<Self>, mut guard: MutexGuard<'_, Core>) {
        let core = &mut *guard;
        let timer_work = core.timer.set(core.state.next_deadline(), &core.clock);
        let wakers = core.state.take_wakers();
        let news = core.state.take_news();
        #[cfg(feature = "tracing")]
        let events = core.state.take_untraced();
        drop(guard);

        #[cfg(feature = "tracing")]
        super::trace::emit(&events);
        for waker in wakers {
            waker.wake();
        }
        if news {
            self.changed.notify(usize::MAX);
        }
        if let Some(work) = timer_work {
            work.perform(self);
        }
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        self.rearm.notify(usize::MAX);
    }
}
