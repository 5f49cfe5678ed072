//! Mishaps in words, for a reader who has never heard of at-least-once delivery.

use super::mishap::{Action, Mishap};
use super::schedule::{Planned, Sites};
use crate::text::QueueName as Name;

const TAKEN_BACK: &str =
    "A job with no ack is delivered again. The broker cannot know how much of its work was done.";

/// What the process was doing: ``its 2nd ack on `orders` ``.
pub(super) fn place(planned: &Planned, sites: &Sites) -> String {
    let site = sites.get(planned.point.site);
    let (nth, subject) = (ordinal(planned.point.count), Name(&site.subject));
    match site.action {
        Action::Declare => format!("its {nth} declare of {subject}"),
        Action::Publish => format!("its {nth} publish to {subject}"),
        Action::PublishDeferred => format!("its {nth} deferred publish to {subject}"),
        Action::Receive => format!("its {nth} job from {subject}"),
        Action::Step => format!("its {nth} step {subject}"),
        Action::Fails => format!("its {nth} call to {subject}"),
        action => format!("its {nth} {} on {subject}", action.name()),
    }
}

/// What happened.
pub(super) fn fact(planned: &Planned, sites: &Sites) -> String {
    let site = sites.get(planned.point.site);
    let (process, place) = (Name(&site.process), place(planned, sites));
    let before = if site.action == Action::Receive {
        "as it got"
    } else {
        "just before"
    };
    match planned.mishap {
        Mishap::Refused => format!("{process} got an error from {place}, which the broker refused"),
        Mishap::Unconfirmed => format!("{process} got an error from {place}, though it had worked"),
        Mishap::HalfDone => format!("{process} got an error from {place}, which was half done"),
        Mishap::Cut => format!("{process} lost its connection {before} {place}"),
        Mishap::CrashBefore => format!("{process} crashed {before} {place}"),
        Mishap::CrashAfter => format!("{process} crashed just after {place}"),
        Mishap::Stall => format!("{process} stalled for 1s {before} {place}"),
        Mishap::Fails => format!("{process} saw {place} fail"),
    }
}

/// What follows from it.
pub(super) fn meaning(planned: &Planned, sites: &Sites) -> Vec<&'static str> {
    const RESTARTED: &str = "It was started again 1s later. As in a real crash, no destructor ran.";
    let action = sites.get(planned.point.site).action;
    match (planned.mishap, action) {
        (Mishap::Refused, _) if action.is_settle() => {
            vec!["So the job went back in its queue.", TAKEN_BACK]
        }
        (Mishap::Refused, _) => {
            vec!["The call had no effect, and its error is the only sign of that."]
        }
        (Mishap::Unconfirmed, _) => {
            vec![
                "The broker's answer was lost, so the caller cannot know that the call took effect.",
            ]
        }
        (Mishap::HalfDone, _) => {
            vec![
                "The copy was stored, but the original went back in its queue: the job exists twice.",
            ]
        }
        (Mishap::Cut, Action::Receive | Action::Step) => vec![
            "It went on 1s later, unaware that the broker had taken its jobs back to deliver again.",
            "It cannot ack them now, but its other calls reconnect by themselves.",
        ],
        (Mishap::Cut, _) => vec![
            "The call failed, and each of its streams gave one error and ended. It can `consume` again.",
            TAKEN_BACK,
        ],
        (Mishap::CrashAfter, Action::Ack) => {
            vec![
                RESTARTED,
                "An ack tells the broker to forget the job, so it does not come again.",
            ]
        }
        (Mishap::CrashBefore | Mishap::CrashAfter, _) => vec![RESTARTED, TAKEN_BACK],
        (Mishap::Stall, _) => vec!["Meanwhile other workers and jobs could overtake it."],
        (Mishap::Fails, _) => {
            vec!["That dependency was down for this one call."]
        }
    }
}

fn ordinal(number: u32) -> String {
    let suffix = match (number % 10, number % 100) {
        (_, 11..=13) => "th",
        (1, _) => "st",
        (2, _) => "nd",
        (3, _) => "rd",
        _ => "th",
    };
    format!("{number}{suffix}")
}
