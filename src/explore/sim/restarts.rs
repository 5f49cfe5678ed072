//! How long a supervisor waits before it starts a process that has failed.

use std::time::Duration;

use crate::explore::mishap::SETBACK;

/// From this many failures in a row, the wait grows.
const TOO_MANY_FAILURES: u32 = 10;
/// As in Kubernetes.
const LONGEST_WAIT: Duration = Duration::from_secs(300);
/// A process that has lived this long had started well.
const HEALTHY_LIFE: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::explore) enum Restarts {
    EachSecond,
    BackingOff,
}

impl Restarts {
    pub fn backing_off_if(backs_off: bool) -> Self {
        if backs_off {
            Self::BackingOff
        } else {
            Self::EachSecond
        }
    }
}

#[derive(Default)]
pub(super) struct Failures {
    in_a_row: u32,
}

impl Failures {
    /// How many there have been in a row, if that is too many.
    pub fn too_many(&self) -> Option<u32> {
        (self.in_a_row >= TOO_MANY_FAILURES).then_some(self.in_a_row)
    }

    /// Counts a failure, and gives the wait before the next start.
    pub fn add(&mut self, life: Duration, restarts: Restarts) -> Duration {
        let earlier = if life < HEALTHY_LIFE {
            self.in_a_row
        } else {
            0
        };
        self.in_a_row = earlier.saturating_add(1);
        match (restarts, self.in_a_row.checked_sub(TOO_MANY_FAILURES)) {
            (Restarts::BackingOff, Some(further)) => {
                LONGEST_WAIT.min(2 * SETBACK * 2u32.saturating_pow(further))
            }
            _ => SETBACK,
        }
    }
}
