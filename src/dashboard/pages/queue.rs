//! One queue, and one of its lists.

use maud::{Markup, html};

use super::page::Page;
use super::paging::Paging;
use super::parts::{count, job_link, place_buttons, place_note, tile};
use super::scene::Scene;
use super::{payload, plot, troubles};
use crate::dashboard::commands::{Command, Removal, Target};
use crate::dashboard::links::{self, slug};
use crate::dashboard::words::{counted, number};
use crate::state::{Placed, QueueSummary, Section, Seen};

pub fn queue(scene: &Scene<'_>) -> Page {
    let name = scene.params.get("name");
    let Some(queue) = scene.summary.queues.iter().find(|queue| queue.name == name) else {
        let advice = "It has been deleted, or the program has not used it yet.";
        return Page::missing("There is no such queue", advice);
    };
    let shown = scene.params.section();
    let paging = Paging::new(scene.params.page(), queue.len(shown));
    let jobs = scene.window.page(name, shown, paging.positions());
    let mut troubles = troubles::find(scene);
    troubles.retain(|each| each.name == name);
    let content = html! {
        .title #title {
            div {
                nav.crumbs aria-label="Breadcrumb" { a href="/" { "Queues" } }
                h1 { (name) }
                (facts(queue))
            }
            figure { (plot::plot(scene.activity, name)) figcaption { "Last minute" (plot::legend()) } }
        }
        nav.tiles #lists aria-label="Lists" {
            @for section in Section::ALL {
                a.tile href=(links::queue(name, section))
                    aria-current=[(section == shown).then_some("page")] {
                    (tile(section, count(queue, section)))
                }
            }
        }
        (troubles::list(scene, &troubles))
        section.card #jobs {
            header {
                h2 { (caption(shown)) }
                @if !jobs.is_empty() { .buttons { (buttons(scene, queue, shown)) } }
            }
            @if jobs.is_empty() { p.empty { (nothing(shown)) } } @else { (table(scene, shown, &jobs)) }
            (paging.links(&links::queue(name, shown)))
        }
    };
    Page::new(name, content).about(name)
}

fn facts(queue: &QueueSummary) -> Markup {
    let stats = queue.stats;
    let lost = [
        (stats.abandoned, "abandoned"),
        (stats.dropped, "dropped"),
        (stats.purged, "purged"),
    ];
    html! {
        ul.facts {
            li { (counted(stats.consumers, "consumer")) }
            @match &queue.config {
                Some(config) => {
                    li { @match config.prefetch { 0 => "unlimited prefetch", limit => { "prefetch " (limit) } } }
                    li { "max priority " (config.max_priority) }
                }
                None => li { "not declared" },
            }
            @for (count, how) in lost { @if count > 0 { li { (number(count)) " " (how) } } }
        }
    }
}

fn caption(section: Section) -> &'static str {
    match section {
        Section::Pending => "Pending, in order of delivery",
        Section::InFlight => "In flight, longest first",
        Section::Scheduled => "Scheduled, soonest first",
        Section::Dead => "Dead letters, oldest first",
        Section::Succeeded => "Succeeded, latest first",
    }
}

fn nothing(section: Section) -> &'static str {
    match section {
        Section::Pending => "No job is waiting for a consumer.",
        Section::InFlight => "No consumer has a job.",
        Section::Scheduled => "No job is delayed, deferred or waiting for a retry.",
        Section::Dead => "There are no dead letters.",
        Section::Succeeded => "The history has no job that succeeded.",
    }
}

fn buttons(scene: &Scene<'_>, queue: &QueueSummary, section: Section) -> Markup {
    let (name, count) = (queue.name.as_str(), queue.len(section));
    let events = scene.summary.kept_events.end;
    let target = Target {
        queue: name,
        seen: Seen::All { events },
        count,
    };
    let remove = |removal| scene.run.address(Command::Remove(removal, target));
    html! {
        @match section {
            Section::Pending => {
                button.small.danger data-post=(remove(Removal::Purge))
                    data-confirm={ "Purge " (counted(count, "pending job")) " from " (name) "?" } {
                    "Purge"
                }
            }
            Section::Dead => {
                button.small data-post=(remove(Removal::Redrive)) { "Redrive all" }
                button.small.danger data-post=(remove(Removal::Discard))
                    data-confirm={ "Discard " (counted(count, "dead letter")) " of " (name) "?" } {
                    "Discard all"
                }
            }
            _ => {}
        }
    }
}

fn table(scene: &Scene<'_>, section: Section, jobs: &[Placed]) -> Markup {
    let note = match section {
        Section::Pending => Some("Place"),
        Section::InFlight => Some("For how long"),
        Section::Scheduled => Some("When, and why"),
        Section::Dead => Some("Reason"),
        Section::Succeeded => None,
    };
    let has_buttons = matches!(section, Section::Scheduled | Section::Dead);
    html! {
        table class={ "list of-" (slug(section)) } {
            thead { tr {
                th.job { "Job" }
                th { "Payload" }
                @if let Some(note) = note { th.note { (note) } }
                th.number { "Attempt" }
                th.number { "Priority" }
                @if has_buttons { th.row-buttons aria-label="Actions" {} }
            } }
            tbody data-rows {
                @for placed in jobs {
                    @let job = &placed.envelope;
                    tr data-key={ (job.id) "/" (placed.serial.0) } {
                        td.job { (job_link(job.id)) }
                        td.wide { (payload::preview(&job.payload)) }
                        @if note.is_some() { td.note { (place_note(scene, &placed.place)) } }
                        td.number data-label="Attempt" { (job.attempt) }
                        td.number.zero[job.priority == 0] data-label="Priority" { (job.priority) }
                        @if has_buttons { td.row-buttons { (place_buttons(scene, placed)) } }
                    }
                }
            }
        }
    }
}
