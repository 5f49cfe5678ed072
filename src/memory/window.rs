//! Looking at a backend from outside its program's work.
//!
//! Unlike inspection, this releases nothing, does not start the clock, and adopts no runtime.

use std::cmp::Reverse;
use std::ops::Range;
use std::thread;
use std::time::{Duration, Instant};

use super::MemoryBackend;
pub(crate) use super::report::Symptom;
use super::report::{Trouble, troubles};
use super::shared::Shared;
use crate::runtime::ambient::Reading;
use crate::state::{
    Bookmark, Glance, Mark, Placed, QueueSnapshot, QueueSummary, Recorded, Section, Summary,
};

/// A scan looks at this many messages each time it has the lock.
const STRETCH: usize = 512;

/// The lock is not fair, so a scan that always took it again at once would keep the workers out.
/// It pauses after each turn.
const TURN: Duration = Duration::from_micros(700);
const PAUSE: Duration = Duration::from_micros(20);

/// A worker that is being polled keeps no job waiting for more than about half of this.
const LONGEST_HEALTHY_WAIT: Duration = Duration::from_secs(120);

pub(crate) struct TroubledQueue {
    pub name: String,
    pub trouble: Trouble,
    severity: Severity,
    jobs_left: usize,
}

/// Worst first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Severity {
    /// A consumer is at fault.
    Broken,
    /// Jobs are due, and nobody is there for them.
    Unserved,
    /// Jobs are put off on purpose.
    Delayed,
    /// No job is due yet.
    Foreseen,
}

impl Severity {
    /// `None` for what only a test minds, since it is waiting.
    fn of(symptom: Symptom, queue: &QueueSnapshot) -> Option<Self> {
        use Symptom::*;
        let waited = (queue.waiting.oldest.as_ref()).map(|oldest| oldest.duration);
        match symptom {
            Unsubscribed => None,
            NotStarted if waited < Some(LONGEST_HEALTHY_WAIT) => None,
            NotPolled | SlotsTaken | NotSettled | NotStarted | Failing | Dropping => {
                Some(Self::Broken)
            }
            NoConsumer if queue.stats.pending > 0 => Some(Self::Unserved),
            Throttled | Deferring => Some(Self::Delayed),
            NoConsumer => Some(Self::Foreseen),
        }
    }
}

/// Its scans block the thread.
#[derive(Clone, Copy)]
pub(crate) struct Window<'a> {
    shared: &'a Shared,
}

impl MemoryBackend {
    pub(crate) fn window(&self) -> Window<'_> {
        let shared = &self.shared;
        Window { shared }
    }
}

impl Window<'_> {
    /// The time on the backend's clock.
    pub fn now(self) -> Duration {
        let followed = self.shared.lock().clock.followed().cloned();
        let reading = followed.map(|followed| Reading {
            runtime: followed.id,
            now: followed.runtime.now(),
        });
        let core = self.shared.lock();
        (reading.and_then(|reading| core.clock.time_at(reading))).unwrap_or(core.clock.now())
    }

    pub fn summary(self) -> Summary {
        self.shared.lock().state.summary()
    }

    /// For how long work must stand still before a wait gives up on it.
    pub fn patience(self) -> Duration {
        self.shared.wait_timeout
    }

    /// All that has happened so far is older than this.
    pub fn mark(self) -> Mark {
        self.shared.lock().state.next_mark()
    }

    /// What `Stuck` would say of each queue, worst first. `age` tells how long ago a time on the
    /// backend's clock was.
    pub fn troubles(
        self,
        stalled_before: Mark,
        age: impl Fn(Duration) -> Duration,
    ) -> Vec<TroubledQueue> {
        let pauses = self.shared.pauses();
        let queues = self.shared.lock().state.queue_snapshots(stalled_before);
        let mut found = Vec::new();
        for mut queue in queues {
            let stalled = [&mut queue.running, &mut queue.waiting, &mut queue.unsettled];
            for oldest in stalled.into_iter().flat_map(|jobs| &mut jobs.oldest) {
                oldest.duration = age(oldest.since);
            }
            found.extend(troubles(&queue, &pauses).into_iter().filter_map(|trouble| {
                Some(TroubledQueue {
                    name: queue.name.clone(),
                    severity: Severity::of(trouble.symptom, &queue)?,
                    jobs_left: queue.jobs_left(),
                    trouble,
                })
            }));
        }
        found.sort_by_key(|each| (each.severity, Reverse(each.jobs_left)));
        found
    }

    pub fn page(self, queue: &str, section: Section, positions: Range<usize>) -> Vec<Placed> {
        self.shared.lock().state.page(queue, section, positions)
    }

    /// The wanted events among those with these numbers, newest first. `wanted` runs under the lock.
    pub fn events(
        self,
        numbers: Range<usize>,
        mut wanted: impl FnMut(Glance<'_>) -> bool,
    ) -> impl Iterator<Item = Recorded> {
        stretches(numbers)
            .flat_map(move |numbers| self.shared.lock().state.sift_events(numbers, &mut wanted))
    }

    /// The wanted messages in the sections of these queues. One that moves meanwhile may be missed,
    /// or be given twice. `wanted` runs under the lock.
    pub fn messages(
        self,
        queues: &[QueueSummary],
        wanted: impl FnMut(Glance<'_>) -> bool + Clone,
    ) -> impl Iterator<Item = Placed> {
        let lists = (queues.iter()).flat_map(|queue| Section::ALL.map(|section| (queue, section)));
        lists.flat_map(move |(queue, section)| {
            let (mut wanted, mut bookmark) = (wanted.clone(), Bookmark::default());
            stretches(0..queue.len(section)).flat_map(move |stretch| {
                let state = &self.shared.lock().state;
                state.sift(&queue.name, section, stretch, &mut bookmark, &mut wanted)
            })
        })
    }
}

/// Cuts `all` up, and pauses between turns. The last comes first: messages move towards the
/// front of a queue, so none can slip past a scan that goes the same way.
fn stretches(all: Range<usize>) -> impl Iterator<Item = Range<usize>> {
    let mut turn_began = Instant::now();
    all.clone().rev().step_by(STRETCH).map(move |last| {
        if turn_began.elapsed() > TURN {
            thread::sleep(PAUSE);
            turn_began = Instant::now();
        }
        (last + 1).saturating_sub(STRETCH).max(all.start)..last + 1
    })
}
