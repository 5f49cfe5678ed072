//! What a worker remembers of the jobs that it held and could not settle, for when they come back.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use super::jitter::Jitter;
use super::pauses::Pause;
use super::terms::{Arrival, Fingerprint, Reason, Verdict};
use crate::Uuid;

/// A job that goes to another worker never comes back. So at this size, all are forgotten.
const MOST_RECORDS: usize = 65_536;
/// After this long, the same envelope may have been sent again on purpose.
const VERDICTS_STAND_FOR: Duration = Duration::from_secs(3_600);
/// A job that has lost its delivery in this many long runs is counted after all. It may outlast the
/// broker's ack time-out each time, and would then never end.
const MOST_WASTED_RUNS: u32 = 2;

#[derive(Default)]
struct Record {
    pause: Option<Pause>,
    known: Option<KnownVerdict>,
    wasted_runs: u32,
}

struct KnownVerdict {
    verdict: Verdict,
    fingerprint: Fingerprint,
    /// A job with a lower count has been redriven since.
    least_count: u32,
    expires: Instant,
}

pub(super) struct Unsettled {
    seed: u64,
    records: BTreeMap<Uuid, Record>,
}

impl Unsettled {
    pub fn new(seed: u64) -> Self {
        let records = BTreeMap::new();
        Self { seed, records }
    }

    fn record(&mut self, id: Uuid) -> &mut Record {
        if self.records.len() == MOST_RECORDS && !self.records.contains_key(&id) {
            self.records.clear();
        }
        self.records.entry(id).or_default()
    }

    pub fn note_lost(&mut self, id: Uuid) {
        self.record(id);
    }

    /// Call it before the ack, since the job can come back before that has failed.
    pub fn note_success(&mut self, job: &Arrival, now: Instant) {
        self.note_verdict(job, Verdict::AckAgain, 0, now);
    }

    pub fn note_given_up(&mut self, job: &Arrival, reason: &Reason, now: Instant) {
        // A handler's error is not kept, so such a job runs again.
        if !matches!(reason, Reason::Failed | Reason::DeferredTooOften) {
            let verdict = Verdict::DeadLetter(reason.clone());
            self.note_verdict(job, verdict, job.interruptions, now);
        }
    }

    fn note_verdict(&mut self, job: &Arrival, verdict: Verdict, least_count: u32, now: Instant) {
        self.record(job.id).known = Some(KnownVerdict {
            verdict,
            fingerprint: job.fingerprint(),
            least_count,
            expires: now + VERDICTS_STAND_FOR,
        });
    }

    pub fn note_wasted_run(&mut self, id: Uuid) {
        let record = self.record(id);
        record.wasted_runs += 1;
        if record.wasted_runs >= MOST_WASTED_RUNS {
            // It may be the hook that takes too long, and only a count gets past that.
            (record.known).take_if(|known| matches!(known.verdict, Verdict::DeadLetter(_)));
        }
    }

    /// Gives the job's pause. It comes straight back, and would spin without one.
    pub fn note_failed_settle(&mut self, id: Uuid, now: Instant) -> Duration {
        // The same jitter each time, so that jobs which fail together keep their order.
        let mut jitter = Jitter::new(self.seed);
        let pause = &mut self.record(id).pause;
        pause.insert(Pause::after(*pause, &mut jitter, now)).until - now
    }

    pub fn forget(&mut self, id: Uuid) {
        self.records.remove(&id);
    }

    /// Whether that job's redelivery is no interruption.
    pub fn excuses(&self, id: Uuid) -> bool {
        (self.records.get(&id)).is_some_and(|record| record.wasted_runs < MOST_WASTED_RUNS)
    }

    fn record_of(&self, job: &Arrival) -> Option<&Record> {
        self.records.get(&job.id).filter(|_| job.may_be_a_return())
    }

    pub fn pause_ends(&self, job: &Arrival, now: Instant) -> Option<Instant> {
        self.record_of(job)?.pause?.ends_after(now)
    }

    pub fn known_verdict(&self, job: &Arrival, now: Instant) -> Option<Verdict> {
        let known = self.record_of(job)?.known.as_ref()?;
        let applies = now <= known.expires
            && job.interruptions >= known.least_count
            && job.fingerprint() == known.fingerprint;
        applies.then(|| known.verdict.clone())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn jobs_that_never_come_back_do_not_pile_up() {
        let mut unsettled = Unsettled::new(0);
        for id in (0..2 * MOST_RECORDS as u128).map(Uuid::from_u128) {
            unsettled.note_lost(id);
            assert!(unsettled.excuses(id) && unsettled.records.len() <= MOST_RECORDS);
        }
    }
}
