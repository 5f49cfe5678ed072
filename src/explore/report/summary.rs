use std::fmt;

use crate::support::text::counted;

/// A search in which every run passed.
///
/// ```
/// fn insist_on_all(summary: membroker::explore::Summary) {
///     assert!(summary.exhaustive, "{summary}");
/// }
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Summary {
    /// How many schedules were tried, the one with no mishap included.
    pub runs: usize,
    /// Whether those were all that have up to `max_mishaps`. It is false for a replay.
    ///
    /// A search counts only the first three idle rounds of a poller as places for a mishap.
    /// That leaves this true, but the summary's text and a line on standard error tell of it.
    pub exhaustive: bool,
    pub(in crate::explore) skipped_repeats: bool,
    /// The runs with real I/O that never reached a planned point.
    strays: usize,
    /// Through proxies, `SystemTime::now()` could not be made to follow the paused clock.
    has_a_real_wall_clock: bool,
    /// The runs that passed in spite of a panic, which may have been a dead process's.
    excused_panics: usize,
}

impl Summary {
    pub(in crate::explore) fn new() -> Self {
        Self {
            runs: 0,
            exhaustive: true,
            skipped_repeats: false,
            strays: 0,
            has_a_real_wall_clock: false,
            excused_panics: 0,
        }
    }

    /// Also says so on standard error.
    #[cfg(feature = "proxy")]
    pub(crate) fn note_a_real_wall_clock(&mut self) {
        (self.has_a_real_wall_clock, self.exhaustive) = (true, false);
        crate::explore::search::notice(*self);
    }

    /// Gives their number so far.
    pub(in crate::explore) fn count_excused_panic(&mut self) -> usize {
        self.excused_panics += 1;
        self.exhaustive = false;
        self.excused_panics
    }

    pub(in crate::explore) fn count_stray(&mut self) {
        self.strays += 1;
        self.exhaustive = false;
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} passed", counted(self.runs, "schedule"))?;
        f.write_str(match (self.exhaustive, self.skipped_repeats) {
            (true, false) => ", and there are no others.",
            (true, true) => ".",
            (false, _) => ", but the search was not exhaustive.",
        })?;
        if self.skipped_repeats {
            f.write_str(
                " Where a process repeats a call while nothing changes, as a poller does, only the \
                 first three were given mishaps.",
            )?;
        }
        if self.has_a_real_wall_clock {
            f.write_str(
                " On this platform `SystemTime::now()` shows the real time, so a lease that is computed \
                 from it never runs out.",
            )?;
        }
        if self.excused_panics > 0 {
            let runs = counted(self.excused_panics, "run");
            write!(
                f,
                " In {runs} a task panicked that may have been a dead process's."
            )?;
        }
        match self.strays {
            0 => Ok(()),
            strays => write!(
                f,
                " Real timing, or data that one run leaves to the next, kept {} from a planned point.",
                counted(strays, "run")
            ),
        }
    }
}
