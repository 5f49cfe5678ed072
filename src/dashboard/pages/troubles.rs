//! Why queues are stuck.

use std::time::Duration;

use maud::{Markup, html};

use super::scene::Scene;
use crate::dashboard::links;
use crate::dashboard::words::number;
use crate::memory::{Symptom, TroubledQueue};
use crate::state::Section;

const TROUBLES_SHOWN: usize = 5;

/// Those of every queue, worst first. There are none while a banner gives the one cause of them all.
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
        Symptom::Failing => "Failing",
        Symptom::Deferring => "Deferring",
        Symptom::NotStarted | Symptom::Unsubscribed => "Not starting",
        Symptom::Dropping => "Drops jobs",
    };
    html! { span.badge.trouble { (label) } }
}

pub fn list(scene: &Scene<'_>, troubles: &[TroubledQueue]) -> Markup {
    let (shown, others) = troubles.split_at(troubles.len().min(TROUBLES_SHOWN));
    html! {
        @if !troubles.is_empty() {
            ul.card #troubles data-rows aria-label="Troubles" {
                @for TroubledQueue { name, trouble, .. } in shown {
                    @let link = links::queue(name, section(scene, name, trouble.symptom));
                    li data-key={ (name) "/" (trouble.symptom as u8) } {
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
fn section(scene: &Scene<'_>, name: &str, symptom: Symptom) -> Section {
    use Symptom::*;
    match symptom {
        Throttled | NoConsumer | Unsubscribed | Dropping => Section::Pending,
        NotPolled | SlotsTaken | NotSettled | NotStarted => Section::InFlight,
        Failing | Deferring => {
            let queue = scene.summary.queues.iter().find(|queue| queue.name == name);
            let has_jobs = |&section: &Section| queue.is_some_and(|queue| queue.len(section) > 0);
            let with_reasons = [Section::Scheduled, Section::Dead]
                .into_iter()
                .find(has_jobs);
            with_reasons.unwrap_or(Section::InFlight)
        }
    }
}
