//! What a run has shown.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use crate::Stuck;
use crate::explore::action::Exposure;
use crate::explore::schedule::{Planned, Point};
use crate::explore::site::SiteId;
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
    /// A supervised one, again and again, with no mishap.
    KeepsFailing {
        name: Arc<str>,
        error: String,
    },
    /// In a task of tokio's own.
    TaskPanicked(String),
    /// A `Worker` caught it, and would have gone on.
    HandlerPanicked {
        name: Arc<str>,
        message: String,
    },
    /// An effect with this name ran in a task that no process owns.
    UnownedEffect(String),
    /// With real I/O, this process consumed in a task that is not on the run's clock.
    UnownedConsumer(Arc<str>),
    Stuck(Stuck),
    /// Why `finish` or `finish_when` gave up, on the run's own clock.
    Unfinished(String),
}

impl Failure {
    pub fn is_a_panic(&self) -> bool {
        matches!(
            self,
            Self::TestPanicked(_)
                | Self::TaskPanicked(_)
                | Self::ProcessPanicked { .. }
                | Self::HandlerPanicked { .. }
        )
    }
}

/// A point at which a further mishap could happen.
#[derive(Clone, Copy)]
pub(in crate::explore) struct Offer {
    pub point: Point,
    pub exposure: Exposure,
    pub has_a_job: bool,
    /// Whether it concerns the job that all the run's mishaps did.
    pub is_on_same_job: bool,
    pub is_during_last_mishap: bool,
}

/// What a report must know of a run, beside its failure and its trace.
#[derive(Default)]
pub(in crate::explore) struct Clues {
    /// A supervisor has waited longer than a second.
    pub has_backed_off: bool,
    /// The first panic of a task that may have been a dead process's.
    pub excused_panic: Option<String>,
    /// The proxies that a process has made a request through, and those that the test has.
    pub explored_proxies: BTreeSet<String>,
    pub proxies_of_the_test: BTreeSet<String>,
    /// A process has connected to a proxy, though it may have made no request.
    pub has_connected: bool,
    /// What is still waiting for a lock, by the name of its connection.
    pub waits: BTreeMap<String, String>,
    /// A site that was visited this often at the run's last instant, by a loop with no pause.
    pub spin: Option<Point>,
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
    /// The sites of pollers, some of whose points are left out of those.
    pub cut_off: BTreeSet<SiteId>,
    /// The starts of the processes. A mishap there can only be a schedule's first.
    pub starts: Vec<Offer>,
    /// Whether a call of `finish` returned `Ok`.
    pub has_finished: bool,
    /// From its start to its last news.
    pub busy_for: Duration,
    pub clues: Clues,
    pub trace: Option<Trace>,
}
