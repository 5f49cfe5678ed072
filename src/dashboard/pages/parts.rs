//! Small pieces that several pages share.

use maud::{Markup, html};

use super::scene::Scene;
use crate::dashboard::commands::{Command, Removal, Target};
use crate::dashboard::links::{self, slug};
use crate::dashboard::words::{number, roughly, short_id};
use crate::state::{Place, Placed, Purpose, QueueSummary, Section, Seen};
use crate::support::text::shortened;
use crate::{EventKind, Uuid};

/// A job's timeline has more of it.
const REASON_BYTES: usize = 300;

pub fn heading(section: Section) -> &'static str {
    match section {
        Section::Pending => "Pending",
        Section::InFlight => "In flight",
        Section::Scheduled => "Scheduled",
        Section::Dead => "Dead letters",
        Section::Succeeded => "Succeeded",
    }
}

/// Successes are all counted, though a history with a limit lists only the latest.
pub fn count(queue: &QueueSummary, section: Section) -> usize {
    match section {
        Section::Succeeded => queue.stats.succeeded,
        _ => queue.len(section),
    }
}

pub fn tile(section: Section, count: usize) -> Markup {
    html! {
        span.label { span class={ "dot " (slug(section)) } {} (heading(section)) }
        strong.zero[count == 0] { (number(count)) }
    }
}

/// It leads to the first list that has something in it.
pub fn queue_link(queue: &QueueSummary) -> Markup {
    let section = Section::ALL
        .into_iter()
        .find(|&section| queue.len(section) > 0);
    let href = links::queue(&queue.name, section.unwrap_or(Section::Pending));
    html! { a.name href=(href) { (queue.name) } }
}

pub fn job_link(id: Uuid) -> Markup {
    html! { a.id href=(links::job(id)) { (short_id(id)) } }
}

/// The colour that goes with an event.
pub fn tone(kind: EventKind) -> &'static str {
    use EventKind::*;
    match kind {
        Published | Released | Requeued | Redriven => slug(Section::Pending),
        Delivered => slug(Section::InFlight),
        Held | Retried | Deferred => slug(Section::Scheduled),
        DeadLettered | Faulted | Abandoned => slug(Section::Dead),
        Succeeded => slug(Section::Succeeded),
        Dropped | Purged | Discarded => "gone",
    }
}

pub fn event_badge(kind: EventKind) -> Markup {
    html! { span class={ "badge " (tone(kind)) } { (kind.label()) } }
}

pub fn section_of(place: &Place) -> Section {
    match place {
        Place::Pending { .. } => Section::Pending,
        Place::InFlight { .. } => Section::InFlight,
        Place::Scheduled { .. } => Section::Scheduled,
        Place::Dead { .. } => Section::Dead,
        Place::Succeeded => Section::Succeeded,
    }
}

pub fn place_badge(place: &Place) -> Markup {
    let section = section_of(place);
    let label = match section {
        Section::InFlight => "in flight",
        Section::Dead => "dead letter",
        _ => slug(section),
    };
    html! { span class={ "badge " (slug(section)) } { (label) } }
}

/// What there is to add to the name of a place.
pub fn place_note(scene: &Scene<'_>, place: &Place) -> Markup {
    html! {
        (standing(scene, place).unwrap_or_default())
        @if let Some(reason) = place.reason() { span.why { (shortened(reason, REASON_BYTES)) } }
    }
}

fn standing(scene: &Scene<'_>, place: &Place) -> Option<String> {
    let now = scene.now;
    Some(match *place {
        Place::Pending { ahead: 0 } => "Next in line".to_owned(),
        Place::Pending { ahead } => format!("{} ahead of it", number(ahead)),
        Place::InFlight { since: None } => "Prefetched, not started".to_owned(),
        Place::InFlight { since: Some(since) } => {
            format!("Running for {}", roughly(scene.age(since)))
        }
        Place::Scheduled { due, purpose, .. } => {
            let what = match purpose {
                Purpose::Publish => "Delayed",
                Purpose::Retry => "Retry",
                Purpose::Deferral => "Deferred",
            };
            match due {
                None => format!("{what}, never due"),
                Some(due) if due <= now => format!("{what}, due now"),
                Some(due) => format!("{what}, due in {}", roughly(due - now)),
            }
        }
        Place::Dead { .. } => return None,
        Place::Succeeded => "Its work is done".to_owned(),
    })
}

/// The buttons for a message in its place.
pub fn place_buttons(scene: &Scene<'_>, placed: &Placed) -> Markup {
    let (id, serial) = (placed.envelope.id, placed.serial);
    let target = Target {
        queue: &placed.envelope.queue,
        seen: Seen::One { id, serial },
        count: 1,
    };
    let remove = |removal| scene.run.address(Command::Remove(removal, target));
    html! {
        @match placed.place {
            Place::Dead { .. } => {
                button.small data-post=(remove(Removal::Redrive)) { "Redrive" }
                button.small.danger data-post=(remove(Removal::Discard))
                    data-confirm={ "Discard the dead letter " (short_id(id)) "?" } { "Discard" }
            }
            Place::Scheduled { due: Some(due), .. } => {
                button.small data-post=(scene.run.address(Command::Skip(due)))
                    title="Move the clock ahead until this job is due" { "Skip to it" }
            }
            _ => {}
        }
    }
}
