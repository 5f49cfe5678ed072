//! The pages. `html!` escapes all that is put into it, and nothing here bypasses that.

mod dialogs;
mod frame;
mod job;
mod overview;
mod paging;
mod parts;
mod payload;
mod plot;
mod queue;
mod results;
mod timeline;
pub(super) mod words;

use std::time::Duration;

use hyper::StatusCode;
use maud::{Markup, html};

pub(super) use self::frame::frame;
pub(super) use self::job::job;
pub(super) use self::overview::overview;
pub(super) use self::queue::queue;
pub(super) use self::results::search;
use super::activity::Activity;
use super::links::Params;
use crate::memory::Window;
use crate::state::Summary;

/// All that a page is made from.
pub(super) struct Scene<'a> {
    pub window: Window<'a>,
    pub summary: Summary,
    /// On the backend's clock.
    pub now: Duration,
    pub activity: &'a Activity,
    /// Whether the page has started an outage, which it can then end.
    pub own_outage: bool,
    pub params: &'a Params,
}

pub(super) struct Page {
    pub status: StatusCode,
    title: String,
    content: Markup,
    /// The queue that a new job goes to by default.
    queue: String,
}

impl Page {
    fn new(title: impl Into<String>, content: Markup) -> Self {
        Self {
            status: StatusCode::OK,
            title: title.into(),
            content,
            queue: String::new(),
        }
    }

    fn about(self, queue: &str) -> Self {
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
