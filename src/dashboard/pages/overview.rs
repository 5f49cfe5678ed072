//! The front page: every queue, and the latest events.

use maud::{Markup, html};

use super::paging::Paging;
use super::parts::{count, event_badge, heading, is_unattended, job_link, queue_link, tile};
use super::words::{clock, number};
use super::{Page, Scene, payload, plot};
use crate::dashboard::links::{self, slug};
use crate::state::{QueueSummary, Section};
use crate::text::shortened;

const EVENTS_SHOWN: usize = 12;
const UNATTENDED_NAMED: usize = 5;

pub fn overview(scene: &Scene<'_>) -> Page {
    let queues = &scene.summary.queues;
    if queues.is_empty() {
        return Page::new("Queues", no_queues());
    }
    let paging = Paging::new(scene.params.page(), queues.len());
    let content = html! {
        .tiles #totals {
            @for section in Section::ALL {
                .tile { (tile(section, queues.iter().map(|queue| count(queue, section)).sum())) }
            }
        }
        section.card #queues {
            header { h1 { "Queues" } (unattended(queues)) (plot::legend()) }
            table.queues {
                thead { tr {
                    th { "Queue" }
                    th.plot-column { "Last minute" }
                    th.number { "Consumers" }
                    @for section in Section::ALL { th.number { (heading(section)) } }
                } }
                tbody { @for queue in &queues[paging.positions()] { (row(scene, queue)) } }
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

/// Named up here too, since their rows may be on another page.
fn unattended(queues: &[QueueSummary]) -> Markup {
    let unattended = Vec::from_iter(queues.iter().filter(|queue| is_unattended(queue)));
    let (named, others) = unattended.split_at(unattended.len().min(UNATTENDED_NAMED));
    html! {
        p.warning {
            @for (index, queue) in named.iter().enumerate() {
                @if index == 0 { "Nobody consumes " } @else { ", " }
                (queue_link(queue))
            }
            @if !others.is_empty() { " and " (number(others.len())) " more" }
        }
    }
}

fn row(scene: &Scene<'_>, queue: &QueueSummary) -> Markup {
    let consumers = queue.stats.consumers;
    html! {
        tr.unattended[is_unattended(queue)] data-key=(queue.name) {
            th scope="row" { (queue_link(queue)) }
            td.plot-column { (plot::plot(scene.activity, &queue.name)) }
            td.number data-label="Consumers" {
                @if is_unattended(queue) {
                    span.badge.scheduled { "none" }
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
            table.list { tbody {
                @for (event, number) in events.zip(numbers.rev()) {
                    @let job = &event.envelope;
                    tr data-key=(number) {
                        td.time { (clock(event.at)) }
                        td.kind { (event_badge(event.kind)) }
                        td.job { (job_link(job.id)) }
                        td.queue { (job.queue) }
                        td.wide { @match &event.reason {
                            Some(reason) => (shortened(reason, 200)),
                            None => (payload::preview(&job.payload, 0)),
                        } }
                    }
                }
            } }
        }
    }
}
