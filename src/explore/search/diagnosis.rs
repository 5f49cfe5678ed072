//! From a run that has failed to its report: does it repeat, and how little is enough?

use std::mem::discriminant;
use std::time::Duration;

use super::judge::Judge;
use crate::explore::mishap::QUIET;
use crate::explore::report::{Counterexample, Threshold};
use crate::explore::schedule::Planned;
use crate::explore::sim::{Failure, Outcome, Scenario};
use crate::explore::world::World;
use crate::queue::MAX_BROKER_DELAY;

/// The lengths that a report's schedule can have, in seconds, beside the one that was searched with.
const ROUND_LENGTHS: [u64; 19] = [
    1, 2, 5, 10, 20, 30, 45, 60, 120, 300, 600, 1_200, 1_800, 2_700, 3_600, 7_200, 21_600, 86_400,
    604_800,
];
/// How often the gap between two round lengths is halved.
const REFINEMENTS: usize = 4;
/// A threshold must hold at these multiples of it, which no round interval divides.
const LONGER: [f64; 4] = [1.17, 1.06, 1.39, 1.83];
const OFF_THE_TICK: Duration = Duration::from_millis(1_300);
/// A failure that comes half of the time survives these in one search of 256.
const CONFIRMATIONS: usize = 8;

/// Where a schedule came from.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Origin {
    /// It passed without its last mishap.
    Search,
    Replay,
}

impl<S: Scenario> Judge<S> {
    /// `outcome` has a failure.
    pub async fn diagnose(
        &mut self,
        schedule: &[Planned],
        mut outcome: Outcome,
        origin: Origin,
    ) -> Counterexample {
        let is_reached = |planned: &&Planned| !outcome.unreached.contains(planned);
        let mut schedule = Vec::from_iter(schedule.iter().filter(is_reached).copied());
        if outcome.trace.is_none() {
            let again = self.run_carefully(&schedule).await;
            if !fails_as_planned(&again) {
                return self
                    .case(&schedule, &outcome)
                    .did_not_repeat(failure_of(&outcome));
            }
            outcome = again;
        }
        if let (Some((_, passed)), Origin::Search) = (schedule.split_last(), origin) {
            // It must pass still, or the last mishap is not to blame.
            let before = self.run(passed).await;
            if let Some(failure) = &before.failure {
                return self.case(passed, &before).passed_before(failure);
            }
        }
        if !self.keeps_failing(&schedule, failure_of(&outcome)).await {
            return (self.case(&schedule, &outcome)).did_not_repeat(failure_of(&outcome));
        }
        let mut thresholds = Vec::new();
        let mut smaller = schedule.clone();
        if origin == Origin::Search {
            self.drop_needless_mishaps(&mut smaller, failure_of(&outcome))
                .await;
        }
        for index in 0..smaller.len() {
            let threshold = self
                .shorten(&mut smaller, index, failure_of(&outcome))
                .await;
            thresholds.push(threshold);
            if origin == Origin::Replay {
                smaller[index] = schedule[index];
            }
        }
        match self.retell(&smaller, smaller != schedule).await {
            Some(again) => (schedule, outcome) = (smaller, again),
            None if smaller != schedule => thresholds.clear(),
            None => {}
        }
        (self.case(&schedule, &outcome)).failed(failure_of(&outcome), &outcome, &thresholds)
    }

    /// A failing run of `schedule` with the short quiet if that is enough, or else a new one with the
    /// long. The rules are left as they were for that run.
    async fn retell(&mut self, schedule: &[Planned], is_new: bool) -> Option<Outcome> {
        let quiet = std::mem::replace(&mut self.rules.quiet, QUIET);
        if quiet != QUIET {
            let outcome = self.run_carefully(schedule).await;
            if fails_as_planned(&outcome) {
                return Some(outcome);
            }
            self.rules.quiet = quiet;
        }
        match is_new {
            true => Some(self.run_carefully(schedule).await).filter(fails_as_planned),
            false => None,
        }
    }

    /// With real servers, a failure may have come twice by chance.
    async fn keeps_failing(&mut self, schedule: &[Planned], failure: &Failure) -> bool {
        // Each run that gets stuck costs half a minute.
        if self.rules.world == World::Proxied && !matches!(failure, Failure::Stuck(_)) {
            for _ in 0..CONFIRMATIONS {
                if self.run_carefully(schedule).await.failure.is_none() {
                    return false;
                }
            }
        }
        true
    }

    async fn fails_alike(&mut self, schedule: &[Planned], failure: &Failure) -> bool {
        let outcome = self.run(schedule).await;
        fails_as_planned(&outcome) && discriminant(failure_of(&outcome)) == discriminant(failure)
    }

    /// Every single mishap has been tried, but a search that shares its runs may have skipped a pair.
    async fn drop_needless_mishaps(&mut self, schedule: &mut Vec<Planned>, failure: &Failure) {
        for index in (0..schedule.len().saturating_sub(1)).rev() {
            let mut without = schedule.clone();
            without.remove(index);
            if without.len() > 1 && self.fails_alike(&without, failure).await {
                *schedule = without;
            }
        }
    }

    /// Cuts a lasting mishap down to the least round length that still fails, and finds about where
    /// the failures begin.
    async fn shorten(
        &mut self,
        schedule: &mut [Planned],
        index: usize,
        failure: &Failure,
    ) -> Option<Threshold> {
        let Planned { mishap, length, .. } = schedule[index];
        mishap.any_length()?;
        let mut fails_at = async |length| {
            schedule[index].length = length;
            self.fails_alike(schedule, failure).await
        };
        let (mut passes, mut fails) = (Duration::ZERO, length);
        let shorter = ROUND_LENGTHS.map(Duration::from_secs);
        let mut untried = &shorter[..shorter.partition_point(|&each| each < length)];
        while let Some(&middle) = untried.get(untried.len() / 2) {
            let (below, from_middle) = untried.split_at(untried.len() / 2);
            match fails_at(middle).await {
                true => (fails, untried) = (middle, below),
                false => (passes, untried) = (middle, &from_middle[1..]),
            }
        }
        let round = fails;
        // Each run that gets stuck costs seconds of real time.
        let is_cheap = !matches!(failure, Failure::Stuck(_));
        for _ in 0..REFINEMENTS {
            let middle = Duration::from_secs(((passes + fails) / 2).as_secs());
            if middle > passes && is_cheap {
                match fails_at(middle).await {
                    true => fails = middle,
                    false => passes = middle,
                }
            }
        }
        let mut threshold = Threshold {
            passes,
            fails,
            but_passes: None,
        };
        // The harm may need the mishap to end just at a timer's tick.
        let probes = if is_cheap { &LONGER[..] } else { &LONGER[..1] };
        for factor in probes.iter().filter(|_| !passes.is_zero()) {
            let longer = Duration::from_secs(fails.mul_f64(*factor).as_secs()) + OFF_THE_TICK;
            schedule[index].length = longer.min(MAX_BROKER_DELAY);
            if self.run(schedule).await.failure.is_none() {
                threshold.but_passes = Some(schedule[index].length);
                schedule[index].length = round;
                return Some(threshold);
            }
        }
        // At the threshold itself, the verdict hangs on the order of two timers.
        let is_clear = |&each: &Duration| each >= round && each > threshold.about();
        schedule[index].length = shorter
            .into_iter()
            .find(is_clear)
            .map_or(length, |it| it.min(length));
        Some(threshold)
    }
}

fn fails_as_planned(outcome: &Outcome) -> bool {
    outcome.failure.is_some() && outcome.unreached.is_empty()
}

fn failure_of(outcome: &Outcome) -> &Failure {
    outcome.failure.as_ref().expect("the run has failed")
}
