//! One job: where it is, what it carries, and what has happened to it.

use maud::{Markup, html};

use super::parts::{event_badge, place_badge, place_buttons, place_note, section_of};
use super::timeline::timeline;
use super::words::{counted, short_id, size};
use super::{Page, Scene, payload};
use crate::EventKind;
use crate::dashboard::links;
use crate::dashboard::search::Life;
use crate::state::{Placed, Section};

pub fn job(scene: &Scene<'_>, life: &Life) -> Page {
    let job = &life.envelope;
    let section = (life.places.first()).map_or(Section::Succeeded, |at| section_of(&at.place));
    let payload = payload::show(&job.payload);
    let content = html! {
        .title #title { div {
            nav.crumbs aria-label="Breadcrumb" {
                a href="/" { "Queues" }
                a href=(links::queue(&job.queue, section)) { (job.queue) }
            }
            h1.id { (job.id) }
            ul.facts {
                li { "attempt " (job.attempt) }
                li { (counted(job.deferrals as usize, "deferral")) }
                li { "priority " (job.priority) }
            }
        } }
        .card #where { (whereabouts(scene, life)) }
        .columns #details {
            div {
                section.card {
                    header {
                        h2 { "Payload" }
                        span.hint { (payload.format) ", " (size(job.payload.len())) }
                        .buttons {
                            a.button.small href={ "/payload?id=" (job.id) } download=(job.id) { "Download" }
                        }
                    }
                    pre.payload tabindex="0" { (payload.markup) }
                    @if payload.is_cut { p.aside { "This is only its start. The download has all of it." } }
                }
                section.card {
                    header { h2 { "Headers" } }
                    @if job.headers.is_empty() { p.aside { "It has none." } } @else {
                        dl.headers { @for (name, value) in &job.headers { dt { (name) } dd { (value) } } }
                    }
                }
            }
            section.card { header { h2 { "Timeline" } } (timeline(&life.events, scene.now)) }
        }
    };
    Page::new(format!("Job {}", short_id(job.id)), content).about(&job.queue)
}

fn whereabouts(scene: &Scene<'_>, life: &Life) -> Markup {
    // A fault is recorded after what its call did, if it did anything.
    let ending = (life.events.iter().map(|event| event.kind))
        .rfind(|&kind| kind != EventKind::Faulted)
        .unwrap_or(EventKind::Faulted);
    html! {
        @for Placed { envelope, place } in &life.places {
            .whereabouts {
                (place_badge(place))
                p { (place_note(place, scene.now)) }
                .buttons { (place_buttons(envelope, place)) }
            }
        }
        @if life.places.is_empty() {
            .whereabouts { (event_badge(ending)) p { "It is in no queue now" } }
        }
    }
}
