//! What each mishap does at a step, or as a job arrives.

use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;

use super::instance::Instance;
use super::record::Visit;
use super::setback::Setback;
use super::simulation::{Fate, Struck};
use crate::explore::action::{Action, Exposure};
use crate::explore::description::{Effect, OnPause};
use crate::explore::trace::Remark;
use crate::runtime::group::Group;
use crate::runtime::{Sleep, job};
use crate::support::yielding::yield_now;

/// A loop of steps must leave the rest of the run its turns, as a loop of calls does.
const STEPS_PER_YIELD: u32 = 128;

/// What a pause has in store for a process.
#[derive(Default)]
pub(super) struct Pause {
    /// To be waited out first.
    pub setback: Option<Setback>,
    /// For [`Instance::end_work`].
    pub crash_afterwards: Option<Struck>,
}

impl Instance {
    /// The first half of a step: the process may die here, or be given a setback to wait out.
    pub async fn begin_step(self: &Arc<Self>, name: &str, exposure: Exposure) -> Pause {
        if self.count_step() % STEPS_PER_YIELD == STEPS_PER_YIELD - 1 {
            yield_now().await;
        }
        self.if_alive().await;
        self.pause_point(Visit {
            action: Action::Step,
            subject: name,
            exposure,
            job: job::current(),
        })
    }

    pub async fn end_step(&self, name: &str) {
        self.if_alive().await;
        (self.simulation).remark(|| Remark::step(self.name(), name, job::current()));
    }

    /// Gives what [`Self::end_work`] needs.
    pub async fn step(self: &Arc<Self>, name: &str, exposure: Exposure) -> Option<Struck> {
        let pause = self.begin_step(name, exposure).await;
        if let Some(setback) = pause.setback {
            setback.await;
        }
        self.end_step(name).await;
        pause.crash_afterwards
    }

    /// The work that followed a step is done. It never returns if the process dies here.
    pub async fn end_work(&self, crash: Option<Struck>) {
        if let Some(struck) = crash {
            self.simulation.begin(struck);
            self.crash();
            self.if_alive().await;
        }
    }

    /// A step, or a job's arrival. The caller waits out the setback, and then sees whether the
    /// process is still alive.
    pub fn pause_point(self: &Arc<Self>, mut visit: Visit<'_>) -> Pause {
        visit.exposure.is_stoppable = self.stop_signal.is_awaited();
        let Fate {
            struck, spin_time, ..
        } = self.reach(visit);
        let mut pause = Pause::default();
        match struck {
            None => pause.setback = spin_time.map(Setback::new),
            Some(struck) => match struck.effect {
                Effect::OnPause(effect) => pause.setback = self.suffer(effect, struck),
                Effect::CrashAfterWork => pause.crash_afterwards = Some(struck),
                Effect::OnCall(..) | Effect::OnDependency(_) | Effect::OnStart(_) => {
                    unreachable!("a pause has only its own mishaps")
                }
            },
        }
        pause
    }

    pub fn suffer(self: &Arc<Self>, effect: OnPause, struck: Struck) -> Option<Setback> {
        let length = self.simulation.begin(struck);
        match effect {
            OnPause::Crash => self.crash(),
            OnPause::AskToStop => self.deploy(length),
            OnPause::CutAndDelay => {
                self.connection.cut();
                return Some(Setback::new(length));
            }
            OnPause::Delay => return Some(Setback::new(length)),
        }
        None
    }

    fn deploy(self: &Arc<Self>, grace: Duration) {
        self.stop_signal.send();
        let (this, grace) = (Arc::clone(self), Sleep::new(grace));
        self.simulation.root.spawn(Box::pin(grace.map(move |()| {
            if !this.tasks.is_stopped() {
                this.tell(None, || {
                    "is killed, as it has not stopped in time".to_owned()
                });
                this.crash();
            }
        })));
    }
}
