//! What is around every page. The script keeps each part that is marked `data-live` up to date.

use maud::{DOCTYPE, Markup, html};

use super::dialogs;
use super::page::Page;
use super::scene::Scene;
use crate::dashboard::commands::Command;
use crate::dashboard::words::{clock, roughly};

pub fn frame(scene: &Scene<'_>, page: &Page) -> Markup {
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (page.title) " · membroker" }
                link rel="icon" href="/icon.svg";
                link rel="stylesheet" href="/style.css";
                script type="module" src="/controls.js" {}
            }
            body data-run=(scene.run.name()) {
                a.skip.button href="#content" { "Go to the content" }
                .top {
                    (bar(scene))
                    #gone .banner.dead role="alert" hidden {
                        strong { "The program has gone." }
                        " This is the last that was seen of it. The page will go on when it is back."
                    }
                    #silent .banner.trouble role="alert" hidden {
                        strong { "The program is not answering." }
                        " It may be stopped in a debugger. The page will go on when it does."
                    }
                    #state data-live role="status" { (state(scene)) }
                }
                main #content data-live tabindex="-1" { (page.content) }
                (dialogs::enqueue(scene, &page.queue))
                (dialogs::confirm())
                #toast role="status" { p.waiting {} }
            }
        }
    }
}

fn bar(scene: &Scene<'_>) -> Markup {
    html! {
        header.bar {
            a.brand href="/" { img src="/icon.svg" alt="" width="22" height="22"; "membroker" }
            button #pulse .quiet title="Pause or resume the updates" { "Live" }
            form.search action="/search" role="search" {
                input #search type="search" name="q" value=(scene.params.get("q"))
                    placeholder="Search by id or text" aria-label="Search by id or text"
                    aria-keyshortcuts="/" autocomplete="off" spellcheck="false";
                kbd aria-hidden="true" { "/" }
            }
            #controls data-live { (controls(scene)) }
            button.primary data-open="enqueue" aria-keyshortcuts="n" title="Enqueue a job (N)" {
                "Enqueue"
            }
        }
    }
}

fn controls(scene: &Scene<'_>) -> Markup {
    let next_due = scene
        .summary
        .queues
        .iter()
        .filter_map(|queue| queue.next_due)
        .min();
    let skip = next_due.map(|due| scene.run.address(Command::Skip(due)));
    html! {
        span title="The time since the backend's first call, with what has been skipped" {
            span.hint { "Clock" } span.clock { (clock(scene.now)) }
        }
        button #skip data-post=[skip.as_ref()] aria-disabled=[skip.is_none().then_some("true")]
            title="Move the clock to the end of the next delay" {
            "Skip ahead"
            span.hint { @match next_due {
                Some(due) => (roughly(due.saturating_sub(scene.now))),
                None => "–",
            } }
        }
        @if let Some(number) = scene.own_outage {
            button #outage .danger data-post=(scene.run.address(Command::EndOutage(number))) {
                "End outage"
            }
        } @else {
            button #outage data-post=(scene.run.address(Command::StartOutage))
                title="Cut every connection to the broker" { "Start outage" }
        }
    }
}

fn state(scene: &Scene<'_>) -> Markup {
    html! {
        @if scene.summary.closed {
            .banner.gone { strong { "The backend is closed." } " It accepts no more jobs." }
        } @else if scene.summary.in_outage {
            .banner.trouble {
                strong { "The broker is in an outage." }
                " Its clients are cut off, and delays keep running."
                @if scene.own_outage.is_none() { " The program started it, so only the program can end it." }
            }
        }
    }
}
