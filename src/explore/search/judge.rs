//! Whether a schedule fails. That can take several runs, since a false alarm is as bad as a miss.

use std::time::Duration;

use crate::explore::mishap::QUIET;
use crate::explore::report::{Case, Counterexample};
use crate::explore::schedule::Planned;
use crate::explore::sim::{Outcome, Pace, Rules, Runner, Scenario};

pub(super) struct Judge<S> {
    pub runner: Runner<S>,
    /// For an ordinary run.
    pub rules: Rules,
    pub lasting: Duration,
}

impl<S: Scenario> Judge<S> {
    pub fn case<'a>(&'a self, schedule: &'a [Planned], outcome: &'a Outcome) -> Case<'a> {
        Case::new(schedule, &self.runner.sites, self.rules, &outcome.clues)
    }

    /// From now on `finish` waits for code that is slow to act.
    pub fn lengthen_quiet(&mut self) {
        self.rules.quiet = self.lasting + QUIET;
    }

    /// A run whose verdict stands, with its trace.
    pub async fn run_carefully(&mut self, schedule: &[Planned]) -> Outcome {
        let rules = Rules {
            pace: Pace::CAREFUL,
            is_traced: true,
            ..self.rules
        };
        self.runner.run(schedule, rules).await
    }

    /// Real timing varies, so only a careful run can fail or stray. The first is always careful, as
    /// it opens the connections.
    pub async fn run(&mut self, schedule: &[Planned]) -> Outcome {
        if !self.rules.world.is_real() {
            return self.runner.run(schedule, self.rules).await;
        }
        let mut has_failed = false;
        if !schedule.is_empty() {
            let outcome = self.runner.run(schedule, self.rules).await;
            if outcome.is_as_planned_and_passed() {
                return outcome;
            }
            has_failed = outcome.failure.is_some();
        }
        let mut outcome = self.run_carefully(schedule).await;
        outcome.overrules_a_failure = has_failed && outcome.failure.is_none();
        outcome
    }

    /// Tries a run that fails after `finish` again, in case the code was only slow to act.
    pub async fn try_schedule(&mut self, schedule: &[Planned]) -> Result<Outcome, Counterexample> {
        self.runner.panics.are_muted = false;
        let outcome = self.run(schedule).await;
        let may_be_slow = outcome.has_finished && self.rules.quiet == QUIET;
        let Some(failure) = outcome.failure.as_ref().filter(|_| may_be_slow) else {
            return Ok(outcome);
        };
        let hasty = self.rules;
        self.lengthen_quiet();
        let patient = self.run(schedule).await;
        if patient.failure.is_none() && !self.rules.world.is_real() {
            // Otherwise a failure that comes and goes would be put down to the quiet.
            if self.runner.run(schedule, hasty).await.failure.is_none() {
                return Err(self.case(schedule, &outcome).did_not_repeat(failure));
            }
        }
        Ok(patient)
    }
}
