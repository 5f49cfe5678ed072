//! The one path that every call takes: lock, release what is due, apply the change, unlock, wake.

use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, PoisonError};
use std::time::Duration;

use super::budget::Budget;
use super::clock::{Clock, Followed, TimerOrder, TimerWork};
use super::pauses::{Pauses, Workers};
use super::timer::{self, Waking};
use super::timing::{Locator, Timing};
use super::trace::Tracing;
use crate::runtime::ambient::{Reading, RuntimeId, is_paused};
use crate::state::{Settings, State};
use crate::support::sync::{Mutex, MutexGuard};

/// Busy threads that take turns call by call spend their time passing the state between their
/// caches. Standing back for some microseconds lets one get a run of calls done: without this, the
/// benchmark with two threads takes over a third longer.
const BACK_OFF_SPINS: u32 = 1_024;

pub(super) struct Shared {
    core: Mutex<Core>,
    pub timing: Timing,
    pub wait_timeout: Duration,
    pub budget: Budget,
    /// Whether a panic is still to be reported.
    pub report_on_panic: AtomicBool,
    pub jitter_seeds: AtomicU64,
}

/// All that the lock guards.
pub(super) struct Core {
    pub state: State,
    pub clock: Clock,
    pub workers: Workers,
}

impl Core {
    fn release_due(&mut self, tracing: Tracing) {
        if tracing.is_wanted {
            self.state.begin_trace();
        }
        self.state.advance_to(self.clock.now());
    }

    pub fn skip(&mut self, duration: Duration) {
        self.clock.skip(duration);
        self.state.advance_to(self.clock.now());
        self.state.note_change();
    }
}

/// Only a user's call says which runtime the backend is meant to be on. A drop or a timer may run
/// on any, even one that is shutting down.
#[derive(Clone, Copy, PartialEq)]
enum Origin {
    User,
    Housekeeping,
}

impl Shared {
    pub fn new(settings: Settings, timing: Timing, wait_timeout: Duration) -> Self {
        Self {
            core: Mutex::new(Core {
                state: State::new(settings),
                clock: Clock::default(),
                workers: Workers::default(),
            }),
            timing,
            wait_timeout,
            budget: Budget::default(),
            report_on_panic: AtomicBool::new(false),
            jitter_seeds: AtomicU64::new(0),
        }
    }

    #[inline]
    pub fn call<R>(self: &Arc<Self>, change: impl FnOnce(&mut State) -> R) -> R {
        self.run(Origin::User, |core| change(&mut core.state))
    }

    pub fn call_with_clock<R>(self: &Arc<Self>, change: impl FnOnce(&mut Core) -> R) -> R {
        self.run(Origin::User, change)
    }

    /// For a `Drop`, the timer task, or `Debug`: these never move the backend to another runtime.
    pub fn housekeep<R>(self: &Arc<Self>, change: impl FnOnce(&mut Core) -> R) -> R {
        self.run(Origin::Housekeeping, change)
    }

    /// Gives `change` the time, but releases nothing and wakes nobody.
    pub fn note(&self, change: impl FnOnce(&mut State, Duration)) {
        let reading = self.timing.locator().map(Locator::read);
        let Core { state, clock, .. } = &mut *self.lock();
        let now = reading.and_then(|reading| clock.time_at(reading));
        change(state, now.unwrap_or(clock.now()));
    }

    pub fn pauses(&self) -> Pauses {
        let workers = self.lock().workers.clone();
        workers.pauses()
    }

    /// For what neither depends on the time nor wakes anyone.
    pub fn lock(&self) -> MutexGuard<'_, Core> {
        // The error of a poisoned lock holds the guard, so it must go before the second try.
        let guard = self.core.try_lock().ok();
        guard.unwrap_or_else(|| self.lock_contended())
    }

    #[cold]
    fn lock_contended(&self) -> MutexGuard<'_, Core> {
        for _ in 0..BACK_OFF_SPINS {
            std::hint::spin_loop();
        }
        // A drop must get through even if something has panicked while it held the lock.
        self.core.lock().unwrap_or_else(PoisonError::into_inner)
    }

    #[inline]
    fn run<R>(self: &Arc<Self>, origin: Origin, change: impl FnOnce(&mut Core) -> R) -> R {
        let mut core = self.lock_and_release_due(origin);
        let result = change(&mut core);
        // Most calls wake nobody.
        let Core { state, clock, .. } = &*core;
        if state.has_news() || !clock.is_set_for(state.next_deadline()) {
            self.unlock_and_wake(core);
        }
        result
    }

    /// The clock is read before the lock is taken, which keeps users' adapters out of it and makes
    /// it much less contended.
    fn lock_and_release_due(&self, origin: Origin) -> MutexGuard<'_, Core> {
        let tracing = Tracing::now();
        let Some(locator) = self.timing.locator() else {
            let mut core = self.lock();
            core.release_due(tracing);
            return core;
        };
        let reading = locator.read();
        let mut core = self.lock();
        if !core.clock.accept(reading) {
            return self.meet(core, locator, reading.runtime, origin, tracing);
        }
        core.release_due(tracing);
        core
    }

    /// Catches up for the first call, or one from a runtime that the clock does not follow, and
    /// changes to that runtime if it may.
    #[cold]
    fn meet<'a>(
        &'a self,
        mut core: MutexGuard<'a, Core>,
        locator: &dyn Locator,
        caller: RuntimeId,
        origin: Origin,
        tracing: Tracing,
    ) -> MutexGuard<'a, Core> {
        loop {
            let followed = core.clock.followed().cloned();
            let adoptable = followed.as_ref().is_none_or(|followed| {
                origin == Origin::User && followed.id != caller && core.clock.may_adopt(caller)
            });
            drop(core);

            let next = adoptable.then(|| locator.adapter());
            let both_paused =
                |f: &Followed| f.replaces_paused && next.as_deref().is_some_and(is_paused);
            let reading = (followed.as_deref().filter(|f| !both_paused(f))).map(|f| Reading {
                runtime: f.id,
                now: f.runtime.now(),
            });
            // Read second, so that no moment is counted on both clocks.
            let next = next.map(|runtime| Followed {
                id: caller,
                origin: runtime.now(),
                runtime,
                replaces_paused: false,
            });

            core = self.lock();
            if !core.clock.follows(followed.as_ref()) {
                drop(core);
                drop((followed, next));
                core = self.lock();
                continue;
            }
            if let Some(reading) = reading {
                core.clock.accept(reading);
            }
            core.release_due(tracing);
            // Delays tie the clock to a runtime that it has adopted.
            let tied = followed.is_some_and(|followed| followed.id != RuntimeId::Fallback)
                && core.state.next_deadline().is_some();
            if let Some(next) = next.filter(|_| !tied) {
                core.clock.follow(next);
            }
            return core;
        }
    }

    /// Wakers, spawns and subscribers may call back into the backend, so none runs under the lock.
    fn unlock_and_wake(self: &Arc<Self>, mut guard: MutexGuard<'_, Core>) {
        let core = &mut *guard;
        let timer_work = core.clock.set_alarm(core.state.next_deadline());
        let former = core.clock.take_former();
        let wakeups = core.state.take_wakeups();
        let trace = core.state.end_trace();
        drop(guard);

        Tracing::emit(&trace);
        for wakeup in wakeups {
            wakeup.wake();
        }
        for timer_task in former.into_iter().filter_map(|former| former.timer_task) {
            timer_task.wake();
        }
        match timer_work {
            Some(TimerWork::Start(followed)) => timer::start(self, followed),
            Some(TimerWork::Wake(wakeup)) => wakeup.wake(),
            None => {}
        }
    }
}

impl timer::Owner for Shared {
    fn order(self: Arc<Self>, followed: &Arc<Followed>, waking: Waking) -> Option<TimerOrder> {
        let read = |Core { state, clock, .. }: &mut Core| {
            (clock.follows(Some(followed))).then(|| clock.timer_order(state.next_deadline()))
        };
        match waking {
            Waking::Alarm => self.housekeep(read),
            // This leaves the clock alone, or real time would count between paused runtimes.
            Waking::Change => read(&mut self.lock()),
        }
    }

    fn timer_ended(self: Arc<Self>, followed: &Arc<Followed>) {
        let is_current = self.lock().clock.follows(Some(followed));
        let needs_successor = is_current && followed.id != RuntimeId::Fallback;
        let Some(locator) = self.timing.locator().filter(|_| needs_successor) else {
            return;
        };
        let runtime = locator.fallback();
        let next = Followed {
            id: RuntimeId::Fallback,
            replaces_paused: is_paused(&*followed.runtime),
            origin: runtime.now(),
            runtime,
        };
        self.housekeep(|core| {
            if core.clock.follows(Some(followed)) {
                core.clock.fall_back(next);
            }
        });
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        let core = self.core.get_mut().unwrap_or_else(PoisonError::into_inner);
        if let Some(timer_task) = core.clock.take_timer_wakeup() {
            timer_task.wake();
        }
    }
}
