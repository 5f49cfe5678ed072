use std::error::Error;
use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::Poll;
use std::time::{Duration, SystemTime};

use futures_timer::Delay;

use super::effect::claim_thread;
use super::outcome::{Failure, Outcome};
use super::panics::{Lookout, Panics};
use super::real_io::Pace;
use super::run::Run;
use super::simulation::Simulation;
use super::supervisor::Restarts;
use super::task_group::{Ending, TaskGroup};
use super::watchdog::{TICK, watch};
use crate::explore::schedule::Planned;
use crate::explore::site::Sites;
use crate::explore::world::World;
use crate::runtime::{Calendar, ambient, paused};
use crate::support::text::with_sources;
use crate::support::yielding::yield_now;
use crate::{MemoryBackendBuilder, Stuck};

/// From 1970 to the start of each run, which is 2030-01-01 00:00 UTC.
const FIRST_DAY: Duration = Duration::from_secs(1_893_456_000);

pub(in crate::explore) trait Scenario:
    AsyncFnMut(Run) -> Result<(), Box<dyn Error>>
{
}

impl<S: AsyncFnMut(Run) -> Result<(), Box<dyn Error>>> Scenario for S {}

/// How one run is made and judged.
#[derive(Clone, Copy)]
pub(in crate::explore) struct Rules {
    pub world: World,
    /// How long nothing must happen for `finish` to return.
    pub quiet: Duration,
    /// How long a lasting mishap is in a search.
    pub lasting: Duration,
    /// For effects that are real I/O.
    pub pace: Pace,
    pub restarts: Restarts,
    /// Whether the search is to try any, in this run or a later one.
    pub has_mishaps: bool,
    pub is_traced: bool,
}

/// Blocks until the run is over. It keeps the run's date.
pub(crate) type BlockOn = Arc<dyn Fn(Pin<&mut dyn Future<Output = ()>>) + Send + Sync>;

/// What each run is driven by.
#[derive(Clone)]
pub(in crate::explore) enum Host {
    /// The caller's tokio if that is paused, and else `runtime::paused`.
    Ambient,
    #[cfg_attr(not(feature = "proxy"), expect(dead_code))]
    Blocking(BlockOn),
}

/// Runs one scenario again and again.
pub(in crate::explore) struct Runner<S> {
    scenario: S,
    backend: MemoryBackendBuilder,
    pub sites: Sites,
    host: Host,
    is_on_paused_tokio: bool,
    tick: Delay,
    pub panics: Panics,
}

impl<S: Scenario> Runner<S> {
    pub fn new(scenario: S, backend: MemoryBackendBuilder, host: Host) -> Self {
        Self {
            scenario,
            backend,
            sites: Sites::default(),
            host,
            is_on_paused_tokio: ambient::is_paused_tokio(),
            tick: Delay::new(TICK),
            panics: Panics::new(),
        }
    }

    pub async fn run(&mut self, schedule: &[Planned], rules: Rules) -> Outcome {
        let outcome = match self.host.clone() {
            Host::Ambient if self.is_on_paused_tokio => self.drive(schedule, rules).await,
            Host::Ambient => paused(self.drive(schedule, rules)).await,
            Host::Blocking(block_on) => {
                let mut outcome = None;
                block_on(pin!(async {
                    outcome = Some(self.drive(schedule, rules).await)
                }));
                outcome.expect("the host has driven the run to its end")
            }
        };
        // Tokio ends this run's tasks now, so that none meets the next run.
        yield_now().await;
        self.panics.are_muted |= outcome.failure.as_ref().is_some_and(Failure::is_a_panic);
        outcome
    }

    async fn drive(&mut self, schedule: &[Planned], rules: Rules) -> Outcome {
        let sites = std::mem::take(&mut self.sites);
        let simulation = Simulation::new(self.backend.clone().build(), rules, sites, schedule);
        let first_date = match rules.world {
            World::InMemory => Some(SystemTime::UNIX_EPOCH + FIRST_DAY),
            World::RealIo => Some(SystemTime::now()),
            World::Proxied => None,
        };
        let ClearOnDrop {
            simulation,
            calendar,
        } = &ClearOnDrop {
            simulation,
            calendar: first_date.map(Calendar::starting_at),
        };
        let _claim = claim_thread(simulation);
        let lookout = Lookout::post(&mut self.panics, &simulation.root);
        let judge_panics = || {
            lookout
                .take()
                .into_iter()
                .for_each(|it| simulation.judge(it))
        };
        let mut tasks = TaskGroup::new(Arc::clone(&simulation.root));
        let run = Run::new(Arc::clone(simulation));

        let mut scenario = pin!(async { (self.scenario)(run).await.map_err(failure_of) });
        let mut watchdog = pin!(watch(simulation, &mut self.tick));
        let outcome = poll_fn(|cx| {
            // At each poll, since the search may have moved to another thread.
            calendar.iter().for_each(Calendar::put_in_force);
            let _muted = lookout.mute_this_thread();
            judge_panics();
            match tasks.poll(scenario.as_mut(), cx) {
                Poll::Ready(Ending::Returned(outcome)) => Poll::Ready(outcome),
                Poll::Ready(Ending::Panicked(message)) => {
                    Poll::Ready(Err(Failure::TestPanicked(message)))
                }
                _ if simulation.has_failed() => Poll::Ready(Ok(())),
                _ => (watchdog.as_mut().poll(cx)).map(|stuck| Err(Failure::Stuck(stuck))),
            }
        });
        if let Err(failure) = outcome.await {
            simulation.fail(failure);
        }
        simulation.end(&mut self.sites)
    }
}

fn failure_of(error: Box<dyn Error>) -> Failure {
    match error.downcast::<Stuck>() {
        Ok(stuck) if stuck.is_on_the_runs_clock() => Failure::Unfinished(stuck.to_string()),
        Ok(stuck) => Failure::Stuck(*stuck),
        Err(error) => Failure::TestReturned(with_sources(&*error)),
    }
}

/// Also when the search is cancelled.
struct ClearOnDrop {
    simulation: Arc<Simulation>,
    calendar: Option<Calendar>,
}

impl Drop for ClearOnDrop {
    fn drop(&mut self) {
        self.simulation.clear_away();
        self.calendar.iter().for_each(Calendar::withdraw);
    }
}
