//! The mishaps that last.

use std::time::Duration;

use super::terms::{AnyLength, Description, Dooms, Effect, Length, OnCall, OnDependency, OnPause};
use crate::explore::action::Action;
use crate::state::Mode;

/// About as long as a broker takes to restart, or an operator's alarm to clear.
const BROKER_TROUBLE: Duration = Duration::from_secs(60);
/// What Kubernetes gives a pod by default.
const DEPLOY_GRACE: Duration = Duration::from_secs(30);

pub(super) static SLOW: Description = Description {
    name: "slow",
    length: Length::Any(AnyLength {
        usual: None,
        dooms: Dooms::Nothing,
        threshold: |it| match it.action() {
            Action::Receive => "the job takes".to_owned(),
            _ => format!("{} takes", it.subject()),
        },
        ending: None,
    }),
    effects: &[Effect::OnPause(OnPause::Delay)],
    fact: |it| {
        let (process, place, length) = (it.process(), it.place(), it.length());
        match it.action() {
            Action::Receive => format!("{process} got {place} {length} late"),
            Action::Request => format!("{}, which arrived {length} late", it.made()),
            _ => format!("{process} was held up for {length} just before {place}"),
        }
    },
    meaning: |_| {
        vec!["Meanwhile other jobs went on, locks could expire, and time-outs could fire."]
    },
};

pub(super) static DOWN: Description = Description {
    name: "down",
    length: Length::Any(AnyLength {
        usual: None,
        dooms: Dooms::ItsDependency,
        threshold: |it| format!("{} is down for", it.dependency()),
        ending: Some(|it| format!("{} is up again", it.dependency())),
    }),
    effects: &[Effect::OnDependency(OnDependency::GoDown)],
    fact: |it| {
        let (dependency, length) = (it.dependency(), it.length());
        format!("{dependency} went down for {length}, just as {}", it.made())
    },
    meaning: |it| {
        let restart = "As in a restart, each open connection to it was reset, and lost its locks.";
        let mut lines = vec!["Every call to it failed meanwhile, in every process."];
        lines.extend((it.action() == Action::Request).then_some(restart));
        lines
    },
};

pub(super) static OUTAGE: Description = Description {
    name: "outage",
    length: Length::Any(AnyLength {
        usual: Some(BROKER_TROUBLE),
        dooms: Dooms::EveryCall,
        threshold: |_| "the broker is down for".to_owned(),
        ending: Some(|_| "the broker is back".to_owned()),
    }),
    effects: &[Effect::OnCall(Action::moves_a_job, OnCall::CutEveryone)],
    fact: |it| {
        let (length, made) = (it.length(), it.made());
        format!("the broker went down for {length}, just as {made}")
    },
    meaning: |_| {
        vec![
            "Every call to the broker failed meanwhile, in every process, as during a restart.",
            "Any job that was in flight was delivered again afterwards.",
        ]
    },
};

pub(super) static BLOCKED: Description = Description {
    name: "blocked",
    length: Length::Any(AnyLength {
        usual: Some(BROKER_TROUBLE),
        dooms: Dooms::CallsThatStore,
        threshold: |_| "the broker refuses messages for".to_owned(),
        ending: Some(|_| "the broker takes messages again".to_owned()),
    }),
    effects: &[Effect::OnCall(
        Action::stores,
        OnCall::Fault(Mode::NoEffect),
    )],
    fact: |it| {
        let (length, made) = (it.length(), it.made());
        format!("the broker refused new messages for {length}, from when {made}")
    },
    meaning: |_| {
        vec![
            "Publishes, retries and dead letters failed meanwhile, as in a memory alarm. Acks worked.",
        ]
    },
};

pub(super) static ECHO: Description = Description {
    name: "echo",
    length: Length::Any(AnyLength {
        usual: None,
        dooms: Dooms::Nothing,
        threshold: |_| "the job stays away for".to_owned(),
        ending: None,
    }),
    effects: &[Effect::OnCall(
        |action| action == Action::Ack,
        OnCall::LoseAck,
    )],
    fact: |it| {
        let (made, length) = (it.made(), it.length());
        format!("{made}, which the broker lost, so the job came again {length} later")
    },
    meaning: |_| vec!["The ack gave `Ok`. But a broker that crashes can forget its latest acks."],
};

pub(super) static DEPLOY: Description = Description {
    name: "deploy",
    length: Length::Fixed(DEPLOY_GRACE),
    effects: &[Effect::OnPause(OnPause::AskToStop)],
    fact: |it| {
        let (process, before_place) = (it.process(), it.before_place());
        format!("a deploy asked {process} to stop {before_place}")
    },
    meaning: |_| {
        vec!["It was allowed 30s to stop by itself. Once it had ended, it was started again."]
    },
};
