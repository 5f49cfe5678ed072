//! Mishaps in words, for a reader who has never heard of at-least-once delivery.

use std::time::Duration;

use crate::explore::mishap::{Action, Mishap, dependency_of};
use crate::explore::schedule::{Planned, Sites};
use crate::explore::sim::Rules;
use crate::queue::QueueName as Name;
use crate::text::Span;

const TAKEN_BACK: &str =
    "A job with no ack is delivered again. The broker cannot know how much of its work was done.";

/// What the process was doing: ``its 2nd ack on `orders` ``.
pub(in crate::explore) fn place(planned: &Planned, sites: &Sites) -> String {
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
pub(in crate::explore) fn fact(planned: &Planned, sites: &Sites) -> String {
    let site = sites.get(planned.point.site);
    let (process, place) = (Name(&site.process), place(planned, sites));
    let before = if site.action == Action::Receive {
        "as it got"
    } else {
        "just before"
    };
    let length = Span(planned.length);
    match planned.mishap {
        Mishap::Refused => format!("{process} got an error from {place}, which the broker refused"),
        Mishap::Unconfirmed => format!("{process} got an error from {place}, though it had worked"),
        Mishap::HalfDone => format!("{process} got an error from {place}, which was half done"),
        Mishap::Cut => format!("{process} lost its connection {before} {place}"),
        Mishap::CrashBefore => format!("{process} crashed {before} {place}"),
        Mishap::CrashAfter => format!("{process} crashed just after {place}"),
        Mishap::Stall => format!("{process} stalled for 1s {before} {place}"),
        Mishap::Fails => format!("{process} saw {place} fail"),
        Mishap::CutAfter => format!("{process} lost its connection just after {place} had worked"),
        Mishap::Slow if site.action == Action::Receive => {
            format!("{process} got {place} {length} late")
        }
        Mishap::Slow => format!("{process} was held up for {length} just before {place}"),
        Mishap::Down => {
            let dependency = Name(dependency_of(&site.subject));
            format!("{dependency} went down for {length}, just as {process} made {place}")
        }
        Mishap::Outage => {
            format!("the broker went down for {length}, just as {process} made {place}")
        }
        Mishap::Blocked => {
            format!(
                "the broker refused new messages for {length}, from when {process} made {place}"
            )
        }
        Mishap::Echo => format!(
            "{process} made {place}, which the broker lost, so the job came again {length} later"
        ),
        Mishap::Deploy => format!("a deploy asked {process} to stop {before} {place}"),
    }
}

/// What follows from it.
pub(in crate::explore) fn meaning(
    planned: &Planned,
    sites: &Sites,
    rules: Rules,
) -> Vec<&'static str> {
    let restarted = match rules.pace {
        None => "It was started again 1s later. As in a real crash, no destructor ran.",
        Some(_) => "Its open transactions were rolled back, and it was started again 1s later.",
    };
    let action = sites.get(planned.point.site).action;
    match (planned.mishap, action) {
        (Mishap::Refused, _) if action.is_settle() => {
            vec!["So the job went back in its queue.", TAKEN_BACK]
        }
        (Mishap::Refused, _) => {
            vec!["The call had no effect, and its error is the only sign of that."]
        }
        (Mishap::Unconfirmed, Action::Fails) => {
            vec!["The call worked and its answer was lost, so the caller cannot know that it did."]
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
                restarted,
                "An ack tells the broker to forget the job, so it does not come again.",
            ]
        }
        (Mishap::CrashBefore | Mishap::CrashAfter, _) => vec![restarted, TAKEN_BACK],
        (Mishap::Stall, _) => vec!["Meanwhile other workers and jobs could overtake it."],
        (Mishap::Fails, _) => vec!["That one call failed, and had no effect."],
        (Mishap::CutAfter, _) => {
            vec!["The call gave `Disconnected`, so the caller cannot know that it took effect."]
        }
        (Mishap::Slow, _) => {
            vec!["Meanwhile other jobs went on, locks could expire, and time-outs could fire."]
        }
        (Mishap::Down, _) => vec!["Every call to it failed meanwhile, in every process."],
        (Mishap::Outage, _) => vec![
            "Every call to the broker failed meanwhile, in every process, as during a restart.",
            "Any job that was in flight was delivered again afterwards.",
        ],
        (Mishap::Blocked, _) => vec![
            "Publishes, retries and dead letters failed meanwhile, as in a memory alarm. Acks worked.",
        ],
        (Mishap::Echo, _) => {
            vec!["The ack gave `Ok`. But a broker that crashes can forget its latest acks."]
        }
        (Mishap::Deploy, _) => {
            vec!["It was allowed 30s to stop by itself. Once it had ended, it was started again."]
        }
    }
}

/// The timeline's line for the end of a lasting mishap, where no other line shows that.
pub(in crate::explore) fn ending(mishap: Mishap, subject: &str) -> Option<String> {
    match mishap {
        Mishap::Down => Some(format!("{} is up again", Name(dependency_of(subject)))),
        Mishap::Outage => Some("the broker is back".to_owned()),
        Mishap::Blocked => Some("the broker takes messages again".to_owned()),
        _ => None,
    }
}

/// Between which lengths of a lasting mishap the failures begin.
#[derive(Clone, Copy)]
pub(in crate::explore) struct Threshold {
    /// Zero if no length was seen to pass.
    pub passes: Duration,
    pub fails: Duration,
}

impl Threshold {
    /// The roundest length from the one to the other, since that is what people set.
    pub fn about(self) -> Duration {
        let multiple = |unit| Duration::from_secs(self.passes.as_secs().div_ceil(unit) * unit);
        let multiples = [3_600, 600, 300, 60, 10, 5].map(multiple);
        multiples
            .into_iter()
            .find(|&it| it <= self.fails)
            .unwrap_or(self.passes)
    }
}

pub(super) fn threshold(planned: &Planned, sites: &Sites, threshold: Threshold) -> String {
    if threshold.passes.is_zero() {
        return format!(
            "The scenario fails even if this mishap lasts only {}.",
            Span(threshold.fails)
        );
    }
    let (site, about) = (sites.get(planned.point.site), Span(threshold.about()));
    let condition = match (planned.mishap, site.action) {
        (Mishap::Slow, Action::Receive) => "the job takes".to_owned(),
        (Mishap::Slow, _) => format!("{} takes", Name(&site.subject)),
        (Mishap::Down, _) => format!("{} is down for", Name(dependency_of(&site.subject))),
        (Mishap::Outage, _) => "the broker is down for".to_owned(),
        (Mishap::Blocked, _) => "the broker refuses messages for".to_owned(),
        _ => "the job stays away for".to_owned(),
    };
    format!("The scenario fails if {condition} longer than about {about}.")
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
