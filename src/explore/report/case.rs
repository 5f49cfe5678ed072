//! The sections of a report.

use super::diagram::diagram;
use super::hints::hints;
use super::outline::outline;
use super::threshold::Threshold;
use super::timeline::timeline;
use super::{Counterexample, REPLAY_VARIABLE};
use crate::explore::mishap::QUIET;
use crate::explore::schedule::{self, Marks, Planned};
use crate::explore::sim::{Clues, Failure, Outcome, Rules, TOO_MANY_FAILURES};
use crate::explore::site::{SiteId, Sites};
use crate::queue::QueueName;
use crate::support::text::{counted, excerpt, quoted};

const HOW_TO_BE_DETERMINISTIC: &str = "Each run must do the same when given the same mishaps. \
    Make all state inside the scenario, and look for\na counter or a database that outlives a run, \
    real time, randomness, or the order of a `HashMap`.";

const WRONG_URL: &str = "Give the service `proxy.url_for(&process)`, inside `run.spawn` or \
    `run.supervise`.\nThe explorer cannot reach a request to `url()` or to the server itself, and the \
    clock jumps past the latter.";

const ONLY_CONNECTED: &str = "A process did connect, but logins, prepares and pings do not count. \
    See that its SQL can be prepared,\nand that the test gives it work to do.";

/// A schedule that there is something to report about.
pub(in crate::explore) struct Case<'a> {
    schedule: &'a [Planned],
    sites: &'a Sites,
    rules: Rules,
    clues: &'a Clues,
}

impl<'a> Case<'a> {
    /// `clues` are those of the run that is to be reported.
    pub fn new(schedule: &'a [Planned], sites: &'a Sites, rules: Rules, clues: &'a Clues) -> Self {
        Self {
            schedule,
            sites,
            rules,
            clues,
        }
    }

    /// `thresholds` goes with the schedule, as far as it reaches.
    pub fn failed(
        &self,
        failure: &Failure,
        outcome: &Outcome,
        thresholds: &[Option<Threshold>],
    ) -> Counterexample {
        let headline = match self.schedule.len() {
            0 => "The scenario fails with no mishap at all.".to_owned(),
            count => format!(
                "The scenario fails after {}:{}",
                counted(count, "mishap"),
                self.list(thresholds)
            ),
        };
        let trace = outcome.trace.as_ref().expect("a careful run has a trace");
        let (outline, failure) = (outline(trace), self.describe(failure));
        let text = self.replay_text();
        let report = self.report(&[
            &headline,
            &failure,
            &hints(self.clues, self.schedule, self.rules),
            &timeline(&outline, trace.events()),
            &format!(
                "To replay it, call `.replay(\"{text}\")` or set:\n  {REPLAY_VARIABLE}={text}"
            ),
        ]);
        let in_brief = Vec::from_iter(failure.lines().take(2).map(|line| excerpt(line, 120)));
        Counterexample {
            diagram: diagram(&outline, &in_brief.join(" ")),
            ..report
        }
    }

    pub fn did_not_repeat(&self, failure: &Failure) -> Counterexample {
        let evidence = "A run failed, but not when it was repeated.";
        self.not_deterministic(evidence, &self.describe(failure))
    }

    pub fn passed_before(&self, failure: &Failure) -> Counterexample {
        let evidence = "A run passed, but failed when it was repeated.";
        self.not_deterministic(evidence, &self.describe(failure))
    }

    pub fn strayed(&self, missed: &Planned) -> Counterexample {
        let detail = format!("This time {}.", self.never_reached(missed));
        self.not_deterministic("A run missed a point that an earlier one reached.", &detail)
    }

    pub fn is_not_reset(&self, missed: SiteId, failure: Option<&Failure>) -> Counterexample {
        let site = self.sites.get(missed);
        self.report(&[
            &format!(
                "The scenario is not deterministic. With no mishap, {} made its {} in the first run, and \
                 never in the second.",
                QueueName(&site.process),
                site.what()
            ),
            &failure.map(|it| self.describe(it)).unwrap_or_default(),
            "Does the scenario reset its tables and its mocks at its start? Otherwise each later run finds \
             the work done.\nDo what is needed only once, such as a migration, before the search.",
        ])
    }

    pub fn does_not_fit(&self, missed: &Planned, failure: Option<&Failure>) -> Counterexample {
        self.report(&[
            &format!("The schedule to replay does not fit: {}.", self.never_reached(missed)),
            "It is for another test, or the code has changed, or the scenario is not deterministic.",
            &failure.map(|it| self.describe(it)).unwrap_or_default(),
        ])
    }

    pub fn no_points(&self) -> Counterexample {
        self.report(&[
            "The scenario has no point at which a mishap could happen, so a pass would prove nothing.",
            "Start the code under test with `run.spawn` or `run.supervise`, have it use the `Process` \
             that it is\ngiven and not `run.backend()`, and await `run.finish()`.",
        ])
    }

    pub fn no_requests(&self) -> Counterexample {
        self.report(&[
            "No request came through a `url_for` address, so a pass would prove nothing.",
            match self.clues.has_connected {
                true => ONLY_CONNECTED,
                false => WRONG_URL,
            },
        ])
    }

    pub fn no_mishaps(&self) -> Counterexample {
        self.report(&[
            "No mishap can happen in this scenario, so a pass would prove nothing.",
            "`without` or `only` has left out all that its points allow. To run it with no mishap, say \
             `max_mishaps(0)`.",
        ])
    }

    fn not_deterministic(&self, evidence: &str, detail: &str) -> Counterexample {
        let mishaps = match self.schedule.len() {
            0 => "It had no mishap.".to_owned(),
            count => format!(
                "It was to have {}:{}",
                counted(count, "mishap"),
                self.list(&[])
            ),
        };
        let headline = format!("The scenario is not deterministic. {evidence}");
        let hints = hints(self.clues, self.schedule, self.rules);
        self.report(&[&headline, &mishaps, detail, &hints, HOW_TO_BE_DETERMINISTIC])
    }

    fn never_reached(&self, missed: &Planned) -> String {
        let scene = missed.scene(self.sites, self.rules.world);
        format!("{} never reached {}", scene.process(), scene.place())
    }

    fn replay_text(&self) -> String {
        let marks = Marks {
            backs_off: self.clues.has_backed_off,
            has_long_quiet: self.rules.quiet != QUIET,
        };
        schedule::format(self.schedule, self.sites) + &marks.text()
    }

    fn list(&self, thresholds: &[Option<Threshold>]) -> String {
        let item = |(index, planned): (usize, &Planned)| {
            let scene = planned.scene(self.sites, self.rules.world);
            let description = planned.mishap.description();
            let mut lines = vec![format!("{}.", (description.fact)(&scene))];
            lines.extend((description.meaning)(&scene).into_iter().map(str::to_owned));
            if let (Some(Some(threshold)), Some(length)) =
                (thresholds.get(index), planned.mishap.any_length())
            {
                lines.push(threshold.sentence(&(length.threshold)(&scene)));
            }
            format!("\n  {}. {}", index + 1, lines.join("\n     "))
        };
        self.schedule.iter().enumerate().map(item).collect()
    }

    fn report(&self, sections: &[&str]) -> Counterexample {
        let sections = Vec::from_iter(sections.iter().copied().filter(|text| !text.is_empty()));
        Counterexample {
            mishaps: self.schedule.iter().map(|planned| planned.mishap).collect(),
            schedule: self.replay_text(),
            ..Counterexample::plain(sections.join("\n\n"))
        }
    }

    fn describe(&self, failure: &Failure) -> String {
        let what = match failure {
            Failure::TestReturned(error) => format!("the test returned an error.{}", quoted(error)),
            Failure::TestPanicked(message) => format!("the test panicked.{}", quoted(message)),
            Failure::ProcessReturned { name, error } => {
                let (name, error) = (QueueName(name), quoted(error));
                format!(
                    "{name} exited with an error. It has no supervisor to start it again.{error}"
                )
            }
            Failure::ProcessPanicked { name, message } => {
                let (name, message) = (QueueName(name), quoted(message));
                format!("{name} panicked, or one of its tasks did.{message}")
            }
            Failure::KeepsFailing { name, error } => format!(
                "{} failed {TOO_MANY_FAILURES} times in a row, so a pass would prove nothing about it. \
                 Its last error was:{}",
                QueueName(name),
                quoted(error)
            ),
            Failure::TaskPanicked(message) => format!("a tokio task panicked.{}", quoted(message)),
            Failure::HandlerPanicked { name, message } => {
                format!(
                    "a handler in {} panicked.{}",
                    QueueName(name),
                    quoted(message)
                )
            }
            Failure::UnownedEffect(name) => format!(
                "the effect {} ran in a task that no process owns, so no mishap could reach it.\n  \
                 Start that task with `membroker::runtime::spawn`, and not with `tokio::spawn` or the \
                 like.",
                QueueName(name)
            ),
            Failure::UnownedConsumer(name) => format!(
                "{} reads a queue in a task that no process owns, such as one from `tokio::spawn` or a \
                 `JoinSet`.\n  Under `real_io` that task follows the real clock, and no crash can stop \
                 it.\n  Start it with `membroker::runtime::spawn`, or await the workers together with \
                 `try_join!`.",
                QueueName(name)
            ),
            Failure::Stuck(stuck) => match self.clues.spin {
                None => format!("the run got stuck.\n{}", stuck.without_timeline()),
                Some(spin) => {
                    let site = self.sites.get(spin.site);
                    format!(
                        "the run got stuck.\n{} repeats its {} with no pause, so the clock cannot move.\n\
                         Look for a loop whose wait ends at once, as on a connection that is dead.",
                        QueueName(&site.process),
                        site.what()
                    )
                }
            },
            Failure::Unfinished(why) => why.clone(),
        };
        format!("What failed: {what}")
    }
}
