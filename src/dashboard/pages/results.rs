//! What a search has found.

use maud::{Markup, html};

use super::page::Page;
use super::paging::Paging;
use super::parts::{event_badge, job_link, place_badge, queue_link};
use super::payload::{around_match, preview};
use super::scene::Scene;
use crate::dashboard::links;
use crate::dashboard::search::{Field, Hit, Match, Needle, Standing, hits};
use crate::dashboard::words::{counted, number};

/// Each page has to find them all again. Past this, a narrower search serves better.
const JOBS_LISTED: usize = 5_000;
const QUEUES_SHOWN: usize = 20;

pub fn search(scene: &Scene<'_>) -> Page {
    let query = scene.params.get("q").trim();
    let needle = Needle::new(query);
    let hits = hits(&needle, scene.window, JOBS_LISTED + 1);
    let paging = Paging::new(scene.params.page(), hits.len().min(JOBS_LISTED));
    let queues = (scene.summary.queues.iter())
        .filter(|queue| !query.is_empty() && needle.in_text(queue.name.as_bytes()).is_some());
    let queues = Vec::from_iter(queues);
    let (named, others) = queues.split_at(queues.len().min(QUEUES_SHOWN));
    let forgotten = scene.summary.kept_events.start;
    let content = html! {
        .title #title { div {
            nav.crumbs aria-label="Breadcrumb" { a href="/" { "Queues" } }
            h1 { @if query.is_empty() { "All jobs" } @else { "Search for “" (query) "”" } }
        } }
        @if !queues.is_empty() {
            section.card #queues {
                header { h2 { "Queues" } }
                p.names {
                    @for queue in named { (queue_link(queue)) }
                    @if !others.is_empty() { span.hint { "and " (number(others.len())) " more" } }
                }
            }
        }
        section.card #jobs {
            header {
                h2 { "Jobs, latest first" }
                @if hits.len() > JOBS_LISTED {
                    p.hint { "More than " (number(JOBS_LISTED)) " jobs match. Only the latest are listed." }
                }
                @if forgotten > 0 {
                    p.hint {
                        "The history has forgotten " (counted(forgotten, "event"))
                        ", so jobs that have ended may be missing."
                    }
                }
            }
            @if hits.is_empty() {
                p.empty { "No job has this in its payload, headers or reasons, or at the start of its id." }
            } @else {
                (table(&hits[paging.positions()]))
            }
            (paging.links(&links::to("/search", &[("q", query)])))
        }
    };
    Page::new("Search", content)
}

fn table(hits: &[Hit]) -> Markup {
    html! {
        table.list.results {
            thead { tr { th.job { "Job" } th.kind { "State" } th.queue { "Queue" } th { "Payload" } } }
            tbody data-rows {
                @for hit in hits {
                    @let job = &hit.envelope;
                    tr data-key=(job.id) {
                        td.job { (job_link(job.id)) }
                        td.kind { @match &hit.standing {
                            Standing::Gone(kind) => (event_badge(*kind)),
                            Standing::Listed(place) => (place_badge(place)),
                        } }
                        td.queue { (job.queue) }
                        td.wide { (evidence(hit)) }
                    }
                }
            }
        }
    }
}

/// The payload, and the match if that is elsewhere.
fn evidence(hit: &Hit) -> Markup {
    let (payload, Match { field, span }) = (&hit.envelope.payload, &hit.found);
    let (label, text) = match field {
        Field::Payload => return around_match(payload, span.clone()),
        Field::Header(text) => ("Header", text),
        Field::Reason(text) => ("Reason", text),
        Field::Id(text) => ("Id", text),
    };
    html! {
        p.clipped { (preview(payload)) }
        p { span.hint { (label) " " } (around_match(text.as_bytes(), span.clone())) }
    }
}
