//! What a worker promises, judged from the outside.

use std::collections::BTreeSet;
use std::time::Duration;

use super::broker::Message;
use super::plan::{Nature, Plan, Setting};
use crate::worker::policy::Reason;

const SUSPECT_FROM: u32 = 3;
/// A minute, and the time that it may take to let go.
const LONGEST_WAIT: Duration = Duration::from_secs(75);
const AFTER_GRACE: Duration = Duration::from_secs(1);
/// The simulated timers are late by up to this much.
pub const LATENESS: Duration = Duration::from_millis(3);

#[derive(Clone, Default)]
struct Fate {
    has_ended: bool,
    /// How often something other than a poison job has interrupted it.
    mishaps: u32,
    /// How often a poison job has.
    poisonings: u32,
    was_caught_in_passing: bool,
}

/// What has become of the jobs.
pub struct Fates<'a> {
    plan: &'a Plan,
    jobs: Vec<Fate>,
    /// The counts at which a poison job has killed a process.
    deadly_counts: BTreeSet<u32>,
}

impl<'a> Fates<'a> {
    pub fn new(plan: &'a Plan) -> Self {
        Self {
            plan,
            jobs: vec![Fate::default(); plan.jobs.len()],
            deadly_counts: BTreeSet::new(),
        }
    }

    pub fn note_mishap(&mut self, job: usize) {
        self.jobs[job].mishaps += 1;
    }

    pub fn note_poisoning(&mut self, job: usize) {
        self.jobs[job].poisonings += 1;
    }

    fn interruptions(&self, job: usize) -> u32 {
        self.jobs[job].mishaps + self.jobs[job].poisonings
    }

    pub fn assert_count_has_cause(&self, job: usize, count: u32) {
        let causes = self.interruptions(job);
        assert!(
            count <= causes,
            "job {job} is counted {count} times for {causes} interruptions"
        );
    }

    /// A worker that goes on with its ordinary jobs can be sent a suspect at any moment, even that of
    /// a death. Once is bad luck, and twice is the worker's fault.
    pub fn note_caught_in_passing(&mut self, message: &Message, poison: &Message) {
        let is_suspect = |message: &Message| message.arrival.interruptions >= SUSPECT_FROM;
        let fate = &mut self.jobs[message.job];
        if is_suspect(message) && is_suspect(poison) && !fate.was_caught_in_passing {
            fate.was_caught_in_passing = true;
            fate.mishaps += 1;
        }
    }

    /// Says whether the death is the poison's doing alone. One at a count at which it has killed
    /// before takes a fault too: a refused count, a duplicate, or a row of redelivered jobs.
    pub fn note_kill(&mut self, poison: &Message) -> bool {
        let is_first = self.deadly_counts.insert(poison.arrival.interruptions);
        let Plan {
            setting, faults, ..
        } = self.plan;
        is_first || (faults.is_empty() && setting.bad_settles == 0.0 && setting.size.processes == 1)
    }

    pub fn note_end(&mut self, job: usize) {
        self.jobs[job].has_ended = true;
    }

    pub fn assert_deserved(&self, job: usize, reason: &Reason) {
        let (nature, mishaps) = (self.plan.jobs[job].nature, self.jobs[job].mishaps);
        let poison_jobs = self.plan.jobs.iter().filter(|job| job.nature.is_poison());
        let is_deserved = match reason {
            Reason::Failed => matches!(nature, Nature::Hopeless | Nature::PoisonInHook),
            _ if nature == Nature::Hopeless => true,
            _ => nature.is_poison() || mishaps >= 3 || poison_jobs.count() > 1,
        };
        assert!(
            is_deserved,
            "healthy job {job} is a dead letter after {mishaps} mishaps: {reason:?}"
        );
    }

    pub fn assert_all_ended(&self) {
        let lost = self.jobs.iter().position(|job| !job.has_ended);
        assert_eq!(lost, None, "a job is lost");
    }
}

/// What one worker has done, since it was started.
#[derive(Default)]
pub struct Conduct {
    starts: Vec<Duration>,
    handlers: usize,
    throttled_until: Duration,
    stopped: Option<Duration>,
    /// Jobs with no past that a crash of the broker has marked, since the row began.
    marked_in_row: usize,
    fresh_in_succession: usize,
}

impl Conduct {
    /// A crash's mark is a mishap for a job that may well be taken for an interrupted one: one that
    /// has been interrupted before, or is within a prefetch of the start of its row.
    pub fn note_arrival(&mut self, message: &Message, setting: &Setting, fates: &mut Fates) {
        let prefetch = usize::from(setting.prefetch);
        self.fresh_in_succession = match message.arrival.redelivered {
            true => 0,
            false => self.fresh_in_succession + 1,
        };
        if self.fresh_in_succession >= prefetch {
            self.marked_in_row = 0;
        }
        if message.was_never_sent {
            let has_past = fates.interruptions(message.job) > 0;
            self.marked_in_row += usize::from(!has_past);
            if has_past || prefetch == 0 || self.marked_in_row <= prefetch {
                fates.note_mishap(message.job);
            }
        }
    }

    pub fn note_lost_connection(&mut self) {
        self.marked_in_row = 0;
    }

    pub fn note_start(&mut self, setting: &Setting, now: Duration) {
        assert_eq!(self.stopped, None, "a job starts after the stop");
        assert!(self.throttled_until <= now, "a job starts while throttled");
        self.handlers += 1;
        assert!(
            setting.prefetch == 0 || self.handlers <= setting.prefetch.into(),
            "more handlers run than the prefetch"
        );
        if let Some(rate) = setting.limits.rate {
            let earlier = self.starts.iter().rev().nth(rate.jobs as usize - 1);
            let is_in_time = earlier.is_none_or(|&earlier| earlier + rate.per <= now);
            assert!(is_in_time, "a window has more starts than the rate");
        }
        self.starts.push(now);
    }

    pub fn note_end(&mut self) {
        self.handlers -= 1;
    }

    pub fn note_throttling(&mut self, until: Duration) {
        self.throttled_until = self.throttled_until.max(until);
    }

    /// Says whether this is news.
    pub fn note_stop(&mut self, now: Duration) -> bool {
        let is_news = self.stopped.is_none();
        self.stopped.get_or_insert(now);
        is_news
    }

    pub fn assert_within_grace(&self, setting: &Setting, now: Duration) {
        if let (Some(stopped), Some(grace)) = (self.stopped, setting.limits.grace) {
            let latest = stopped + grace + AFTER_GRACE + LATENESS;
            assert!(now <= latest, "the worker outlasts its grace");
        }
    }
}

pub fn assert_short_wait(waited: Duration) {
    assert!(waited <= LONGEST_WAIT, "a job has waited {waited:?}");
}
