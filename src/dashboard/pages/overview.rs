//! The front page: every queue, and the latest events.

use maud::{Markup, html};

use super::page::Page;
use super::paging::Paging;
use super::parts::{count, event_badge, heading, job_link, queue_link, tile};
use super::scene::Scene;
use super::{payload, plot, troubles};
use crate::dashboard::links::{self, slug};
use crate::dashboard::words::{clock, number};
use crate::memory::{Symptom, TroubledQueue};
use crate::state::{QueueSummary, Recorded, Section};
use crate::support::text::shortened;

const EVENTS_SHOWN: usize = 12;

pub fn overview(scene: &Scene<'_>) -> Page {
    let queues = &scene.summary.queues;
    if queues.is_empty() {
        return Page::new("Queues", no_queues());
    }
    let paging = Paging::new(scene.params.page(), queues.len());
    let troubles = troubles::find(scene);
    let content = html! {
        .tiles #totals {
            @for section in Section::ALL {
                .tile { (tile(section, queues.iter().map(|queue| count(queue, section)).sum())) }
            }
        }
        (troubles::list(scene, &troubles))
        section.card #queues {
            header { h1 { "Queues" } (plot::legend()) }
            table.queues {
                thead { tr {
                    th { "Queue" }
                    th.plot-column { "Last minute" }
                    th.number { "Consumers" }
                    @for section in Section::ALL { th.number { (heading(section)) } }
                } }
                tbody data-rows { @for queue in &queues[paging.positions()] { (row(scene, queue, &troubles)) } }
            }
            (paging.links("/?"))
        }
        (latest_events(scene))
    };
    Page::new("Queues", content)
}

fn no_queues() -> Markup {
    html! {
        .card.empty {
            img src="/icon.svg" alt="" width="44" height="44";
            h1 { "No queues yet" }
            p { "A queue appears here as soon as the program declares it or sends a job to it." }
            button data-open="enqueue" { "Enqueue a job" }
        }
    }
}

fn row(scene: &Scene<'_>, queue: &QueueSummary, troubles: &[TroubledQueue]) -> Markup {
    let consumers = queue.stats.consumers;
    let own = troubles.iter().filter(|each| each.name == queue.name);
    let symptoms = Vec::from_iter(own.map(|each| each.trouble.symptom));
    html! {
        tr data-key=(queue.name) {
            th scope="row" {
                (queue_link(queue))
                @for &symptom in &symptoms { " " (troubles::badge(symptom)) }
            }
            td.plot-column { (plot::plot(scene.activity, &queue.name)) }
            td.number data-label="Consumers" {
                @if symptoms.contains(&Symptom::NoConsumer) {
                    strong { "none" }
                } @else {
                    span.zero[consumers == 0] { (number(consumers)) }
                }
            }
            @for section in Section::ALL {
                @let count = count(queue, section);
                td.number data-label=(heading(section)) {
                    a class={ "count " (if count == 0 { "zero" } else { slug(section) }) }
                        href=(links::queue(&queue.name, section)) tabindex="-1" { (number(count)) }
                }
            }
        }
    }
}

fn latest_events(scene: &Scene<'_>) -> Markup {
    let kept = &scene.summary.kept_events;
    let numbers = kept.end - kept.len().min(EVENTS_SHOWN)..kept.end;
    let events = scene.window.events(numbers.clone(), |_| true);
    html! {
        section.card #events {
            header { h2 { "Latest events" } }
            @if kept.is_empty() { p.empty { "The history is empty." } }
            table.list { tbody data-rows {
                @for (Recorded { event, .. }, number) in events.zip(numbers.rev()) {
                    @let job = &event.envelope;
                    tr data-key=(number) {
                        td.time { (clock(event.at)) }
                        td.kind { (event_badge(event.kind)) }
                        td.job { (job_link(job.id)) }
                        td.queue { (job.queue) }
                        td.wide { @match &event.reason {
                            Some(reason) => p.why { (shortened(reason, 200)) },
                            None => (payload::preview(&job.payload)),
                        } }
                    }
                }
            } }
        }
    }
}
