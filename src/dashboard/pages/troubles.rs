//! Why queues are stuck.

use std::time::Duration;

use maud::{Markup, html};

use super::scene::Scene;
use crate::dashboard::links;
use crate::dashboard::words::number;
use crate::memory::{Symptom, TroubledQueue};
use crate::state::Section;

const TROUBLES_SHOWN: usize = 5;

/// Those of every queue. There are none while a banner gives the one cause of them all.
pub fn find(scene: &Scene<'_>) -> Vec<TroubledQueue> {
    if scene.summary.closed || scene.summary.in_outage {
        return Vec::new();
    }
    let age = |since| Duration::from_secs(scene.age(since).as_secs());
    scene.window.troubles(scene.stalled_before, age)
}

pub fn badge(symptom: Symptom) -> Markup {
    let label = match symptom {
        Symptom::Throttled => "Throttled",
        Symptom::NoConsumer => "No consumer",
        Symptom::NotPolled => "Not read",
        Symptom::SlotsTaken | Symptom::NotSettled => "Not finishing",
        Symptom::Dropping => "Drops jobs",
    };
    html! { span.badge.trouble { (label) } }
}

pub fn list(troubles: &[TroubledQueue]) -> Markup {
    let (shown, others) = troubles.split_at(troubles.len().min(TROUBLES_SHOWN));
    html! {
        @if !troubles.is_empty() {
            ul.card #troubles aria-label="Troubles" {
                @for TroubledQueue { name, trouble } in shown {
                    @let link = links::queue(name, section(trouble.symptom));
                    li data-key=(link) {
                        (badge(trouble.symptom))
                        p { (trouble.before_name) a href=(link) { (name) } (trouble.after_name) "." }
                    }
                }
                @if !others.is_empty() {
                    li.hint { "and " (number(others.len())) " more, which are marked in their rows" }
                }
            }
        }
    }
}

/// The list that shows it best.
fn section(symptom: Symptom) -> Section {
    match symptom {
        Symptom::Throttled | Symptom::NoConsumer | Symptom::Dropping => Section::Pending,
        Symptom::NotPolled | Symptom::SlotsTaken | Symptom::NotSettled => Section::InFlight,
    }
}
