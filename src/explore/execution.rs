//! Runs a scenario once, under one schedule.

use std::error::Error;
use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use futures_timer::Delay;

use super::crew::{Crew, Ending};
use super::run::Run;
use super::schedule::{Planned, Sites};
use super::story::Story;
use super::world::{Failure, Findings, World};
use crate::runtime::{ambient, paused};
use crate::yielding::yield_now;
use crate::{MemoryBackendBuilder, Stuck};

/// A run is watched for progress only once it has outlasted a tick, since setting a real timer
/// costs as much as a whole run. So a stuck one is given up on at most this much later.
const TICK: Duration = Duration::from_millis(50);

pub(super) trait Scenario: AsyncFnMut(Run) -> Result<(), Box<dyn Error>> {}

impl<S: AsyncFnMut(Run) -> Result<(), Box<dyn Error>>> Scenario for S {}

/// What the runs of one search share.
pub(super) struct Stage<S> {
    scenario: S,
    backend: MemoryBackendBuilder,
    pub sites: Sites,
    is_on_paused_tokio: bool,
    tick: Delay,
}

impl<S: Scenario> Stage<S> {
    pub fn new(scenario: S, backend: MemoryBackendBuilder) -> Self {
        Self {
            scenario,
            backend,
            sites: Sites::default(),
            is_on_paused_tokio: ambient::is_paused_tokio(),
            tick: Delay::new(TICK),
        }
    }

    pub async fn run(&mut self, schedule: &[Planned], story: Option<Story>) -> Findings {
        let findings = match self.is_on_paused_tokio {
            true => self.drive(schedule, story).await,
            false => paused(self.drive(schedule, story)).await,
        };
        // Tokio ends this run's tasks now, so that none meets the next run.
        yield_now().await;
        findings
    }

    async fn drive(&mut self, schedule: &[Planned], story: Option<Story>) -> Findings {
        let sites = std::mem::take(&mut self.sites);
        let world = World::new(self.backend.clone().build(), sites, schedule, story);
        let ClearOnDrop(world) = &ClearOnDrop(Arc::new(world));
        let mut crew = Crew::default();
        let run = Run {
            world: Arc::clone(world),
            roster: Arc::clone(crew.roster()),
        };

        let mut scenario = pin!(async { (self.scenario)(run).await.map_err(failure_of) });
        let mut watchdog = pin!(watch(world, &mut self.tick));
        let outcome = poll_fn(|cx| match crew.poll(scenario.as_mut(), cx) {
            Poll::Ready(Ending::Returned(outcome)) => Poll::Ready(outcome),
            Poll::Ready(Ending::Panicked(message)) => {
                Poll::Ready(Err(Failure::TestPanicked(message)))
            }
            _ if world.has_failed() => Poll::Ready(Ok(())),
            _ => watchdog
                .as_mut()
                .poll(cx)
                .map(|stuck| Err(Failure::Stuck(stuck))),
        });
        if let Err(failure) = outcome.await {
            world.fail(failure);
        }
        world.end(&mut self.sites)
    }
}

fn failure_of(error: Box<dyn Error>) -> Failure {
    match error.downcast::<Stuck>() {
        Ok(stuck) => Failure::Stuck(*stuck),
        Err(error) => Failure::TestReturned(error.to_string()),
    }
}

/// Ready when the run has stopped making progress. A call of `finish` is told first, once.
async fn watch(world: &World, tick: &mut Delay) -> Stuck {
    (&mut *tick).await;
    *tick = Delay::new(TICK);
    let stuck = world.backend.stalled().await;
    if !world.offer_stuck(&stuck) {
        return stuck;
    }
    world.backend.stalled().await
}

/// Also when the search is cancelled.
struct ClearOnDrop(Arc<World>);

impl Drop for ClearOnDrop {
    fn drop(&mut self) {
        self.0.clear_away();
    }
}
