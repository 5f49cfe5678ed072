//! The mishaps that leave `finish` nothing to wait out.

use super::terms::{Description, Effect, Length, OnCall, OnDependency, OnPause, OnStart};
use crate::explore::action::Action;
use crate::explore::scene::Scene;
use crate::state::Mode;

const TAKEN_BACK: &str =
    "A job with no ack is delivered again. The broker cannot know how much of its work was done.";

fn after_a_crash(it: &Scene<'_>) -> Vec<&'static str> {
    let taken_back = it.uses_the_broker().then_some(TAKEN_BACK);
    [it.restart()].into_iter().chain(taken_back).collect()
}

pub(super) static CRASH_BEFORE: Description = Description {
    name: "crash-before",
    length: Length::Brief,
    effects: &[
        Effect::OnCall(Action::is_call, OnCall::Crash),
        Effect::OnPause(OnPause::Crash),
    ],
    fact: |it| format!("{} crashed {}", it.process(), it.before_place()),
    meaning: after_a_crash,
};

pub(super) static CRASH_AFTER: Description = Description {
    name: "crash-after",
    length: Length::Brief,
    effects: &[
        Effect::OnCall(Action::is_call, OnCall::CrashAfterwards),
        Effect::CrashAfterWork,
    ],
    fact: |it| format!("{} crashed just after {}", it.process(), it.place()),
    meaning: |it| match it.action() {
        Action::Ack => vec![
            it.restart(),
            "An ack tells the broker to forget the job, so it does not come again.",
        ],
        _ => after_a_crash(it),
    },
};

pub(super) static STALL: Description = Description {
    name: "stall",
    length: Length::Brief,
    effects: &[Effect::OnPause(OnPause::Delay)],
    fact: |it| match it.action() {
        Action::Request => format!("{}, which arrived 1s late", it.made()),
        _ => format!("{} stalled for 1s {}", it.process(), it.before_place()),
    },
    meaning: |_| vec!["Meanwhile other workers and jobs could overtake it."],
};

pub(super) static CUT: Description = Description {
    name: "cut",
    length: Length::Brief,
    effects: &[
        Effect::OnCall(Action::is_call, OnCall::Cut),
        Effect::OnPause(OnPause::CutAndDelay),
    ],
    fact: |it| {
        let to_what = if it.action() == Action::Request {
            " to the broker"
        } else {
            ""
        };
        format!(
            "{} lost its connection{to_what} {}",
            it.process(),
            it.before_place()
        )
    },
    meaning: |it| match it.action().is_call() {
        true => vec![
            "The call failed, and each of its streams gave one error and ended. It can `consume` again.",
            TAKEN_BACK,
        ],
        false => vec![
            "It went on 1s later, unaware that the broker had taken its jobs back to deliver again.",
            "It cannot ack them now, but its other calls reconnect by themselves.",
        ],
    },
};

pub(super) static REFUSED: Description = Description {
    name: "refused",
    length: Length::Brief,
    effects: &[Effect::OnCall(
        Action::is_call,
        OnCall::Fault(Mode::NoEffect),
    )],
    fact: |it| format!("{}, which the broker refused", it.got_an_error()),
    meaning: |it| match it.action().is_settle() {
        true => vec!["So the job went back in its queue.", TAKEN_BACK],
        false => vec!["The call had no effect, and its error is the only sign of that."],
    },
};

pub(super) static FAILS: Description = Description {
    name: "fails",
    length: Length::Brief,
    effects: &[Effect::OnDependency(OnDependency::Fail)],
    fact: |it| format!("{} saw {} fail", it.process(), it.place()),
    meaning: |_| vec!["That one call failed, and had no effect."],
};

pub(super) static UNCONFIRMED: Description = Description {
    name: "unconfirmed",
    length: Length::Brief,
    effects: &[
        Effect::OnCall(Action::is_call, OnCall::Fault(Mode::AfterEffect)),
        Effect::OnDependency(OnDependency::LoseAnswer),
    ],
    fact: |it| format!("{}, though it had worked", it.got_an_error()),
    meaning: |it| match it.action().is_call() {
        true => vec![
            "The broker's answer was lost, so the caller cannot know that the call took effect.",
        ],
        false => {
            vec!["The call worked and its answer was lost, so the caller cannot know that it did."]
        }
    },
};

pub(super) static HALF_DONE: Description = Description {
    name: "half-done",
    length: Length::Brief,
    effects: &[Effect::OnCall(
        Action::stores_and_acks,
        OnCall::Fault(Mode::BeforeAck),
    )],
    fact: |it| format!("{}, which was half done", it.got_an_error()),
    meaning: |_| {
        vec!["The copy was stored, but the original went back in its queue: the job exists twice."]
    },
};

pub(super) static CUT_AFTER: Description = Description {
    name: "cut-after",
    length: Length::Brief,
    effects: &[Effect::OnCall(Action::moves_a_job, OnCall::CutAfterwards)],
    fact: |it| {
        let (process, place) = (it.process(), it.place());
        format!("{process} lost its connection just after {place} had worked")
    },
    meaning: |_| {
        vec!["The call gave `Disconnected`, so the caller cannot know that it took effect."]
    },
};

pub(super) static TWIN: Description = Description {
    name: "twin",
    length: Length::Brief,
    effects: &[Effect::OnStart(OnStart::AddTwin)],
    fact: |it| format!("a second instance of {} ran beside the first", it.process()),
    meaning: |_| {
        vec![
            "It ran the same code from the same moment, as a replica does.",
            "If production never has two, not even during a deploy, add `.without(Mishap::Twin)`.",
        ]
    },
};

pub(super) static CROWDED: Description = Description {
    name: "crowded",
    length: Length::Brief,
    effects: &[Effect::OnStart(OnStart::TakeSlots)],
    fact: |it| {
        format!(
            "other work filled all but one of the slots of {}",
            it.process()
        )
    },
    meaning: |_| {
        vec![
            "So once one of its consumers has a job, every slot is taken, and the next job must wait.",
        ]
    },
};
