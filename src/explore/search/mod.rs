//! Tries one schedule after another, until one fails.

mod diagnosis;
mod judge;
mod notices;
mod order;
mod sample;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use self::diagnosis::Origin;
use self::judge::Judge;
pub(super) use self::notices::notice;
use self::notices::{ProgressLines, notice_cut_off, notice_excused_panic, notice_unexplored};
use self::order::{Branch, Candidate, Order};
use super::action::Action;
use super::mishap::{LONGEST_WORK, Mishap, QUIET};
use super::report::{Counterexample, REPLAY_VARIABLE, Summary};
use super::schedule::{self, Marks, Planned};
use super::sim::{Failure, Host, Offer, Outcome, Pace, Restarts, Rules, Runner, Scenario};
use super::site::SiteId;
use super::world::World;
use crate::MemoryBackendBuilder;
use crate::runtime::ambient::is_paused_tokio;
use crate::support::text::excerpt;

/// How many runs a search may make.
#[derive(Clone, Copy)]
pub(super) enum Budget {
    InAll(usize),
    /// Every single mishap, and this many more.
    BeyondSingles(usize),
}

/// An explorer's settings, with the defaults filled in.
pub(super) struct Settings {
    pub world: World,
    pub host: Host,
    pub max_mishaps: usize,
    pub budget: Budget,
    pub lasting: Duration,
    /// Whether a delay is made longer than `lasting`, where a crash shows that a lease is.
    pub outlasts_leases: bool,
    pub only: Option<Vec<Mishap>>,
    pub without: Vec<Mishap>,
    pub replay: Option<String>,
    pub backend: MemoryBackendBuilder,
}

impl Settings {
    fn wants(&self, mishap: Mishap) -> bool {
        !self.without.contains(&mishap) && self.only.as_ref().is_none_or(|it| it.contains(&mishap))
    }
}

struct Search<S> {
    settings: Settings,
    judge: Judge<S>,
    summary: Summary,
    /// The sites of pollers, whose later points have had no mishap.
    cut_off: BTreeSet<SiteId>,
}

pub(super) async fn check(
    settings: Settings,
    scenario: impl Scenario,
) -> Result<Summary, Counterexample> {
    if settings.world == World::RealIo && is_paused_tokio() {
        return Err(Counterexample::real_io_on_paused_tokio());
    }
    let replay = settings.replay.clone().or_else(replay_from_variable);
    let judge = Judge {
        runner: Runner::new(scenario, settings.backend.clone(), settings.host.clone()),
        rules: Rules {
            world: settings.world,
            quiet: QUIET,
            pace: Pace::QUICK,
            restarts: Restarts::BackingOff,
            has_mishaps: settings.max_mishaps > 0,
            is_traced: false,
            lasting: settings.lasting,
        },
    };
    let mut search = Search {
        settings,
        judge,
        summary: Summary::new(),
        cut_off: BTreeSet::new(),
    };
    match replay {
        Some(text) => search.replay(&text).await?,
        None => search.try_all().await?,
    }
    Ok(search.summary)
}

fn replay_from_variable() -> Option<String> {
    let text = std::env::var_os(REPLAY_VARIABLE).filter(|text| !text.is_empty())?;
    let text = text.to_string_lossy().into_owned();
    notice(format_args!(
        "{REPLAY_VARIABLE} is set, so there is no search. Only this schedule runs: {}",
        excerpt(&text, 1_000)
    ));
    Some(text)
}

impl<S: Scenario> Search<S> {
    async fn try_all(&mut self) -> Result<(), Counterexample> {
        let mut progress = ProgressLines::new();
        let mut first = self.pass(&[]).await?;
        self.insist_on_points(&first)?;
        notice_unexplored(&first.clues);
        if self.settings.max_mishaps == 0 {
            return Ok(());
        }
        if self.settings.world == World::Proxied {
            first = self.repeat(&first).await?;
        }
        // A mishap in a job's own steps explains a bug better than one that only shifts timing.
        let sites = &self.judge.runner.sites;
        let is_arrival = |offer: &Offer| sites.get(offer.point.site).action == Action::Receive;
        (first.offers).sort_by_key(|offer| !offer.has_a_job || is_arrival(offer));
        first.offers.append(&mut first.starts);
        let singles = self.candidates(&first);
        if singles.is_empty() {
            return Err(self.judge.case(&[], &first).no_mishaps());
        }
        let max_runs = match self.settings.budget {
            Budget::InAll(runs) => runs,
            Budget::BeyondSingles(more) => 1 + singles.len() + more,
        };
        let mut order = Order::new(max_runs - 1, self.settings.max_mishaps);
        order.offer(&Arc::default(), &singles);

        let (mut singles_left, mut setback) = (singles.len(), Duration::ZERO);
        while let Some(branch) = order.next() {
            let schedule = self.schedule_of(branch);
            let outcome = self.pass(&schedule).await?;
            if schedule.len() < self.settings.max_mishaps {
                order.offer(&schedule, &self.candidates(&outcome));
            }
            progress.update(self.summary.runs, max_runs, schedule.len());
            if let [only] = *schedule {
                if matches!(only.mishap, Mishap::CrashBefore | Mishap::CrashAfter) {
                    setback = setback.max(outcome.busy_for.saturating_sub(first.busy_for));
                }
                singles_left -= 1;
                if singles_left == 0 {
                    self.outlast(setback, &singles, &mut order).await?;
                }
            }
        }
        if !order.is_exhaustive() {
            self.summary.exhaustive = false;
            notice(format_args!(
                "{} Raise `max_runs` to try every one.",
                self.summary
            ));
        } else if !self.summary.exhaustive {
            notice(self.summary);
        }
        notice_cut_off(
            self.cut_off
                .iter()
                .map(|&site| self.judge.runner.sites.get(site)),
        );
        Ok(())
    }

    /// After a crash, work waits for its lease to run out. So the longest `setback` from a crash shows
    /// how long a delay must be to outlast the lease.
    async fn outlast(
        &mut self,
        setback: Duration,
        singles: &[Candidate],
        order: &mut Order,
    ) -> Result<(), Counterexample> {
        let lasting = self.settings.lasting;
        if !self.settings.outlasts_leases || setback < lasting {
            return Ok(());
        }
        let length = Duration::from_secs(setback.min(LONGEST_WORK).as_secs() / 60 * 60) + lasting;
        let delays = Vec::from_iter(singles.iter().filter(|it| it.mishap == Mishap::Slow));
        for &&Candidate { point, mishap, .. } in &delays[..order.set_aside(delays.len())] {
            let delay = Planned {
                point,
                mishap,
                length,
            };
            self.pass(&[delay]).await?;
        }
        Ok(())
    }

    /// `outcome` is that of the run with no mishap.
    fn insist_on_points(&self, outcome: &Outcome) -> Result<(), Counterexample> {
        let case = self.judge.case(&[], outcome);
        if self.settings.world == World::Proxied && outcome.clues.explored_proxies.is_empty() {
            return Err(case.no_requests());
        }
        if outcome.offers.is_empty() {
            return Err(case.no_points());
        }
        Ok(())
    }

    /// A server's data outlives a run. If the first run has done the work for good, no later one tests it.
    async fn repeat(&mut self, first: &Outcome) -> Result<Outcome, Counterexample> {
        let second = self.judge.run(&[]).await;
        let sites =
            |outcome: &Outcome| Vec::from_iter(outcome.offers.iter().map(|it| it.point.site));
        let (reached, case) = (
            BTreeSet::from_iter(sites(&second)),
            self.judge.case(&[], &second),
        );
        match (
            sites(first).iter().find(|site| !reached.contains(site)),
            &second.failure,
        ) {
            (Some(&missed), failure) => Err(case.is_not_reset(missed, failure.as_ref())),
            (None, Some(failure)) => Err(case.passed_before(failure)),
            (None, None) => Ok(second),
        }
    }

    /// Gives the outcome if the search can go on.
    async fn pass(&mut self, schedule: &[Planned]) -> Result<Outcome, Counterexample> {
        let outcome = self.judge.try_schedule(schedule).await?;
        self.summary.runs += 1;
        self.summary.skipped_repeats |= !outcome.cut_off.is_empty();
        if let Some(message) = &outcome.clues.excused_panic {
            if self.summary.count_excused_panic() == 1 {
                let schedule = schedule::format(schedule, &self.judge.runner.sites);
                notice_excused_panic(&schedule, message);
            }
        }
        self.cut_off.extend(&outcome.cut_off);
        match outcome.unreached.first() {
            Some(missed) if !self.settings.world.is_real() => {
                return Err(self.judge.case(schedule, &outcome).strayed(missed));
            }
            Some(_) => self.summary.count_stray(),
            None => {}
        }
        let is_stuck = matches!(
            outcome.failure,
            Some(Failure::Stuck(_) | Failure::Unfinished(_))
        );
        if is_stuck && self.settings.world.is_real() {
            notice("A run got stuck. It is repeated for the report, which can take some minutes.");
        }
        match outcome.failure {
            Some(_) => Err(self.judge.diagnose(schedule, outcome, Origin::Search).await),
            None => Ok(outcome),
        }
    }

    fn candidates(&self, outcome: &Outcome) -> Vec<Candidate> {
        let settings = &self.settings;
        let mut candidates = Vec::new();
        for offer in &outcome.offers {
            let Offer {
                point,
                exposure,
                is_on_same_job,
                is_during_last_mishap,
                ..
            } = *offer;
            let action = self.judge.runner.sites.get(point.site).action;
            for (mishap, effect) in Mishap::at(action) {
                if settings.wants(mishap) && effect.is_possible(exposure) {
                    candidates.push(Candidate {
                        point,
                        mishap,
                        is_on_same_job,
                        is_during_last_mishap,
                    });
                }
            }
        }
        candidates
    }

    fn schedule_of(&self, Branch { earlier, last }: Branch) -> Arc<[Planned]> {
        let last = Planned {
            point: last.point,
            mishap: last.mishap,
            length: last.mishap.usual_length(self.settings.lasting),
        };
        earlier.iter().copied().chain([last]).collect()
    }

    async fn replay(&mut self, text: &str) -> Result<(), Counterexample> {
        let judge = &mut self.judge;
        let mut mishaps = text;
        let marks = Marks::strip(&mut mishaps);
        let parsed = schedule::parse(mishaps, judge.rules.lasting, &mut judge.runner.sites);
        let schedule = parsed.map_err(|problem| Counterexample::malformed(text, &problem))?;
        if !marks.backs_off {
            judge.rules.restarts = Restarts::EachSecond;
        }
        if marks.has_long_quiet {
            judge.lengthen_quiet();
        }
        let mut outcome = judge.try_schedule(&schedule).await?;
        // A stored schedule may name a point that came after a longer quiet than today's.
        if !outcome.unreached.is_empty() && outcome.has_finished && judge.rules.quiet == QUIET {
            judge.lengthen_quiet();
            outcome = judge.run(&schedule).await;
        }
        if let Some(message) = &outcome.clues.excused_panic {
            notice_excused_panic(text, message);
        }
        (self.summary.runs, self.summary.exhaustive) = (1, false);
        match (outcome.unreached.first(), &outcome.failure) {
            (Some(missed), failure) => Err(judge
                .case(&schedule, &outcome)
                .does_not_fit(missed, failure.as_ref())),
            (None, Some(_)) => Err(judge.diagnose(&schedule, outcome, Origin::Replay).await),
            (None, None) if schedule.is_empty() => self.insist_on_points(&outcome),
            (None, None) => Ok(()),
        }
    }
}
