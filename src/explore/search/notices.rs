//! Lines that must be seen even when a test passes.

use std::fmt::Display;
use std::io::Write;
use std::time::{Duration, Instant};

use crate::explore::sim::Clues;
use crate::explore::site::Site;
use crate::queue::QueueName;
use crate::support::text::{Span, counted, excerpt};

const FIRST_PROGRESS: Duration = Duration::from_secs(10);
const LATER_PROGRESS: Duration = Duration::from_secs(30);
const MOST_SITES_NAMED: usize = 5;

/// A test runner captures `eprintln!`, and throws that away after a pass. It does not capture this.
pub(in crate::explore) fn notice(text: impl Display) {
    // The runner names each thread after its test.
    let test = excerpt(std::thread::current().name().unwrap_or("explorer"), 200);
    let line = format!("membroker ({test}): {text}\n");
    let _nobody_to_tell = std::io::stderr().write_all(line.as_bytes());
}

/// Names the sites of pollers, if there are any.
pub(super) fn notice_cut_off<'a>(sites: impl ExactSizeIterator<Item = &'a Site>) {
    let unnamed = sites.len().saturating_sub(MOST_SITES_NAMED);
    let name = |site: &Site| format!("the {} in {}", site.what(), QueueName(&site.process));
    let mut names = Vec::from_iter(sites.take(MOST_SITES_NAMED).map(name));
    names.extend((unnamed > 0).then(|| format!("{unnamed} more")));
    if !names.is_empty() {
        notice(format_args!(
            "Only the first three idle rounds were given mishaps at: {}.",
            names.join("; ")
        ));
    }
}

/// `clues` are those of the run with no mishap.
pub(super) fn notice_unexplored(clues: &Clues) {
    for proxy in clues
        .proxies_of_the_test
        .difference(&clues.explored_proxies)
    {
        notice(format_args!(
            "Every request to the proxy {} came through `url()`, so no mishap strikes there. If the \
             service uses it, give the service `url_for(&process)`.",
            QueueName(proxy)
        ));
    }
}

pub(super) fn notice_excused_panic(schedule: &str, message: &str) {
    notice(format_args!(
        "A `tokio::spawn` task panicked after a process had ended. It may be that process's, which a \
         real crash would have killed, so the run has not failed. To be sure, start it with \
         `runtime::spawn`. The schedule was {}, and the panic: {}",
        excerpt(schedule, 1_000),
        excerpt(message, 300)
    ));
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
