//! Whether a schedule fails. That can take several runs, since a false alarm is as bad as a miss.

use crate::explore::mishap::QUIET;
use crate::explore::report::{Case, Counterexample};
use crate::explore::schedule::Planned;
use crate::explore::sim::{Outcome, Pace, Rules, Runner, Scenario};
use crate::explore::world::World;

pub(super) struct Judge<S> {
    pub runner: Runner<S>,
    /// For an ordinary run.
    pub rules: Rules,
}

impl<S: Scenario> Judge<S> {
    pub fn case<'a>(&'a self, schedule: &'a [Planned], outcome: &'a Outcome) -> Case<'a> {
        Case::new(schedule, &self.runner.sites, self.rules, &outcome.clues)
    }

    /// From now on `finish` waits for code that is slow to act.
    pub fn lengthen_quiet(&mut self) {
        self.rules.quiet = self.rules.lasting + QUIET;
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

    /// With `real_io` a hasty run can misjudge a slow query, so only a careful one can fail. The first
    /// is always careful, as it opens the connections. With any real server, a run that has missed a
    /// point gets a second try.
    pub async fn run(&mut self, schedule: &[Planned]) -> Outcome {
        let world = self.rules.world;
        if world != World::RealIo || !schedule.is_empty() {
            let outcome = self.runner.run(schedule, self.rules).await;
            let stands = match outcome.failure {
                Some(_) => world != World::RealIo,
                None => outcome.unreached.is_empty() || !world.is_real(),
            };
            if stands {
                return outcome;
            }
        }
        self.run_carefully(schedule).await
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
        if patient.failure.is_none() && self.rules.world != World::RealIo {
            // Otherwise a failure that comes and goes would be put down to the quiet.
            if self.runner.run(schedule, hasty).await.failure.is_none() {
                return Err(self.case(schedule, &outcome).did_not_repeat(failure));
            }
        }
        Ok(patient)
    }
}
