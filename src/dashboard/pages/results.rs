//! What a search has found.

use maud::{Markup, html};

use super::paging::{PAGE_SIZE, Paging};
use super::parts::{event_badge, job_link, place_badge, queue_link};
use super::{Page, Scene, payload};
use crate::dashboard::links;
use crate::dashboard::search::{Hit, Needle, News};

/// Each page has to find all the earlier ones again. Past this, a narrower search serves better.
const LAST_PAGE: usize = 100;
const QUEUES_SHOWN: usize = 20;
/// How much of a payload is shown before the match.
const LEAD_BYTES: usize = 24;

pub fn search(scene: &Scene<'_>) -> Page {
    let query = scene.params.get("q").trim();
    let mut needle = Needle::new(query);
    let page = scene.params.page().min(LAST_PAGE);
    let wanted = page * PAGE_SIZE + usize::from(page < LAST_PAGE);
    let hits = Vec::from_iter(
        needle
            .clone()
            .hits(scene.window, &scene.summary)
            .take(wanted),
    );
    let paging = Paging::new(page, hits.len());
    let queues = (scene.summary.queues.iter())
        .filter(|queue| !query.is_empty() && needle.position_in(queue.name.as_bytes()).is_some());
    let queues = Vec::from_iter(queues.take(QUEUES_SHOWN));
    let content = html! {
        .title #title { div {
            nav.crumbs aria-label="Breadcrumb" { a href="/" { "Queues" } }
            h1 { @if query.is_empty() { "All jobs" } @else { "Search for “" (query) "”" } }
        } }
        @if !queues.is_empty() {
            section.card #queues {
                header { h2 { "Queues" } }
                p.names { @for queue in queues { (queue_link(queue)) } }
            }
        }
        section.card #jobs {
            header { h2 { "Jobs, latest first" } }
            @if hits.is_empty() {
                p.empty { "No job has an id that starts with this, or a payload that contains it." }
            } @else {
                (table(&hits[paging.positions()], needle))
            }
            (paging.open_ended_links(&links::to("/search", &[("q", query)])))
        }
    };
    Page::new("Search", content)
}

fn table(hits: &[Hit], mut needle: Needle) -> Markup {
    html! {
        table.list {
            thead { tr { th.job { "Job" } th.kind { "Latest" } th.queue { "Queue" } th { "Payload" } } }
            tbody {
                @for Hit { envelope: job, news } in hits {
                    @let found_at = needle.position_in(&job.payload).unwrap_or(0);
                    @let from = if found_at > 2 * LEAD_BYTES { found_at - LEAD_BYTES } else { 0 };
                    tr data-key=(job.id) {
                        td.job { (job_link(job.id)) }
                        td.kind { @match news {
                            News::Event(kind) => (event_badge(*kind)),
                            News::Place(place) => (place_badge(place)),
                        } }
                        td.queue { (job.queue) }
                        td.wide { (payload::preview(&job.payload, from)) }
                    }
                }
            }
        }
    }
}
