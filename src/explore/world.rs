//! What the processes of one run share: the plan, and the record of what became of it.

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::{Arc, Mutex, MutexGuard};
use std::task::Waker;

use futures::channel::oneshot;

use super::mishap::{Action, Mishap};
use super::schedule::{Planned, Point, Sites};
use super::sentences;
use super::story::{Story, Weight};
use crate::locking::lock;
use crate::text::QueueName;
use crate::{MemoryBackend, Stuck};

/// Why a run failed.
pub(super) enum Failure {
    TestReturned(String),
    TestPanicked(String),
    ProcessReturned { name: Arc<str>, error: String },
    ProcessPanicked { name: Arc<str>, message: String },
    Stuck(Stuck),
}

/// A planned mishap whose point has been reached.
pub(super) struct Struck {
    pub mishap: Mishap,
    line: Option<String>,
}

/// What a run has shown.
#[derive(Default)]
pub(super) struct Findings {
    pub failure: Option<Failure>,
    /// The planned mishaps that have not happened.
    pub unreached: Vec<Planned>,
    /// The points since the last of them happened.
    pub later_points: Vec<Point>,
    pub story: Option<Story>,
}

#[derive(Default)]
struct Record {
    findings: Findings,
    sites: Sites,
    /// How often each site has been reached.
    counts: Vec<u32>,
    mishaps: usize,
    /// What crashed processes leave. Its destructors wait until the run is over.
    remains: Vec<Box<dyn Any + Send>>,
    /// The tasks that wait at a dead process's points.
    stranded: Vec<Waker>,
    /// The calls of `finish` in progress.
    finishing: Vec<oneshot::Sender<Stuck>>,
    is_over: bool,
}

pub(super) struct World {
    pub backend: MemoryBackend,
    /// Only a run that is to be reported pays for a story.
    is_told: bool,
    record: Mutex<Record>,
}

impl World {
    pub fn new(
        backend: MemoryBackend,
        sites: Sites,
        plan: &[Planned],
        story: Option<Story>,
    ) -> Self {
        Self {
            backend,
            is_told: story.is_some(),
            record: Mutex::new(Record {
                findings: Findings {
                    unreached: plan.to_vec(),
                    story,
                    ..Findings::default()
                },
                sites,
                ..Record::default()
            }),
        }
    }

    fn lock(&self) -> MutexGuard<'_, Record> {
        lock(&self.record)
    }

    /// Counts a point, and gives the mishap that is planned for it.
    pub fn reach(&self, process: &str, action: Action, subject: &str) -> Option<Struck> {
        let mut guard = self.lock();
        let Record {
            findings,
            sites,
            counts,
            mishaps,
            is_over: false,
            ..
        } = &mut *guard
        else {
            return None;
        };
        let site = sites.id(process, action, subject);
        counts.resize(counts.len().max(site.index() + 1), 0);
        counts[site.index()] += 1;
        let point = Point {
            site,
            count: counts[site.index()],
        };

        if findings.unreached.is_empty() {
            findings.later_points.push(point);
            if let Some(story) = &mut findings.story {
                story.count_entry(&self.backend);
            }
        }
        let index = findings
            .unreached
            .iter()
            .position(|planned| planned.point == point)?;
        let planned = findings.unreached.remove(index);
        *mishaps += 1;
        let fact = || sentences::fact(&planned, sites);
        Some(Struck {
            mishap: planned.mishap,
            line: self
                .is_told
                .then(|| format!("!! mishap {mishaps}: {}", fact())),
        })
    }

    /// Puts a mishap in the timeline, as it takes effect.
    pub fn announce(&self, struck: Struck) -> Mishap {
        if let (Some(story), Some(line)) = (&mut self.lock().findings.story, struck.line) {
            story.remark(&self.backend, line, Weight::Mishap);
        }
        struck.mishap
    }

    /// Adds a line about a process to the timeline.
    pub fn tell(&self, process: &str, what: impl FnOnce() -> String) {
        if self.is_told {
            let text = format!("-- {} {}", QueueName(process), what());
            if let Some(story) = &mut self.lock().findings.story {
                story.remark(&self.backend, text, Weight::Ordinary);
            }
        }
    }

    /// Puts the events that `act` causes down to the process.
    pub fn attribute<T>(&self, process: &Arc<str>, act: impl FnOnce() -> T) -> T {
        if !self.is_told {
            return act();
        }
        let before = self.backend.total_events();
        let outcome = act();
        if let Some(story) = &mut self.lock().findings.story {
            story.attribute(before..self.backend.total_events(), process);
        }
        outcome
    }

    /// The first failure stands.
    pub fn fail(&self, failure: Failure) {
        self.lock().findings.failure.get_or_insert(failure);
    }

    pub fn has_failed(&self) -> bool {
        self.lock().findings.failure.is_some()
    }

    pub fn bury(&self, remains: impl Any + Send) {
        self.lock().remains.push(Box::new(remains));
    }

    /// For a task at a dead process's point. Another executor's task cannot be dropped from here,
    /// so once the run is over it is unwound, which prints nothing.
    pub fn strand(&self, waker: &Waker) {
        let mut record = self.lock();
        if record.is_over {
            drop(record);
            resume_unwind(Box::new("a `Process` was used after its run had ended"));
        }
        if !record
            .stranded
            .last()
            .is_some_and(|last| last.will_wake(waker))
        {
            record.stranded.push(waker.clone());
        }
    }

    /// Gives the report if the run is found to be stuck while the receiver lives.
    pub fn on_stuck(&self) -> oneshot::Receiver<Stuck> {
        let (sender, receiver) = oneshot::channel();
        self.lock().finishing.push(sender);
        receiver
    }

    /// Says whether a call of `finish` took the report.
    pub fn offer_stuck(&self, stuck: &Stuck) -> bool {
        let finishing = std::mem::take(&mut self.lock().finishing);
        finishing
            .into_iter()
            .filter_map(|sender| sender.send(stuck.clone()).ok())
            .count()
            > 0
    }

    /// Ends the record, and gives the sites back.
    pub fn end(&self, sites: &mut Sites) -> Findings {
        let mut record = self.lock();
        record.is_over = true;
        *sites = std::mem::take(&mut record.sites);
        let mut findings = std::mem::take(&mut record.findings);
        if let Some(story) = &mut findings.story {
            story.end(&self.backend);
        }
        findings
    }

    /// Drops what dead processes left, which refers back to this.
    pub fn clear_away(&self) {
        let mut record = self.lock();
        record.is_over = true;
        let (remains, stranded) = (
            std::mem::take(&mut record.remains),
            std::mem::take(&mut record.stranded),
        );
        drop(record);
        for remains in remains {
            // These destructors would never have run, so a panic in one proves nothing.
            let _ = catch_unwind(AssertUnwindSafe(|| drop(remains)));
        }
        stranded.into_iter().for_each(Waker::wake);
    }
}
