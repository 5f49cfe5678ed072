//! What each mishap does at a call to a dependency of the user's.

use super::instance::Instance;
use super::record::Visit;
use super::simulation::Struck;
use crate::explore::action::{Action, Exposure, dependency_of};
use crate::explore::description::{Effect, OnDependency};
use crate::queue::QueueName as Name;
use crate::runtime::job;

/// How a dependency answers.
pub(super) enum Answer {
    Works,
    Fails,
    IsDown,
    /// It works, and the answer is lost. The caller begins this mishap after the effect.
    IsLost(Struck),
}

impl Instance {
    pub fn ask(&self, subject: &str, exposure: Exposure) -> Answer {
        let job = job::current();
        let fate = self.reach(Visit {
            action: Action::Dependency,
            subject,
            exposure,
            job,
        });
        let Some(struck) = fate.struck else {
            if fate.doom.is_none() {
                return Answer::Works;
            }
            self.retract_step(subject);
            let dependency = Name(dependency_of(subject));
            self.tell(job, || format!("finds {dependency} still down"));
            return Answer::IsDown;
        };
        let answer = match struck.effect {
            Effect::OnDependency(OnDependency::LoseAnswer) => return Answer::IsLost(struck),
            Effect::OnDependency(OnDependency::GoDown) => Answer::IsDown,
            Effect::OnDependency(OnDependency::Fail) => Answer::Fails,
            Effect::OnCall(..)
            | Effect::OnPause(_)
            | Effect::CrashAfterWork
            | Effect::OnStart(_) => {
                unreachable!("a dependency has only its own mishaps")
            }
        };
        self.retract_step(subject);
        self.simulation.begin(struck);
        answer
    }

    fn retract_step(&self, name: &str) {
        if let Some(trace) = &mut self.simulation.record().trace {
            trace.retract_step(self.name(), name);
        }
    }
}
