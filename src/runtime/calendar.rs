//! The date and time, on a clock that may be paused.

use std::cell::RefCell;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant, SystemTime};

use super::ambient::{self, RuntimeId};

/// The time of day at one instant.
#[derive(Clone, Copy)]
struct Anchor {
    instant: Instant,
    time: SystemTime,
}

impl Anchor {
    fn time_at(self, now: Instant) -> SystemTime {
        match now.checked_duration_since(self.instant) {
            Some(later) => self.time + later,
            None => self.time - (self.instant - now),
        }
    }
}

/// A paused clock starts at the real instant, so one anchor serves them all.
static REAL: LazyLock<Anchor> = LazyLock::new(|| Anchor {
    instant: Instant::now(),
    time: SystemTime::now(),
});

thread_local! {
    static CHOSEN: RefCell<Option<Calendar>> = const { RefCell::new(None) };
}

/// A date of one runtime's own.
#[derive(Clone)]
pub(crate) struct Calendar {
    runtime: RuntimeId,
    anchor: Anchor,
    /// The microseconds that its readings have added, if it ticks.
    ticks: Option<Arc<AtomicU64>>,
}

impl Calendar {
    /// One that shows `time` now, for the runtime that the caller is in.
    pub fn starting_at(time: SystemTime) -> Self {
        let reading = ambient::read();
        let instant = reading.now;
        Self {
            runtime: reading.runtime,
            anchor: Anchor { instant, time },
            ticks: None,
        }
    }

    /// It holds for all of the runtime's tasks on this thread, until [`Self::withdraw`].
    pub fn put_in_force(&self) {
        CHOSEN.set(Some(self.clone()));
    }

    pub fn withdraw(&self) {
        CHOSEN.with_borrow_mut(|chosen| chosen.take_if(|it| it.runtime == self.runtime));
    }

    /// `None` in another runtime.
    pub fn read(&self) -> Option<SystemTime> {
        let reading = Some(ambient::read()).filter(|it| it.runtime == self.runtime)?;
        let ticks = (self.ticks.as_ref()).map_or(0, |ticks| ticks.fetch_add(1, Relaxed));
        Some(self.anchor.time_at(reading.now) + Duration::from_micros(ticks))
    }

    fn read_the_chosen(is_wanted: fn(&Self) -> bool) -> Option<SystemTime> {
        let read = |chosen: &RefCell<Option<Self>>| {
            let chosen = chosen.try_borrow().ok()?;
            chosen.as_ref().filter(|it| is_wanted(it))?.read()
        };
        CHOSEN.try_with(read).ok()?
    }
}

#[cfg(feature = "proxy")]
impl Calendar {
    /// Each reading moves it on by a microsecond, so that no two tie. They add up, so that a sleep
    /// moves the date by no less than its length, as it does in real time.
    pub fn ticking_from(time: SystemTime) -> Self {
        Self {
            ticks: Some(Arc::default()),
            ..Self::starting_at(time)
        }
    }

    /// Makes the next reading later than `time`, which a server has counted on to by itself.
    pub fn pass(&self, time: SystemTime) {
        let behind = self.read().and_then(|now| time.duration_since(now).ok());
        if let Some((ticks, behind)) = self.ticks.as_ref().zip(behind) {
            ticks.fetch_add(behind.as_micros() as u64, Relaxed);
        }
    }

    /// What the wall clock is to show on this thread, if not the real time. It never panics.
    #[cfg(any(target_os = "linux", target_os = "macos"))]
    pub fn wall_time() -> Option<SystemTime> {
        Self::read_the_chosen(|calendar| calendar.ticks.is_some())
    }
}

/// `SystemTime::now()`, except that on a paused clock it moves exactly as that clock does.
///
/// Use it for a deadline that is stored or sent to another process, so that a test can skip past it.
/// Each run of a search starts at 2030-01-01 00:00 UTC, or at the real time with `real_io`. With
/// proxies it is [the date that the wall clock and SQL show too](crate::guide::services#time).
///
/// ```
/// use std::time::Duration;
/// use membroker::runtime::{paused, sleep, system_time};
///
/// futures::executor::block_on(paused(async {
///     let (start, day) = (system_time(), Duration::from_secs(86_400));
///     sleep(day).await;
///     assert_eq!(system_time(), start + day);
/// }));
/// ```
pub fn system_time() -> SystemTime {
    Calendar::read_the_chosen(|_| true).unwrap_or_else(|| {
        let reading = ambient::read();
        match matches!(reading.runtime, RuntimeId::Own(_)) || ambient::is_paused_tokio() {
            true => REAL.time_at(reading.now),
            false => SystemTime::now(),
        }
    })
}
