use std::error::Error;
use std::sync::Arc;
use std::time::Duration;

use super::execution::{Scenario, Stage};
use super::mishap::Mishap;
use super::report::{Case, Counterexample, REPLAY_VARIABLE, Summary};
use super::run::Run;
use super::sample::Sample;
use super::schedule::{self, Planned};
use super::story::Story;
use super::world::Failure;
use crate::{MemoryBackend, MemoryBackendBuilder};

/// Runs a scenario with no mishap, then with each one, then with each pair, until a run fails.
///
/// ```
/// use membroker::explore::{Explorer, Mishap};
///
/// let thorough = Explorer::new().max_mishaps(3).max_runs(100_000).without(Mishap::Stall);
/// let again = Explorer::new().replay("billing:ack:orders:1:crash-before");
/// ```
#[derive(Clone, Debug)]
#[must_use = "an explorer does nothing until `check` is awaited"]
pub struct Explorer {
    max_mishaps: usize,
    max_runs: usize,
    without: Vec<Mishap>,
    replay: Option<String>,
    backend: MemoryBackendBuilder,
}

impl Default for Explorer {
    fn default() -> Self {
        Self::new()
    }
}

/// A schedule that is still to be tried. It shares all but its last mishap with its siblings.
struct Branch {
    earlier: Arc<Vec<Planned>>,
    last: Option<Planned>,
}

impl Explorer {
    /// Up to 2 mishaps in a run, and 10,000 runs.
    pub fn new() -> Self {
        Self {
            max_mishaps: 2,
            max_runs: 10_000,
            without: Vec::new(),
            replay: None,
            backend: MemoryBackend::builder()
                .strict()
                .wait_timeout(Duration::from_secs(2)),
        }
    }

    /// The most mishaps in one run.
    pub fn max_mishaps(mut self, mishaps: usize) -> Self {
        self.max_mishaps = mishaps;
        self
    }

    /// The most schedules to try. If there are more, those with the most mishaps are sampled evenly,
    /// and the [`Summary`] and a line on standard error say so.
    ///
    /// # Panics
    ///
    /// If `runs` is 0.
    #[track_caller]
    pub fn max_runs(mut self, runs: usize) -> Self {
        assert!(runs > 0, "`max_runs` is 0, and must be at least 1");
        self.max_runs = runs;
        self
    }

    /// Leaves out one kind of mishap. Call it again for another.
    pub fn without(mut self, mishap: Mishap) -> Self {
        self.without.push(mishap);
        self
    }

    /// Runs only this [schedule](Counterexample::schedule). The variable `MEMBROKER_REPLAY` does the
    /// same for every explorer that has none.
    pub fn replay(mut self, schedule: &str) -> Self {
        self.replay = Some(schedule.to_owned());
        self
    }

    /// The settings of each run's backend, in place of `strict` and a `wait_timeout` of 2 s.
    pub fn backend(mut self, builder: MemoryBackendBuilder) -> Self {
        self.backend = builder;
        self
    }

    /// Searches for a schedule of mishaps under which `scenario` fails.
    ///
    /// It is cancel safe: dropping it drops the run in progress.
    ///
    /// # Errors
    ///
    /// A [`Counterexample`] for the first run that panics, returns `Err` or gets stuck, which is
    /// among those with the fewest mishaps. Also if the scenario has no point or is not
    /// deterministic, or if a schedule to replay is malformed or does not fit it.
    pub async fn check(
        self,
        scenario: impl AsyncFnMut(Run) -> Result<(), Box<dyn Error>>,
    ) -> Result<Summary, Counterexample> {
        let mut stage = Stage::new(scenario, self.backend.clone());
        let variable = || std::env::var_os(REPLAY_VARIABLE).filter(|text| !text.is_empty());
        match self
            .replay
            .clone()
            .or_else(|| Some(variable()?.to_string_lossy().into_owned()))
        {
            Some(text) => replay(&mut stage, &text).await,
            None => self.search(&mut stage).await,
        }
    }

    async fn search(&self, stage: &mut Stage<impl Scenario>) -> Result<Summary, Counterexample> {
        let mut summary = Summary {
            runs: 0,
            exhaustive: true,
        };
        let mut level = vec![Branch {
            earlier: Arc::default(),
            last: None,
        }];
        while !level.is_empty() {
            let mut next_level = Sample::new(self.max_runs - summary.runs - level.len());
            for Branch { earlier, last } in level {
                let schedule = Arc::new(Vec::from_iter(earlier.iter().copied().chain(last)));
                let findings = stage.run(&schedule, None).await;
                summary.runs += 1;
                if let Some(missed) = findings.unreached.first() {
                    return Err(Case::new(&schedule, &stage.sites).strayed(missed));
                }
                if let Some(failure) = findings.failure {
                    return Err(confirm(stage, &schedule, &failure, Some(&earlier)).await);
                }
                if schedule.is_empty() && findings.later_points.is_empty() {
                    return Err(Case::new(&schedule, &stage.sites).no_points());
                }
                if schedule.len() == self.max_mishaps {
                    continue;
                }
                for point in findings.later_points {
                    let mishaps = stage.sites.get(point.site).action.mishaps();
                    for &mishap in mishaps.iter().filter(|m| !self.without.contains(m)) {
                        let last = Some(Planned { point, mishap });
                        next_level.offer(|| Branch {
                            earlier: Arc::clone(&schedule),
                            last,
                        });
                    }
                }
            }
            summary.exhaustive &= next_level.is_whole();
            level = next_level.into_items();
        }
        if !summary.exhaustive {
            eprintln!("{summary} Raise `max_runs` to try every one.");
        }
        Ok(summary)
    }
}

async fn replay(stage: &mut Stage<impl Scenario>, text: &str) -> Result<Summary, Counterexample> {
    let parsed = schedule::parse(text, &mut stage.sites);
    let schedule = parsed.map_err(|problem| Counterexample::malformed(text, &problem))?;
    let findings = stage.run(&schedule, None).await;
    let case = Case::new(&schedule, &stage.sites);
    match (findings.unreached.first(), findings.failure) {
        (Some(missed), failure) => Err(case.does_not_fit(missed, failure.as_ref())),
        (None, Some(failure)) => Err(confirm(stage, &schedule, &failure, None).await),
        (None, None) if schedule.is_empty() && findings.later_points.is_empty() => {
            Err(case.no_points())
        }
        (None, None) => Ok(Summary {
            runs: 1,
            exhaustive: false,
        }),
    }
}

/// Runs a failed schedule again, for its timeline and to see that the failure repeats. `passed` is
/// the schedule without its last mishap, which must pass still, or the mishap is not to blame.
async fn confirm(
    stage: &mut Stage<impl Scenario>,
    schedule: &[Planned],
    failure: &Failure,
    passed: Option<&[Planned]>,
) -> Counterexample {
    let again = stage.run(schedule, Some(Story::default())).await;
    let (Some(repeated), Some(story), []) = (&again.failure, &again.story, &again.unreached[..])
    else {
        return Case::new(schedule, &stage.sites).did_not_repeat(failure);
    };
    if let Some(passed) = passed.filter(|_| !schedule.is_empty()) {
        if let Some(failure) = stage.run(passed, None).await.failure {
            return Case::new(passed, &stage.sites).passed_before(&failure);
        }
    }
    Case::new(schedule, &stage.sites).failed(repeated, story)
}
