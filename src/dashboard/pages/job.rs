//! One job: where it is, what it carries, and what has happened to it.

use maud::{Markup, html};

use super::page::Page;
use super::parts::{event_badge, place_badge, place_buttons, place_note, section_of};
use super::payload;
use super::scene::Scene;
use super::timeline::timeline;
use crate::dashboard::life::{Life, Version};
use crate::dashboard::links;
use crate::dashboard::words::{counted, short_id, size};
use crate::state::Section;

pub fn job(scene: &Scene<'_>, life: &Life) -> Page {
    let first = &life.versions[0];
    let job = &first.envelope;
    let section = (first.places.first()).map_or(Section::Succeeded, |at| section_of(&at.place));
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
        @if life.has_more {
            p.hint { "More messages have this id than are shown here." }
        } @else if life.versions.len() > 1 {
            p.hint { "Several messages have this id. The timeline has the events of them all." }
        }
        .columns #details {
            div { @for version in &life.versions {
                .version { (whereabouts(scene, life, version)) (contents(version)) }
            } }
            section.card { header { h2 { "Timeline" } } (timeline(scene, &life.events)) }
        }
    };
    Page::new(format!("Job {}", short_id(job.id)), content).about(&job.queue)
}

fn whereabouts(scene: &Scene<'_>, life: &Life, version: &Version) -> Markup {
    let title_queue = &life.versions[0].envelope.queue;
    html! {
        .card {
            @for placed in &version.places {
                .whereabouts data-key=(placed.serial.0) {
                    (place_badge(&placed.place))
                    p {
                        (place_note(scene, &placed.place))
                        @if placed.envelope.queue != *title_queue {
                            span.hint { " on " (placed.envelope.queue) }
                        }
                    }
                    .buttons { (place_buttons(scene, placed)) }
                }
            }
            @if version.places.is_empty() {
                .whereabouts { (event_badge(life.ending(version))) p { "It is in no queue now" } }
            }
        }
    }
}

fn contents(version: &Version) -> Markup {
    let job = &version.envelope;
    let payload = payload::show(&job.payload);
    html! {
        section.card {
            header {
                h2 { "Payload" }
                span.hint { (payload.format) ", " (size(job.payload.len())) }
                .buttons {
                    a.button.small href=(links::payload(job.id, version.serial)) download=(job.id) { "Download" }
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
}
