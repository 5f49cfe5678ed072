//! All that a page is made from.

use std::time::Duration;

use crate::dashboard::activity::Activity;
use crate::dashboard::commands::Run;
use crate::dashboard::links::Params;
use crate::dashboard::skips::Skips;
use crate::memory::Window;
use crate::state::{Mark, Summary};

pub(in crate::dashboard) struct Scene<'a> {
    pub run: &'a Run,
    pub window: Window<'a>,
    pub summary: Summary,
    /// On the backend's clock.
    pub now: Duration,
    pub skips: &'a Skips,
    pub stalled_before: Mark,
    pub activity: &'a Activity,
    /// The number of an outage that the page has started, and so can end.
    pub own_outage: Option<usize>,
    pub params: &'a Params,
}

impl Scene<'_> {
    /// How long something that began then has been going on.
    pub fn age(&self, since: Duration) -> Duration {
        self.skips.lived(since..self.now)
    }
}
