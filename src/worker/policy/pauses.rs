//! How long a worker waits after a call to the broker has failed.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use super::jitter::Jitter;
use super::jobs::Job;
use super::terms::JobKey;
use super::terms::MOST_IDS_REMEMBERED;
use crate::Uuid;

const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);
/// A failure this long after the last is a new spell of trouble, and gets the first pause again.
const CALM: Duration = Duration::from_secs(60);

#[derive(Clone, Copy)]
struct Pause {
    until: Instant,
    /// Without its jitter.
    length: Duration,
}

impl Pause {
    /// Failures during a pause are of one event, and do not add to it.
    fn after(latest: Option<Self>, jitter: &mut Jitter, now: Instant) -> Self {
        let length = match latest {
            Some(latest) if now < latest.until => return latest,
            Some(latest) if now < latest.until + CALM => (2 * latest.length).min(LONGEST_PAUSE),
            _ => FIRST_PAUSE,
        };
        let until = now + jitter.shorten(length);
        Self { until, length }
    }
}

/// The pause before subscribing again.
pub(super) struct SubscriptionPause {
    jitter: Jitter,
    latest: Option<Pause>,
}

impl SubscriptionPause {
    pub fn new(seed: u64) -> Self {
        let (jitter, latest) = (Jitter::new(seed), None);
        Self { jitter, latest }
    }

    /// The end of the pause that is in force.
    pub fn until(&self, now: Instant) -> Option<Instant> {
        (self.latest.map(|pause| pause.until)).filter(|&until| now < until)
    }

    pub fn note_failure(&mut self, now: Instant) -> Duration {
        let pause = Pause::after(self.latest, &mut self.jitter, now);
        self.latest.insert(pause).until - now
    }

    pub fn note_success(&mut self, now: Instant) {
        self.latest.take_if(|pause| pause.until <= now);
    }
}

/// Sorts by the end of the pause, and then by arrival.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Due {
    at: Instant,
    serial: u64,
}

/// A job whose settle has failed comes straight back. It pauses in its slot, or it would spin.
pub(super) struct JobPauses {
    seed: u64,
    latest: BTreeMap<Uuid, Pause>,
    paused: BTreeMap<Due, JobKey>,
}

impl JobPauses {
    pub fn new(seed: u64) -> Self {
        Self {
            seed,
            latest: BTreeMap::new(),
            paused: BTreeMap::new(),
        }
    }

    pub fn note_failure(&mut self, id: Uuid, now: Instant) -> Duration {
        if self.latest.len() == MOST_IDS_REMEMBERED {
            self.latest.clear();
        }
        // The same jitter each time, so that jobs which fail together keep their order.
        let mut jitter = Jitter::new(self.seed);
        let pause = Pause::after(self.latest.get(&id).copied(), &mut jitter, now);
        self.latest.insert(id, pause);
        pause.until - now
    }

    pub fn note_success(&mut self, id: Uuid) {
        self.latest.remove(&id);
    }

    /// Keeps the job if it must pause, and says whether it must.
    pub fn keep(&mut self, key: JobKey, job: &Job, now: Instant) -> bool {
        let pause = self.latest.get(&job.arrival.id);
        let Some(pause) = pause.filter(|pause| job.arrival.may_be_a_return() && now < pause.until)
        else {
            return false;
        };
        let (at, serial) = (pause.until, job.serial);
        self.paused.insert(Due { at, serial }, key);
        true
    }

    pub fn next_deadline(&self) -> Option<Instant> {
        self.paused.first_key_value().map(|(due, _)| due.at)
    }

    pub fn pop_due(&mut self, now: Instant) -> Option<JobKey> {
        self.next_deadline().filter(|&due| due <= now)?;
        self.pop()
    }

    pub fn pop(&mut self) -> Option<JobKey> {
        self.paused.pop_first().map(|(_, job)| job)
    }

    pub fn remove_if(&mut self, mut is_gone: impl FnMut(JobKey) -> bool) {
        self.paused.retain(|_, &mut job| !is_gone(job));
    }

    pub fn is_empty(&self) -> bool {
        self.paused.is_empty()
    }
}
