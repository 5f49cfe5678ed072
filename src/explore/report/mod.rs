//! Tells what a search came to.

mod case;
mod diagram;
mod hints;
mod outline;
mod summary;
mod threshold;
mod timeline;

use std::fmt;

pub(super) use self::case::Case;
pub use self::summary::Summary;
pub(super) use self::threshold::Threshold;
use super::mishap::Mishap;

pub(super) const REPLAY_VARIABLE: &str = "MEMBROKER_REPLAY";

/// Why a search failed: the mishaps, what went wrong, the timeline, and how to replay it.
///
/// `Debug` gives the same text as `Display`, so `unwrap` and `?` in a test both show it.
#[derive(Clone)]
pub struct Counterexample {
    mishaps: Vec<Mishap>,
    schedule: String,
    text: String,
    diagram: String,
}

impl Counterexample {
    /// The mishaps of the run that failed, in order.
    pub fn mishaps(&self) -> Vec<Mishap> {
        self.mishaps.clone()
    }

    /// The text for [`Explorer::replay`](super::Explorer::replay).
    pub fn schedule(&self) -> String {
        self.schedule.clone()
    }

    /// The same story as a [Mermaid](https://mermaid.js.org) sequence diagram, with a lane for each
    /// process. GitHub draws it from a `mermaid` code block.
    pub fn diagram(&self) -> String {
        self.diagram.clone()
    }

    /// One with no run to show.
    fn plain(text: String) -> Self {
        Self {
            mishaps: Vec::new(),
            schedule: String::new(),
            diagram: diagram::diagram(&[], text.lines().next().unwrap_or_default()),
            text,
        }
    }

    pub(super) fn malformed(schedule: &str, problem: &str) -> Self {
        Self {
            schedule: schedule.to_owned(),
            ..Self::plain(format!("The schedule to replay is malformed: {problem}."))
        }
    }

    pub(super) fn real_io_on_paused_tokio() -> Self {
        Self::plain(
            "`real_io()` cannot run on paused tokio, whose clock would jump past every query.\n\
             Remove `start_paused = true`. Each run has a paused clock of its own, which \
             `runtime::sleep` follows."
                .to_owned(),
        )
    }
}

impl fmt::Display for Counterexample {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

impl fmt::Debug for Counterexample {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

impl std::error::Error for Counterexample {}
