use std::error::Error;
use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::task::Poll;

use futures_timer::Delay;

use super::effect::claim_thread;
use super::outcome::{Failure, Outcome};
use super::rules::Rules;
use super::run::Run;
use super::simulation::Simulation;
use super::task_group::{Ending, TaskGroup};
use super::watchdog::{TICK, watch};
use crate::explore::schedule::Planned;
use crate::explore::site::Sites;
use crate::runtime::{ambient, paused};
use crate::yielding::yield_now;
use crate::{MemoryBackendBuilder, Stuck};

pub(in crate::explore) trait Scenario:
    AsyncFnMut(Run) -> Result<(), Box<dyn Error>>
{
}

impl<S: AsyncFnMut(Run) -> Result<(), Box<dyn Error>>> Scenario for S {}

/// Runs one scenario again and again.
pub(in crate::explore) struct Runner<S> {
    scenario: S,
    backend: MemoryBackendBuilder,
    pub sites: Sites,
    is_on_paused_tokio: bool,
    tick: Delay,
}

impl<S: Scenario> Runner<S> {
    pub fn new(scenario: S, backend: MemoryBackendBuilder) -> Self {
        Self {
            scenario,
            backend,
            sites: Sites::default(),
            is_on_paused_tokio: ambient::is_paused_tokio(),
            tick: Delay::new(TICK),
        }
    }

    pub async fn run(&mut self, schedule: &[Planned], rules: Rules) -> Outcome {
        let outcome = match self.is_on_paused_tokio {
            true => self.drive(schedule, rules).await,
            false => paused(self.drive(schedule, rules)).await,
        };
        // Tokio ends this run's tasks now, so that none meets the next run.
        yield_now().await;
        outcome
    }

    async fn drive(&mut self, schedule: &[Planned], rules: Rules) -> Outcome {
        let sites = std::mem::take(&mut self.sites);
        let simulation = Simulation::new(self.backend.clone().build(), rules, sites, schedule);
        let ClearOnDrop(simulation) = &ClearOnDrop(simulation);
        let _claim = claim_thread(simulation);
        let mut tasks = TaskGroup::new(Arc::clone(&simulation.root));
        let run = Run::new(Arc::clone(simulation));

        let mut scenario = pin!(async { (self.scenario)(run).await.map_err(failure_of) });
        let mut watchdog = pin!(watch(simulation, &mut self.tick));
        let outcome = poll_fn(|cx| match tasks.poll(scenario.as_mut(), cx) {
            Poll::Ready(Ending::Returned(outcome)) => Poll::Ready(outcome),
            Poll::Ready(Ending::Panicked(message)) => {
                Poll::Ready(Err(Failure::TestPanicked(message)))
            }
            _ if simulation.has_failed() => Poll::Ready(Ok(())),
            _ => (watchdog.as_mut().poll(cx)).map(|stuck| Err(Failure::Stuck(stuck))),
        });
        if let Err(failure) = outcome.await {
            simulation.fail(failure);
        }
        simulation.end(&mut self.sites)
    }
}

fn failure_of(error: Box<dyn Error>) -> Failure {
    match error.downcast::<Stuck>() {
        Ok(stuck) => Failure::Stuck(*stuck),
        Err(error) => Failure::TestReturned(error.to_string()),
    }
}

/// Also when the search is cancelled.
struct ClearOnDrop(Arc<Simulation>);

impl Drop for ClearOnDrop {
    fn drop(&mut self) {
        self.0.clear_away();
    }
}
