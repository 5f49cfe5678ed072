//! The stretches of the backend's clock that the page has skipped. No job worked through them.

use std::ops::Range;
use std::time::Duration;

#[derive(Default)]
pub(super) struct Skips(Vec<Range<Duration>>);

impl Skips {
    pub fn add(&mut self, skipped: Range<Duration>) {
        self.0.push(skipped);
    }

    /// How much of `span` has really passed.
    pub fn lived(&self, span: Range<Duration>) -> Duration {
        let overlap = |skip: &Range<Duration>| {
            (skip.end.min(span.end)).saturating_sub(skip.start.max(span.start))
        };
        span.end.saturating_sub(span.start) - self.0.iter().map(overlap).sum::<Duration>()
    }
}
