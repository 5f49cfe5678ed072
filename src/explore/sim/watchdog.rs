//! Gives up on a run that has stopped making progress.

use std::time::Duration;

use futures_timer::Delay;

use super::simulation::Simulation;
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
