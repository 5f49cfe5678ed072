//! The jobs in a worker's hands, and how far each has got.

use std::collections::{BTreeMap, BTreeSet};
use std::mem::{replace, swap};
use std::time::{Duration, Instant};

use slotmap::SlotMap;

use super::pace::Started;
use super::terms::{Arrival, JobKey, Verdict};
use crate::Uuid;

/// A run of this length is not made again when its delivery is lost. A shorter one is, so that a
/// test with a lost ack still sees the duplicate.
const LONG_RUN: Duration = Duration::from_secs(10);

struct Job {
    arrival: Arrival,
    source: Source,
    stage: Stage,
    /// Counts up with each arrival.
    serial: u64,
    /// A run is the handler, the hook, or one after the other.
    run_began: Option<Instant>,
    ran_long: bool,
    /// The run whose old delivery this is.
    old_delivery_of: Option<JobKey>,
    /// Whether a delivery that the run took for its own has proved to be a duplicate.
    has_duplicate: bool,
}

impl Job {
    fn is_long_run(&self, now: Instant) -> bool {
        self.run_began.is_some_and(|began| began + LONG_RUN <= now)
    }
}

/// The subscription that delivered a job.
#[derive(Clone, Copy, PartialEq)]
enum Source {
    Current,
    /// The broker may have taken the job back since, and only a settle would show that.
    Closed,
    Lost,
}

enum Stage {
    Held,
    InHandler(Started),
    InHook,
    Settling(SettleKind),
}

impl Stage {
    fn is_running(&self) -> bool {
        matches!(self, Self::InHandler(_) | Self::InHook)
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum SettleKind {
    Ack,
    /// Or a deferral.
    Retry,
    DeadLetter,
    Count,
    GiveBack,
}

impl SettleKind {
    pub fn of(verdict: &Verdict) -> Self {
        match verdict {
            Verdict::Ack | Verdict::AckAgain => Self::Ack,
            Verdict::Retry { .. } | Verdict::Defer(_) | Verdict::Throttle(_) => Self::Retry,
            Verdict::DeadLetter(_) => Self::DeadLetter,
            Verdict::Count { .. } => Self::Count,
            Verdict::GiveBack | Verdict::Requeue => Self::GiveBack,
        }
    }

    /// If any other kind fails, no work is lost.
    pub fn records_an_outcome(self) -> bool {
        !matches!(self, Self::Count | Self::GiveBack)
    }
}

/// The settles that are on their way.
#[derive(Default)]
pub(super) struct Settles {
    pub all: usize,
    pub outcomes: usize,
    /// All but the acks. Such a job can arrive again before its settle has ended.
    ids: BTreeSet<Uuid>,
    pub last_change: Option<Instant>,
}

#[derive(Default)]
pub(super) struct Jobs {
    jobs: SlotMap<JobKey, Job>,
    arrivals: u64,
    /// How many take up the current subscription's prefetch.
    prefetched: usize,
    /// What it held when a subscription last ended. Some of these keys are stale.
    earlier: BTreeMap<Uuid, Vec<JobKey>>,
    settles: Settles,
}

impl Jobs {
    pub fn add(&mut self, arrival: Arrival) -> JobKey {
        self.arrivals += 1;
        self.prefetched += 1;
        self.jobs.insert(Job {
            arrival,
            source: Source::Current,
            stage: Stage::Held,
            serial: self.arrivals,
            run_began: None,
            ran_long: false,
            old_delivery_of: None,
            has_duplicate: false,
        })
    }

    /// Gives its id.
    pub fn remove(&mut self, key: JobKey) -> Uuid {
        let job = self.jobs.remove(key).expect("a job is removed once");
        job.arrival.id
    }

    pub fn arrival(&self, key: JobKey) -> &Arrival {
        &self.jobs[key].arrival
    }

    pub fn is_lost(&self, key: JobKey) -> bool {
        self.jobs[key].source == Source::Lost
    }

    pub fn ran_long(&self, key: JobKey) -> bool {
        self.jobs[key].ran_long
    }

    pub fn prefetched(&self) -> usize {
        self.prefetched
    }

    pub fn settles(&self) -> &Settles {
        &self.settles
    }

    pub fn note_closed_subscription(&mut self) {
        self.end_subscription(Source::Closed);
    }

    pub fn note_lost_connection(&mut self) {
        self.end_subscription(Source::Lost);
    }

    fn end_subscription(&mut self, how: Source) {
        self.prefetched = 0;
        self.earlier.clear();
        for (key, job) in &mut self.jobs {
            if job.source == Source::Current {
                job.source = how;
            }
            self.earlier.entry(job.arrival.id).or_default().push(key);
        }
    }

    fn earlier_deliveries(&self, id: Uuid) -> impl Iterator<Item = JobKey> {
        let keys = self.earlier.get(&id).into_iter().flatten().copied();
        keys.filter(|&key| (self.jobs.get(key)).is_some_and(|job| job.source != Source::Current))
    }

    /// Whether it holds another delivery of that job, which the broker may have taken back.
    pub fn has_earlier_delivery(&self, key: JobKey) -> bool {
        let id = self.jobs[key].arrival.id;
        self.settles.ids.contains(&id) || self.earlier_deliveries(id).any(|other| other != key)
    }

    /// The oldest long run of the same job, among those that may have lost their delivery.
    pub fn long_run_of(&self, arrival: &Arrival, now: Instant) -> Option<JobKey> {
        if !arrival.may_be_a_return() {
            return None;
        }
        let runs = self.earlier_deliveries(arrival.id).filter(|&key| {
            let job = &self.jobs[key];
            job.stage.is_running()
                && (job.source == Source::Lost || !job.has_duplicate)
                && job.is_long_run(now)
                && job.arrival.fingerprint() == arrival.fingerprint()
        });
        runs.min_by_key(|&key| self.jobs[key].run_began)
    }

    /// Gives the new job's delivery to the run, and leaves the run's old one in its place.
    pub fn swap_deliveries(&mut self, new: JobKey, run: JobKey) {
        self.jobs[new].old_delivery_of = Some(run);
        let [new, run] = (self.jobs.get_disjoint_mut([new, run])).expect("both are held");
        swap(&mut new.arrival, &mut run.arrival);
        swap(&mut new.source, &mut run.source);
    }

    /// A run's old delivery that can be put back was never lost. The run must not swap the two
    /// deliveries again and again.
    pub fn note_successful_settle(&mut self, key: JobKey) {
        if let Some(run) = (self.jobs[key].old_delivery_of).and_then(|run| self.jobs.get_mut(run)) {
            run.has_duplicate = true;
        }
    }

    /// Such a copy must not start. If it killed the process, its original would come back too.
    pub fn is_ahead_of_its_original(&self, key: JobKey) -> bool {
        self.settles.ids.contains(&self.jobs[key].arrival.id)
    }

    pub fn begin_handler(&mut self, key: JobKey, started: Started, now: Instant) {
        let job = &mut self.jobs[key];
        (job.stage, job.run_began) = (Stage::InHandler(started), Some(now));
    }

    pub fn end_handler(&mut self, key: JobKey, now: Instant) -> Started {
        let job = &mut self.jobs[key];
        job.ran_long = job.is_long_run(now);
        match replace(&mut job.stage, Stage::Held) {
            Stage::InHandler(started) => started,
            _ => unreachable!("only a handler that has started can end"),
        }
    }

    pub fn begin_hook(&mut self, key: JobKey, now: Instant) {
        let job = &mut self.jobs[key];
        job.stage = Stage::InHook;
        job.run_began.get_or_insert(now);
    }

    pub fn end_hook(&mut self, key: JobKey, now: Instant) {
        let job = &mut self.jobs[key];
        job.ran_long = job.is_long_run(now);
    }

    /// Ends every handler and hook, and gives their jobs in the order of arrival.
    pub fn end_all_work(&mut self) -> Vec<JobKey> {
        let mut keys = Vec::new();
        for (key, job) in &mut self.jobs {
            if job.stage.is_running() {
                job.stage = Stage::Held;
                keys.push(key);
            }
        }
        keys.sort_by_key(|&key| self.jobs[key].serial);
        keys
    }

    pub fn begin_settle(&mut self, key: JobKey, kind: SettleKind, now: Instant) {
        let (job, settles) = (&mut self.jobs[key], &mut self.settles);
        job.stage = Stage::Settling(kind);
        self.prefetched -= usize::from(job.source == Source::Current);
        settles.all += 1;
        settles.outcomes += usize::from(kind.records_an_outcome());
        settles.last_change = Some(now);
        if kind != SettleKind::Ack {
            settles.ids.insert(job.arrival.id);
        }
    }

    pub fn end_settle(&mut self, key: JobKey, now: Instant) -> SettleKind {
        let Stage::Settling(kind) = self.jobs[key].stage else {
            unreachable!("only a settle that has begun can end");
        };
        let (id, settles) = (self.remove(key), &mut self.settles);
        settles.all -= 1;
        settles.outcomes -= usize::from(kind.records_an_outcome());
        settles.last_change = Some(now);
        if kind != SettleKind::Ack {
            settles.ids.remove(&id);
        }
        kind
    }
}
