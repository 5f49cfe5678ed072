//! What goes into the frame.

use hyper::StatusCode;
use maud::{Markup, html};

pub struct Page {
    pub status: StatusCode,
    pub(super) title: String,
    pub(super) content: Markup,
    /// The queue that a new job goes to by default.
    pub(super) queue: String,
}

impl Page {
    pub(super) fn new(title: impl Into<String>, content: Markup) -> Self {
        Self {
            status: StatusCode::OK,
            title: title.into(),
            content,
            queue: String::new(),
        }
    }

    pub(super) fn about(self, queue: &str) -> Self {
        let queue = queue.to_owned();
        Self { queue, ..self }
    }

    pub fn missing(title: &str, advice: &str) -> Self {
        let content = html! {
            .card.empty { h1 { (title) } p { (advice) } a.button href="/" { "See all queues" } }
        };
        Self {
            status: StatusCode::NOT_FOUND,
            ..Self::new(title, content)
        }
    }

    pub fn no_such_job() -> Self {
        let advice = "It is from an earlier run, or it has ended and the history has forgotten it.";
        Self::missing("There is no such job", advice)
    }
}
