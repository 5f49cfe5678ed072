//! The record of a run that is to be reported: the backend's events, with who caused each, and
//! remarks on what the backend cannot see.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use crate::queue::QueueName;
use crate::runtime::job::JobMark;
use crate::{Event, EventKind, MemoryBackend, Uuid};

/// A run that loops until it is given up on has millions of points, and its start explains it. A
/// poller makes some tens of thousands while it waits out a lasting mishap.
const POINTS_AFTER_LAST_MISHAP: usize = 60_000;
const POINTS_AT_ONE_INSTANT: usize = 2_000;

/// Something that the backend cannot see.
#[derive(Clone)]
pub(super) struct Remark {
    pub process: Option<Arc<str>>,
    /// A whole sentence for a mishap. Otherwise it follows the process's name.
    pub text: String,
    pub job: Option<JobMark>,
    /// Its number, if it is a mishap.
    pub mishap: Option<usize>,
    /// The name of the step, if it tells of one.
    step: Option<String>,
}

impl Remark {
    pub fn general(text: String) -> Self {
        Self {
            process: None,
            text,
            job: None,
            mishap: None,
            step: None,
        }
    }

    pub fn about(process: &Arc<str>, text: String, job: Option<JobMark>) -> Self {
        Self {
            process: Some(Arc::clone(process)),
            job,
            ..Self::general(text)
        }
    }

    pub fn step(process: &Arc<str>, name: &str, job: Option<JobMark>) -> Self {
        Self {
            step: Some(name.to_owned()),
            ..Self::about(process, format!("does step {}", QueueName(name)), job)
        }
    }

    pub fn mishap(number: usize, process: &Arc<str>, fact: String, job: Option<JobMark>) -> Self {
        Self {
            mishap: Some(number),
            ..Self::about(process, fact, job)
        }
    }
}

/// Who brought an event about.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Actor<'a> {
    Test,
    Broker,
    Process(&'a str),
}

impl<'a> Actor<'a> {
    pub fn name(self) -> &'a str {
        match self {
            Self::Test => "test",
            Self::Broker => "broker",
            Self::Process(name) => name,
        }
    }
}

/// One thing that happened.
#[derive(Clone, Copy)]
pub(super) enum Entry<'a> {
    Event(&'a Event, Actor<'a>),
    Remark(Duration, &'a Remark),
}

impl Entry<'_> {
    pub fn at(self) -> Duration {
        match self {
            Self::Event(event, _) => event.at,
            Self::Remark(at, _) => at,
        }
    }

    pub fn is_mishap(self) -> bool {
        matches!(self, Self::Remark(_, remark) if remark.mishap.is_some())
    }
}

/// Worded from the process's side. An ack does not show that the work succeeded.
pub(super) fn verb(event: &Event) -> &'static str {
    match event.kind {
        EventKind::Delivered => "received",
        EventKind::Succeeded => "acked",
        EventKind::Released => "came due",
        EventKind::Faulted => "got an error",
        EventKind::Requeued => "put back",
        kind => kind.label(),
    }
}

struct Placed {
    after_events: usize,
    at: Duration,
    remark: Remark,
}

struct Events {
    /// The number of the first, which is 0 unless the history is limited.
    first: usize,
    list: Vec<Event>,
}

#[derive(Default)]
pub(super) struct Trace {
    remarks: Vec<Placed>,
    /// By the event's number.
    causes: BTreeMap<usize, Arc<str>>,
    /// The numbers of the retries that stand for an ack which the broker has lost.
    lost_acks: BTreeSet<usize>,
    /// The queues that `finish_on` has waited for.
    pub awaited: Option<Vec<String>>,
    points_after_last_mishap: usize,
    now: Duration,
    points_now: usize,
    /// `Some` once the trace has ended.
    events: Option<Events>,
}

impl Trace {
    pub fn add(&mut self, backend: &MemoryBackend, remark: Remark) {
        if self.events.is_none() {
            self.remarks.push(Placed {
                after_events: backend.total_events(),
                at: backend.elapsed_so_far(),
                remark,
            });
        }
    }

    /// Takes back the line for the step that the process has just made, since its call did not run.
    pub fn retract_step(&mut self, process: &Arc<str>, name: &str) {
        let is_that_step = |Placed { remark, .. }: &Placed| {
            remark.process.as_ref() == Some(process) && remark.step.as_deref() == Some(name)
        };
        if self.events.is_none() && self.remarks.last().is_some_and(is_that_step) {
            self.remarks.pop();
        }
    }

    pub fn attribute(&mut self, events: Range<usize>, process: &Arc<str>) {
        if self.events.is_none() {
            (self.causes).extend(events.map(|event| (event, Arc::clone(process))));
        }
    }

    /// The retry among these events stands for an ack which the broker has lost.
    pub fn note_lost_ack(&mut self, events: Range<usize>) {
        self.lost_acks.extend(events);
    }

    /// Counts a point that comes after the last mishap.
    pub fn count_point(&mut self, backend: &MemoryBackend) {
        self.points_after_last_mishap += 1;
        let now = backend.elapsed_so_far();
        let earlier = if now == self.now { self.points_now } else { 0 };
        (self.now, self.points_now) = (now, earlier + 1);
        if self.points_after_last_mishap == POINTS_AFTER_LAST_MISHAP
            || self.points_now == POINTS_AT_ONE_INSTANT
        {
            let text = "and so on, for many more lines".to_owned();
            self.add(backend, Remark::general(text));
            self.end(backend);
        }
    }

    /// Takes back the lines of the last stretch, in which nothing was new.
    pub fn forget_polls(&mut self, backend: &MemoryBackend, stretch: Duration) {
        let at = backend.elapsed_so_far().saturating_sub(stretch);
        self.remarks.retain(|placed| placed.at <= at);
        self.add(
            backend,
            Remark::general("nothing new has happened since then".to_owned()),
        );
    }

    pub fn end(&mut self, backend: &MemoryBackend) {
        self.events.get_or_insert_with(|| {
            let mut list = backend.history_so_far();
            let first = backend.total_events() - list.len();
            for (number, event) in (first..).zip(&mut list) {
                // The mishap's own line says this more plainly.
                event.reason.take_if(|_| event.kind == EventKind::Faulted);
                if event.kind == EventKind::Retried && self.lost_acks.contains(&number) {
                    (event.kind, event.delay) = (EventKind::Succeeded, None);
                }
            }
            Events { first, list }
        });
    }

    pub fn events(&self) -> &[Event] {
        self.events.as_ref().map_or(&[], |events| &events.list)
    }

    /// The jobs that no mishap struck, on the queues that `finish_on` did not wait for. They are
    /// those of a recurring job, and one is like the next.
    pub fn background_jobs(&self) -> BTreeSet<Uuid> {
        let Some(awaited) = &self.awaited else {
            return BTreeSet::new();
        };
        let jobs = self.events().iter().map(|event| &event.envelope);
        let mut background = BTreeSet::from_iter(
            jobs.filter(|job| !awaited.contains(&job.queue))
                .map(|job| job.id),
        );
        for Placed { remark, .. } in &self.remarks {
            if let Some(job) = remark.job.filter(|_| remark.mishap.is_some()) {
                background.remove(&job.id);
            }
        }
        background
    }

    /// In the order in which they happened.
    pub fn entries(&self) -> Vec<Entry<'_>> {
        let first = self.events.as_ref().map_or(0, |events| events.first);
        let (mut entries, mut remarks) = (Vec::new(), self.remarks.iter().peekable());
        for (number, event) in (first..).zip(self.events().iter().map(Some).chain([None])) {
            while let Some(placed) = remarks.next_if(|placed| placed.after_events <= number) {
                entries.push(Entry::Remark(placed.at, &placed.remark));
            }
            entries.extend(event.map(|event| Entry::Event(event, self.actor(number, event))));
        }
        entries
    }

    fn actor(&self, number: usize, event: &Event) -> Actor<'_> {
        match (event.kind, self.causes.get(&number)) {
            (EventKind::Released | EventKind::Dropped | EventKind::Abandoned, _) => Actor::Broker,
            (EventKind::Requeued, _) if event.reason.is_some() => Actor::Broker,
            (_, Some(process)) => Actor::Process(process),
            (_, None) => Actor::Test,
        }
    }
}
