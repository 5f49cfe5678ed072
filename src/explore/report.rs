//! What a search comes to.

use std::fmt;

use super::mishap::Mishap;
use super::schedule::{self, Planned, Sites};
use super::sentences;
use super::story::Story;
use super::world::Failure;
use crate::runtime::ambient::{is_paused_tokio, is_tokio};
use crate::text::{QueueName, counted, quoted};

pub(super) const REPLAY_VARIABLE: &str = "MEMBROKER_REPLAY";

const TOKIO_IS_NOT_PAUSED: &str = "Tokio is not paused here, so the run's clock did not wait for \
    tokio's timers, tasks or I/O.\nIf the code uses those, add `start_paused = true`, or wrap them in `runtime::hold`.";

const HOW_TO_BE_DETERMINISTIC: &str = "Each run must do the same when given the same mishaps. \
    Make all state inside the scenario, and look for\na counter or a database that outlives a run, \
    real time, randomness, or the order of a `HashMap`.";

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
    pub exhaustive: bool,
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let runs = counted(self.runs, "schedule");
        match self.exhaustive {
            true => write!(f, "{runs} passed, and there are no others."),
            false => write!(f, "{runs} passed, but the search was not exhaustive."),
        }
    }
}

/// Why a search failed: the mishaps, what went wrong, the timeline, and how to replay it.
///
/// `Debug` gives the same text as `Display`, so `unwrap` and `?` in a test both show it.
#[derive(Clone)]
pub struct Counterexample {
    mishaps: Vec<Mishap>,
    schedule: String,
    text: String,
}

impl Counterexample {
    /// The mishaps of the run that failed, in order.
    pub fn mishaps(&self) -> Vec<Mishap> {
        self.mishaps.clone()
    }

    /// The text for [`Explorer::replay`](super::Explorer::replay).
    pub fn schedule(&self) -> String {
        self.schedule.clone()
    }

    pub(super) fn malformed(schedule: &str, problem: &str) -> Self {
        Self {
            mishaps: Vec::new(),
            schedule: schedule.to_owned(),
            text: format!("The schedule to replay is malformed: {problem}."),
        }
    }
}

impl fmt::Display for Counterexample {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

impl fmt::Debug for Counterexample {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

impl std::error::Error for Counterexample {}

/// A schedule that there is something to report about.
pub(super) struct Case<'a> {
    schedule: &'a [Planned],
    sites: &'a Sites,
}

impl<'a> Case<'a> {
    pub fn new(schedule: &'a [Planned], sites: &'a Sites) -> Self {
        Self { schedule, sites }
    }

    pub fn failed(&self, failure: &Failure, story: &Story) -> Counterexample {
        let headline = match self.schedule.len() {
            0 => "The scenario fails with no mishap at all.".to_owned(),
            count => format!(
                "The scenario fails after {}:{}",
                counted(count, "mishap"),
                self.list()
            ),
        };
        let text = schedule::format(self.schedule, self.sites);
        self.report(&[
            &headline,
            &describe(failure),
            if self.schedule.is_empty() && is_tokio() && !is_paused_tokio() {
                TOKIO_IS_NOT_PAUSED
            } else {
                ""
            },
            &format!(
                "Timeline (time, who, what, queue, job id and #attempt, payload):{}",
                story.timeline()
            ),
            &format!(
                "To replay it, call `.replay(\"{text}\")` or set:\n  {REPLAY_VARIABLE}={text}"
            ),
        ])
    }

    pub fn did_not_repeat(&self, failure: &Failure) -> Counterexample {
        self.not_deterministic(
            "A run failed, but not when it was repeated.",
            &describe(failure),
        )
    }

    pub fn passed_before(&self, failure: &Failure) -> Counterexample {
        self.not_deterministic(
            "A run passed, but failed when it was repeated.",
            &describe(failure),
        )
    }

    pub fn strayed(&self, missed: &Planned) -> Counterexample {
        let detail = format!("This time {}.", self.never_reached(missed));
        self.not_deterministic("A run missed a point that an earlier one reached.", &detail)
    }

    pub fn does_not_fit(&self, missed: &Planned, failure: Option<&Failure>) -> Counterexample {
        self.report(&[
            &format!("The schedule to replay does not fit: {}.", self.never_reached(missed)),
            "It is for another test, or the code has changed, or the scenario is not deterministic.",
            &failure.map(describe).unwrap_or_default(),
        ])
    }

    pub fn no_points(&self) -> Counterexample {
        self.report(&[
            "The scenario has no point at which a mishap could happen, so a pass would prove nothing.",
            "Start the code under test with `run.spawn` or `run.supervise`, have it use the `Process` \
             that it is\ngiven and not `run.backend()`, and await `run.finish()`.",
        ])
    }

    fn not_deterministic(&self, evidence: &str, detail: &str) -> Counterexample {
        let mishaps = match self.schedule.len() {
            0 => "It had no mishap.".to_owned(),
            count => format!(
                "It was to have {}:{}",
                counted(count, "mishap"),
                self.list()
            ),
        };
        let headline = format!("The scenario is not deterministic. {evidence}");
        self.report(&[&headline, &mishaps, detail, HOW_TO_BE_DETERMINISTIC])
    }

    fn never_reached(&self, missed: &Planned) -> String {
        let process = QueueName(&self.sites.get(missed.point.site).process);
        format!(
            "{process} never reached {}",
            sentences::place(missed, self.sites)
        )
    }

    fn list(&self) -> String {
        let item = |(number, planned): (usize, &Planned)| {
            let meaning = sentences::meaning(planned, self.sites).join("\n     ");
            format!(
                "\n  {number}. {}.\n     {meaning}",
                sentences::fact(planned, self.sites)
            )
        };
        (1..).zip(self.schedule).map(item).collect()
    }

    fn report(&self, sections: &[&str]) -> Counterexample {
        let sections = Vec::from_iter(sections.iter().copied().filter(|text| !text.is_empty()));
        Counterexample {
            mishaps: self.schedule.iter().map(|planned| planned.mishap).collect(),
            schedule: schedule::format(self.schedule, self.sites),
            text: sections.join("\n\n"),
        }
    }
}

fn describe(failure: &Failure) -> String {
    const UNSUPERVISED: &str = "It has no supervisor to start it again";
    match failure {
        Failure::TestReturned(error) => {
            format!("What failed: the test returned an error.{}", quoted(error))
        }
        Failure::TestPanicked(message) => {
            format!("What failed: the test panicked.{}", quoted(message))
        }
        Failure::ProcessReturned { name, error } => {
            format!(
                "What failed: {} exited with an error. {UNSUPERVISED}.{}",
                QueueName(name),
                quoted(error)
            )
        }
        Failure::ProcessPanicked { name, message } => {
            format!(
                "What failed: {} panicked. {UNSUPERVISED}.{}",
                QueueName(name),
                quoted(message)
            )
        }
        Failure::Stuck(stuck) => format!(
            "What failed: the run got stuck.\n{}",
            stuck.without_timeline()
        ),
    }
}
