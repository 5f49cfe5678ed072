//! Gives up on a run that has stopped making progress.
//!
//! The broker sees progress only in its jobs. A run also makes progress while its clock moves towards
//! a known end, as that of a lasting mishap, and while a handler's real effects finish.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use futures_timer::Delay;

use super::real_io::RealIo;
use super::simulation::Simulation;
use crate::support::locking::lock;
use crate::{Stuck, runtime};

/// A run is watched only once it has outlasted a tick, since setting a real timer costs as much as
/// a whole run. So a stuck one is given up on at most this much later.
pub(super) const TICK: Duration = Duration::from_millis(50);

/// Ready when the run is stuck. A call of `finish` is told first, once.
pub(super) async fn watch(simulation: &Simulation, tick: &mut Delay) -> Stuck {
    (&mut *tick).await;
    *tick = Delay::new(TICK);
    let stuck = stalled(simulation).await;
    if !simulation.offer_stuck(&stuck) {
        return stuck;
    }
    stalled(simulation).await
}

async fn stalled(simulation: &Simulation) -> Stuck {
    let progress = &simulation.progress;
    loop {
        let began = runtime::now();
        let survey = || progress.survey(simulation.real_io.as_ref());
        let stuck = simulation.backend.stalled(survey).await;
        if !progress.excuses(&stuck, began) {
            return stuck;
        }
    }
}

/// A handler that loops for ever must not keep its run alive for ever.
const MOST_EFFECTS_COUNTED: usize = 10_000;

#[derive(Default)]
pub(super) struct Progress(Mutex<Tally>);

#[derive(Default)]
struct Tally {
    /// Until this time on the run's clock, waiting is all that is expected of the run.
    horizon: Option<Instant>,
    last_survey: Option<Instant>,
    clock_moves: usize,
    effects: usize,
}

impl Progress {
    pub fn expect_to_wait_until(&self, instant: Instant) {
        let horizon = &mut lock(&self.0).horizon;
        *horizon = Some(instant).max(*horizon);
    }

    pub fn count_effect(&self) {
        let effects = &mut lock(&self.0).effects;
        *effects = MOST_EFFECTS_COUNTED.min(*effects + 1);
    }

    /// A job that is retried each second through two long mishaps is no runaway.
    pub fn excuses(&self, stuck: &Stuck, wait_began: Instant) -> bool {
        stuck.is_runaway() && lock(&self.0).has_moved_towards_horizon(Some(wait_began))
    }

    /// Rises whenever there has been progress.
    pub fn survey(&self, real_io: Option<&RealIo>) -> usize {
        let tally = &mut *lock(&self.0);
        // An effect that never returns lets time pass too.
        let is_held_up = real_io.is_some_and(RealIo::has_overdue);
        if tally.has_moved_towards_horizon(tally.last_survey) && !is_held_up {
            tally.clock_moves += 1;
        }
        tally.last_survey = Some(runtime::now());
        tally.clock_moves + tally.effects
    }
}

impl Tally {
    fn has_moved_towards_horizon(&self, since: Option<Instant>) -> bool {
        since.is_some_and(|since| since < runtime::now() && Some(since) < self.horizon)
    }
}
