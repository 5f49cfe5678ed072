//! Lines that must be seen even when a test passes.

use std::fmt::Display;
use std::io::Write;
use std::time::{Duration, Instant};

use crate::text::{Span, counted, excerpt};

const FIRST_PROGRESS: Duration = Duration::from_secs(10);
const LATER_PROGRESS: Duration = Duration::from_secs(30);

/// A test runner captures `eprintln!`, and throws that away after a pass. It does not capture this.
pub(super) fn notice(text: impl Display) {
    // The runner names each thread after its test.
    let test = excerpt(std::thread::current().name().unwrap_or("explorer"), 200);
    let line = format!("membroker ({test}): {text}\n");
    let _nobody_to_tell = std::io::stderr().write_all(line.as_bytes());
}

/// Says now and then that a long search is still going.
pub(super) struct ProgressLines {
    began: Instant,
    next: Instant,
}

impl ProgressLines {
    pub fn new() -> Self {
        let began = Instant::now();
        let next = began + FIRST_PROGRESS;
        Self { began, next }
    }

    pub fn update(&mut self, runs: usize, max_runs: usize, mishaps: usize) {
        let now = Instant::now();
        if now >= self.next {
            self.next = now + LATER_PROGRESS;
            notice(format_args!(
                "{} passed in {}, and `max_runs` is {max_runs}. Now trying {} at a time.",
                counted(runs, "schedule"),
                Span(Duration::from_secs((now - self.began).as_secs())),
                counted(mishaps, "mishap")
            ));
        }
    }
}
