//! What a run has shown.

use std::sync::Arc;

use crate::Stuck;
use crate::explore::action::Exposure;
use crate::explore::schedule::{Planned, Point};
use crate::explore::trace::Trace;

/// Why a run failed.
pub(in crate::explore) enum Failure {
    TestReturned(String),
    TestPanicked(String),
    ProcessReturned {
        name: Arc<str>,
        error: String,
    },
    ProcessPanicked {
        name: Arc<str>,
        message: String,
    },
    /// A `Worker` caught it, and would have gone on.
    HandlerPanicked {
        name: Arc<str>,
        message: String,
    },
    /// An effect with this name ran in a task that no process owns.
    UnownedEffect(String),
    Stuck(Stuck),
}

/// A point at which a further mishap could happen.
#[derive(Clone, Copy)]
pub(in crate::explore) struct Offer {
    pub point: Point,
    pub exposure: Exposure,
    pub has_a_job: bool,
    /// Whether it concerns the job that all the run's mishaps did.
    pub is_on_same_job: bool,
}

/// What may explain a failure that is not the fault of the code under test.
#[derive(Default)]
pub(in crate::explore) struct Clues {
    pub used_a_hold: bool,
    pub a_handler_timed_out: bool,
    /// The real effects that were overdue, and never returned.
    pub unreturned_effects: Vec<String>,
    /// The last error of an effect's own.
    pub effect_error: Option<String>,
}

#[derive(Default)]
pub(in crate::explore) struct Outcome {
    pub failure: Option<Failure>,
    /// The planned mishaps that have not happened.
    pub unreached: Vec<Planned>,
    /// The points since the last of them happened.
    pub offers: Vec<Offer>,
    /// Whether some of a poller's points are left out of those.
    pub skipped_repeats: bool,
    /// Whether a call of `finish` returned `Ok`.
    pub has_finished: bool,
    pub clues: Clues,
    pub trace: Option<Trace>,
}

impl Outcome {
    pub fn is_as_planned_and_passed(&self) -> bool {
        self.failure.is_none() && self.unreached.is_empty()
    }
}
