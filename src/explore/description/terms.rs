//! The terms in which a mishap is described.

use std::time::Duration;

use crate::explore::action::{Action, Exposure, dependency_of};
use crate::explore::scene::Scene;
use crate::state::Mode;

pub(in crate::explore) struct Description {
    /// Its name in a schedule.
    pub name: &'static str,
    pub length: Length,
    pub effects: &'static [Effect],
    /// What happened, for a reader who has never heard of at-least-once delivery.
    pub fact: fn(&Scene<'_>) -> String,
    /// What follows from it.
    pub meaning: fn(&Scene<'_>) -> Vec<&'static str>,
}

/// What a mishap does at one kind of point.
#[derive(Clone, Copy)]
pub(in crate::explore) enum Effect {
    /// At those calls to the broker that the function picks.
    OnCall(fn(Action) -> bool, OnCall),
    OnPause(OnPause),
    /// The process dies once the work of a step or a request is done.
    CrashAfterWork,
    OnDependency(OnDependency),
    OnStart(OnStart),
}

#[derive(Clone, Copy)]
pub(in crate::explore) enum OnCall {
    Crash,
    CrashAfterwards,
    Cut,
    CutAfterwards,
    CutEveryone,
    Fault(Mode),
    LoseAck,
}

#[derive(Clone, Copy)]
pub(in crate::explore) enum OnPause {
    Crash,
    Delay,
    CutAndDelay,
    AskToStop,
}

#[derive(Clone, Copy)]
pub(in crate::explore) enum OnDependency {
    Fail,
    LoseAnswer,
    GoDown,
}

#[derive(Clone, Copy)]
pub(in crate::explore) enum OnStart {
    AddTwin,
    TakeSlots,
}

pub(in crate::explore) enum Length {
    /// There is nothing for `finish` to wait out.
    Brief,
    Fixed(Duration),
    /// A schedule says how long.
    Any(AnyLength),
}

pub(in crate::explore) struct AnyLength {
    /// In a search. `None` stands for its `lasting`.
    pub usual: Option<Duration>,
    pub dooms: Dooms,
    /// Completes "The scenario fails if ... longer than".
    pub threshold: fn(&Scene<'_>) -> String,
    /// The timeline's line for its end, where no other line shows that.
    pub ending: Option<fn(&Scene<'_>) -> String>,
}

/// What is bound to fail while a mishap lasts.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::explore) enum Dooms {
    EveryCall,
    CallsThatStore,
    ItsDependency,
    Nothing,
}

impl Dooms {
    /// `origin` is the subject of the point at which the mishap struck.
    pub fn covers(self, origin: &str, action: Action, subject: &str) -> bool {
        match self {
            Self::EveryCall => action.is_call(),
            Self::CallsThatStore => action.stores(),
            Self::ItsDependency => {
                action.needs_a_dependency() && dependency_of(origin) == dependency_of(subject)
            }
            Self::Nothing => false,
        }
    }
}

impl Effect {
    pub fn applies_to(self, action: Action) -> bool {
        match self {
            Self::OnCall(picks, _) => picks(action),
            Self::OnPause(_) => action.is_pause(),
            Self::CrashAfterWork => action.starts_work(),
            Self::OnDependency(_) => action.needs_a_dependency(),
            Self::OnStart(_) => action == Action::Start,
        }
    }

    pub fn is_possible(self, exposure: Exposure) -> bool {
        match self {
            Self::OnCall(_, OnCall::Crash) | Self::OnPause(OnPause::Crash) => true,
            _ if exposure.is_doomed => false,
            Self::OnPause(OnPause::CutAndDelay) => !exposure.is_unconnected,
            Self::OnPause(OnPause::AskToStop) => exposure.is_stoppable,
            Self::CrashAfterWork | Self::OnDependency(OnDependency::LoseAnswer) => {
                exposure.is_wrapped
            }
            Self::OnStart(OnStart::AddTwin) => exposure.is_a_service,
            Self::OnStart(OnStart::TakeSlots) => exposure.has_spare_slots,
            Self::OnCall(..) | Self::OnPause(_) | Self::OnDependency(_) => true,
        }
    }
}
