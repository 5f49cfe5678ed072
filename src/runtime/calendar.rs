//! The date and time, on a clock that may be paused.

use std::cell::Cell;
use std::sync::LazyLock;
use std::time::{Instant, SystemTime};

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
    static CHOSEN: Cell<Option<Calendar>> = const { Cell::new(None) };
}

/// A date of one runtime's own.
#[derive(Clone, Copy)]
pub(crate) struct Calendar {
    runtime: RuntimeId,
    anchor: Anchor,
}

impl Calendar {
    /// One that shows `time` now, for the runtime that the caller is in.
    pub fn starting_at(time: SystemTime) -> Self {
        let reading = ambient::read();
        let instant = reading.now;
        Self {
            runtime: reading.runtime,
            anchor: Anchor { instant, time },
        }
    }

    /// It holds for all of the runtime's tasks on this thread, until [`Self::withdraw`].
    pub fn put_in_force(self) {
        CHOSEN.set(Some(self));
    }

    pub fn withdraw(self) {
        CHOSEN.set(CHOSEN.get().filter(|chosen| chosen.runtime != self.runtime));
    }
}

/// `SystemTime::now()`, except that on a paused clock it moves exactly as that clock does.
///
/// Use it for a deadline that is stored or sent to another process, so that a test can skip past it.
/// Each run of a search starts at 2030-01-01 00:00 UTC, or at the real time if it has real servers.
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
    let reading = ambient::read();
    let is_paused = || matches!(reading.runtime, RuntimeId::Own(_)) || ambient::is_paused_tokio();
    match CHOSEN
        .get()
        .filter(|chosen| chosen.runtime == reading.runtime)
    {
        Some(chosen) => chosen.anchor.time_at(reading.now),
        None if is_paused() => REAL.time_at(reading.now),
        None => SystemTime::now(),
    }
}
