//! What a worker promises, judged from the outside.

use std::time::Duration;

use super::broker::Message;
use super::plan::{LONGEST_TROUBLE, Nature, Plan, Setting};
use super::worker::Exit;
use crate::JobErrorKind;
use crate::worker::policy::{Reason, Verdict};

pub const LONG_RUN: Duration = Duration::from_secs(10);
/// A pause after a failed settle, a minute, and the time that it may take to unsubscribe.
const LONGEST_WAIT: Duration = Duration::from_secs(66);
const AFTER_GRACE: Duration = Duration::from_secs(1);
/// The simulated timers are late by up to this much.
pub const LATENESS: Duration = Duration::from_millis(3);

#[derive(Clone, Default)]
struct Fate {
    has_failed: bool,
    has_succeeded: bool,
    has_ended: bool,
    /// When the broker put it back, or marked it as redelivered.
    interruptions: Vec<Duration>,
    kills: u32,
}

/// What the jobs do, and what becomes of them.
pub struct Fates<'a> {
    plan: &'a Plan,
    jobs: Vec<Fate>,
}

impl<'a> Fates<'a> {
    pub fn new(plan: &'a Plan) -> Self {
        let jobs = vec![Fate::default(); plan.jobs.len()];
        Self { plan, jobs }
    }

    pub fn end_handler(&mut self, job: usize) -> Result<Result<(), JobErrorKind>, Exit> {
        let fate = &mut self.jobs[job];
        let outcome = match self.plan.jobs[job].nature {
            Nature::Poison { .. } => return Err(self.kill(job)),
            Nature::Hopeless(failure) => Err(failure),
            Nature::PoisonInHook => Err(JobErrorKind::Permanent),
            Nature::FailsOnce(failure) if !fate.has_failed => Err(failure),
            Nature::FailsOnce(_) | Nature::Succeeds => Ok(()),
        };
        fate.has_failed |= outcome.is_err();
        fate.has_succeeded |= outcome.is_ok();
        Ok(outcome)
    }

    pub fn end_hook(&mut self, job: usize) -> Result<(), Exit> {
        match self.plan.jobs[job].nature {
            Nature::Poison { in_hook_too: true } | Nature::PoisonInHook => Err(self.kill(job)),
            _ => Ok(()),
        }
    }

    fn kill(&mut self, job: usize) -> Exit {
        let (setting, kills) = (&self.plan.setting, &mut self.jobs[job].kills);
        *kills += 1;
        // Other trouble can double a job, or keep a count from being stored.
        if self.plan.has_one_poison_job_and_no_other_trouble() && setting.size.is_one_worker() {
            let most = if setting.limits.has_hook { 15 } else { 13 };
            assert!(*kills <= most, "job {job} has killed {kills} times");
        }
        Exit::Poisoned
    }

    pub fn note_interruption(&mut self, job: usize, now: Duration) {
        self.jobs[job].interruptions.push(now);
    }

    pub fn note_end(&mut self, job: usize) {
        self.jobs[job].has_ended = true;
    }

    pub fn assert_is_fair(&self, &Message { job, .. }: &Message, verdict: &Verdict) {
        let fate = &self.jobs[job];
        match verdict {
            Verdict::Ack | Verdict::AckAgain => {
                assert!(
                    fate.has_succeeded,
                    "job {job} is acked, and has not succeeded"
                );
            }
            &Verdict::Count { times, .. } => {
                let causes = fate.interruptions.len();
                assert!(
                    times as usize <= causes,
                    "job {job} is counted {times} times for {causes}"
                );
            }
            Verdict::DeadLetter(reason) => self.assert_deserved(job, reason),
            _ => {}
        }
    }

    /// Poison jobs and ack time-outs can add to the faults, and go on for longer than they do.
    pub fn assert_deserved(&self, job: usize, reason: &Reason) {
        let times = &self.jobs[job].interruptions;
        let trouble = (times.last().zip(times.first())).map_or(Duration::ZERO, |(a, b)| *a - *b);
        let is_deserved = match (self.plan.jobs[job].nature, reason) {
            (Nature::Hopeless(_) | Nature::PoisonInHook, Reason::Failed) => true,
            (_, Reason::Failed) => false,
            (Nature::Poison { .. } | Nature::PoisonInHook, _) => true,
            _ => trouble > LONGEST_TROUBLE && !self.plan.has_one_poison_job_and_no_other_trouble(),
        };
        assert!(
            is_deserved,
            "job {job} is a dead letter after {trouble:?} of trouble: {reason:?}"
        );
    }

    /// The first few.
    pub fn unended(&self) -> Vec<String> {
        let jobs = self.plan.jobs.iter().zip(&self.jobs).enumerate();
        jobs.filter(|(_, (_, fate))| !fate.has_ended)
            .map(|(number, (job, fate))| format!("{number}: {job:?}, {} kills", fate.kills))
            .take(5)
            .collect()
    }
}

/// What one worker has done, since it was started.
#[derive(Default)]
pub struct Conduct {
    starts: Vec<Duration>,
    handlers: usize,
    throttled_until: Duration,
    stopped: Option<Duration>,
}

impl Conduct {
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
