//! The form for a new job, and the question before jobs are destroyed or a queue is made.

use maud::{Markup, html};

use super::scene::Scene;
use crate::dashboard::commands::ENQUEUE;
use crate::dashboard::draft::MAX_FIELD_BYTES;

/// Any other name can still be typed.
const QUEUES_SUGGESTED: usize = 200;

pub fn enqueue(scene: &Scene<'_>, queue: &str) -> Markup {
    html! {
        dialog #enqueue aria-labelledby="enqueue-title" {
            form action=(ENQUEUE) method="post" data-limit=(MAX_FIELD_BYTES)
                autocomplete="off" spellcheck="false" {
                #run data-live hidden { input type="hidden" name="run" value=(scene.run.name()); }
                h2 #enqueue-title { "Enqueue a job" }
                (field("queue", "Queue", html! {
                    input #queue name="queue" value=(queue) list="queue-names"
                        aria-describedby="queue-error" autofocus[queue.is_empty()];
                }))
                (field("payload", "Payload", html! {
                    .choice role="radiogroup" aria-label="Format" {
                        @for (value, label) in [("json", "JSON"), ("text", "Text"), ("hex", "Hex")] {
                            label {
                                input type="radio" name="format" value=(value) checked[value == "json"];
                                (label)
                            }
                        }
                    }
                    textarea #payload name="payload" rows="7" placeholder=r#"{"order": 42}"#
                        aria-describedby="payload-error" autofocus[!queue.is_empty()] {}
                }))
                .pair {
                    (field("priority", "Priority", html! {
                        input #priority name="priority" inputmode="numeric" placeholder="0"
                            aria-describedby="priority-error";
                    }))
                    (field("delay", "Delay", html! {
                        input #delay name="delay" placeholder="None, or 30s, 5m, 1h30m"
                            aria-describedby="delay-error";
                    }))
                }
                (field("headers", "Headers", html! {
                    textarea #headers name="headers" rows="2" placeholder="name: value"
                        aria-describedby="headers-error" {}
                }))
                p.error #form-error role="alert" {}
                footer {
                    p.waiting role="status" {}
                    button type="button" data-close { "Close" }
                    button #submit .primary title="Ctrl+Enter" { "Enqueue" }
                }
            }
            datalist #queue-names data-live {
                @for queue in scene.summary.queues.iter().take(QUEUES_SUGGESTED) {
                    option value=(queue.name) {}
                }
            }
        }
    }
}

fn field(name: &str, label: &str, control: Markup) -> Markup {
    html! {
        .field {
            label for=(name) { (label) }
            (control)
            p.error id={ (name) "-error" } role="alert" {}
        }
    }
}

pub fn confirm() -> Markup {
    html! {
        dialog #confirm role="alertdialog" aria-labelledby="question" {
            form method="dialog" {
                h2 #question {}
                p #consequence {}
                footer {
                    button autofocus { "Cancel" }
                    button #go-ahead .primary value="yes" {}
                }
            }
        }
    }
}
