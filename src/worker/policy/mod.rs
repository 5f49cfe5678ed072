//! Decides what may start and how a job is settled. It holds no delivery, does no I/O and calls no
//! code of the user's, and time is an argument.
//!
//! The loop reports what has happened, and asks [`Policy::next_step`] what to do. To learn what
//! becomes of a delivery, read [`Policy::received`] and then [`Policy::admit`].

mod interruptions;
mod jitter;
mod jobs;
#[cfg(test)]
mod model;
mod pace;
mod pauses;
mod rate;
mod subscription;
mod terms;
mod unsettled;
mod verdicts;
mod waiting;

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use self::interruptions::Interruptions;
use self::jitter::Jitter;
use self::jobs::{Jobs, SettleKind};
use self::pace::Pace;
use self::pauses::Paused;
use self::subscription::{Subscription, WAIT_FOR_DELIVERIES};
pub(super) use self::terms::*;
use self::unsettled::Unsettled;
use self::waiting::Waiting;
use crate::{Error, JobErrorKind, QueueConfig};

/// A stopping worker waits this long for the next copy to be confirmed, and this long past its grace.
const WAIT_FOR_COPIES: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    Working,
    /// Its jobs would wait too long for their start, so it unsubscribes and gives them back.
    GivingBack,
    Stopping {
        grace_ends: Option<Instant>,
    },
}

/// A job that is to be settled without a run, or just dropped if its delivery is lost.
struct Decision {
    job: JobKey,
    verdict: Verdict,
}

pub(super) struct Policy {
    limits: Limits,
    max_priority: u8,
    phase: Phase,
    /// Whether a call has failed with an error that is not transient.
    is_broken: bool,
    subscription: Subscription,
    jobs: Jobs,
    // A job that has not started is in exactly one of these three.
    waiting: Waiting,
    paused: Paused,
    decided: VecDeque<Decision>,
    pace: Pace,
    interruptions: Interruptions,
    unsettled: Unsettled,
    jitter: Jitter,
}

impl Policy {
    pub fn new(queue: &QueueConfig, limits: Limits, seed: u64) -> Self {
        Self {
            limits,
            max_priority: queue.max_priority,
            phase: Phase::Working,
            is_broken: false,
            subscription: Subscription::new(seed),
            jobs: Jobs::default(),
            waiting: Waiting::default(),
            paused: Paused::default(),
            decided: VecDeque::new(),
            pace: Pace::new(queue.prefetch, limits.rate),
            interruptions: Interruptions::new(queue.prefetch, &limits, seed),
            unsettled: Unsettled::new(seed),
            jitter: Jitter::new(seed),
        }
    }

    pub fn received(&mut self, arrival: Arrival, now: Instant) -> Received {
        let run = self.jobs.long_run_of(&arrival, now);
        let pause_ends = self.unsettled.pause_ends(&arrival, now);
        let job = self.jobs.add(arrival);
        if let Some(run) = run {
            self.jobs.swap_deliveries(job, run);
            self.decide(job, Verdict::Requeue);
        } else if let Some(until) = pause_ends {
            self.paused.push(job, until);
        } else {
            self.admit(job, now);
        }
        Received { job, run }
    }

    /// Decides whether the job runs.
    fn admit(&mut self, job: JobKey, now: Instant) {
        let arrival = self.jobs.arrival(job);
        // If this worker had the job last, then no process has died of it.
        let was_interrupted = arrival.redelivered
            && !self.jobs.has_earlier_delivery(job)
            && !self.unsettled.excuses(arrival.id);
        let verdict = (self.unsettled.known_verdict(arrival, now))
            .or_else(|| (self.interruptions).judge(arrival.interruptions, was_interrupted, now));
        let rank = arrival.priority.min(self.max_priority);
        match verdict {
            Some(verdict) => self.decide(job, verdict),
            None if self.pace.holds_jobs_back(now) => self.waiting.push_by_rank(job, rank, now),
            None => self.waiting.push(job, rank, now),
        }
    }

    fn decide(&mut self, job: JobKey, verdict: Verdict) {
        self.decided.push_back(Decision { job, verdict });
    }

    pub fn unsubscribed(&mut self) {
        self.subscription.note_closed();
        self.jobs.note_closed_subscription();
    }

    /// The subscription has ended, or could not be made. `ShutDown` stands for a clean end too.
    pub fn lost(&mut self, error: &Error, now: Instant) -> Reaction {
        let pause = self.subscription.note_lost(now);
        if matches!(error, Error::Disconnected) {
            self.jobs.note_lost_connection();
            // The broker has taken these back, so to start one would do its work twice.
            let mut release_if_lost = |job| {
                let (is_lost, verdict) = (self.jobs.is_lost(job), Verdict::Requeue);
                if is_lost {
                    self.decided.push_back(Decision { job, verdict });
                }
                is_lost
            };
            self.paused.remove_if(&mut release_if_lost);
            self.waiting.remove_if(&mut release_if_lost);
        } else {
            self.jobs.note_closed_subscription();
        }
        match error.is_transient() {
            true => Reaction::Pause(pause),
            false => self.break_down(),
        }
    }

    /// Gives the job's next step, which is to be taken before any other.
    pub fn handled(
        &mut self,
        job: JobKey,
        outcome: Result<(), JobErrorKind>,
        now: Instant,
    ) -> Step {
        let started = self.jobs.end_handler(job, now);
        self.pace.end(started, now);
        let arrival = self.jobs.arrival(job);
        let Err(failure) = outcome else {
            self.pace.widen(started);
            if self.jobs.ran_long(job) {
                self.unsettled.note_success(arrival, now);
            }
            return self.settle(job, Verdict::Ack, now);
        };
        if let JobErrorKind::Throttled(delay) = failure {
            self.pace.throttle(delay, now);
        }
        let verdict = verdicts::judge(arrival, failure, &self.limits, &mut self.jitter);
        self.settle(job, verdict, now)
    }

    /// The loop now stores the dead letter, and reports that as it does any settle.
    pub fn hook_ended(&mut self, job: JobKey, now: Instant) {
        self.pace.free_slot();
        self.jobs.end_hook(job, now);
        self.jobs.begin_settle(job, SettleKind::DeadLetter, now);
    }

    /// A dead letter goes through the hook first.
    fn settle(&mut self, job: JobKey, verdict: Verdict, now: Instant) -> Step {
        if let Verdict::DeadLetter(reason) = &verdict {
            (self.unsettled).note_given_up(self.jobs.arrival(job), reason, now);
            if self.limits.has_hook && !matches!(reason, Reason::HookSkipped { .. }) {
                self.pace.take_slot();
                self.jobs.begin_hook(job, now);
                return Step::Hook(job, reason.clone());
            }
        }
        self.jobs.begin_settle(job, SettleKind::of(&verdict), now);
        Step::Settle(job, verdict)
    }

    pub fn settled(&mut self, job: JobKey, now: Instant) {
        let id = self.jobs.arrival(job).id;
        self.jobs.note_successful_settle(job);
        // A job that is given back has got no further, so what is known of it still holds.
        if self.jobs.end_settle(job, now) != SettleKind::GiveBack {
            self.unsettled.forget(id);
        }
        self.subscription.note_success(now);
    }

    pub fn settle_failed(&mut self, job: JobKey, error: &Error, now: Instant) -> Reaction {
        let arrival = self.jobs.arrival(job).clone();
        if self.jobs.ran_long(job) && matches!(error, Error::Disconnected) {
            self.unsettled.note_wasted_run(arrival.id);
        }
        let pause = self.unsettled.note_failed_settle(arrival.id, now);
        match (self.jobs.end_settle(job, now), error) {
            (SettleKind::Count, _) => self.interruptions.note_failed_count(now),
            (SettleKind::Retry, Error::Invalid(problem)) => {
                let reason = Reason::Unsendable(problem.clone());
                self.unsettled.note_given_up(&arrival, &reason, now);
            }
            (kind, _) if kind.records_an_outcome() && !error.is_transient() => {
                return self.break_down();
            }
            _ => {}
        }
        Reaction::Pause(pause)
    }

    pub fn stop(&mut self, now: Instant) {
        let grace_ends = self.limits.grace.and_then(|grace| now.checked_add(grace));
        self.phase = Phase::Stopping { grace_ends };
    }

    fn break_down(&mut self) -> Reaction {
        self.is_broken = true;
        if !self.is_stopping() {
            self.phase = Phase::Stopping { grace_ends: None };
        }
        Reaction::End
    }

    fn is_stopping(&self) -> bool {
        matches!(self.phase, Phase::Stopping { .. })
    }

    pub fn next_step(&mut self, now: Instant) -> Step {
        while let Some(job) = self.paused.pop_due(now) {
            self.admit(job, now);
        }
        if self.phase == Phase::Working {
            if self.waiting.overdue_at().is_some_and(|at| at <= now) {
                self.pace.note_overdue_job();
                self.phase = Phase::GivingBack;
            } else if self.subscription.is_active() && self.pace.is_next_start_far_off(now) {
                self.phase = Phase::GivingBack;
            }
        }
        match self.phase {
            Phase::Working => self.work(now),
            Phase::GivingBack if self.subscription.is_active() => {
                (self.subscription.close(WAIT_FOR_DELIVERIES)).unwrap_or(Step::Wait(None))
            }
            Phase::GivingBack => {
                self.give_all_back(now);
                self.phase = Phase::Working;
                self.work(now)
            }
            Phase::Stopping { grace_ends } => self.wind_down(grace_ends, now),
        }
    }

    fn work(&mut self, now: Instant) -> Step {
        // The subscription goes before a start, since that job's settle would let in another.
        let step = self.next_decision(now).or_else(|| {
            (self.subscription).adjust(&self.pace, self.waiting.len(), self.jobs.prefetched(), now)
        });
        (step.or_else(|| self.start_next(now))).unwrap_or_else(|| {
            Step::Wait(earliest([
                self.pace.not_before(now),
                self.subscription.pause_ends(now),
                self.paused.next_deadline(),
                self.waiting.overdue_at(),
            ]))
        })
    }

    fn next_decision(&mut self, now: Instant) -> Option<Step> {
        let Decision { job, verdict } = self.decided.pop_front()?;
        if self.jobs.is_lost(job) {
            self.unsettled.note_lost(self.jobs.remove(job));
            return Some(Step::Forget(job));
        }
        let verdict = match verdict {
            // A broker that is closed takes no copy.
            _ if self.is_broken => Verdict::Requeue,
            // The next worker will decide the same.
            Verdict::Count { .. } | Verdict::DeadLetter(_) if self.is_stopping() => {
                Verdict::Requeue
            }
            verdict => verdict,
        };
        Some(self.settle(job, verdict, now))
    }

    fn start_next(&mut self, now: Instant) -> Option<Step> {
        let job = self.waiting.first()?;
        if !self.pace.may_start(now) || self.jobs.is_ahead_of_its_original(job) {
            return None;
        }
        self.waiting.pop();
        self.jobs.begin_handler(job, self.pace.start(now), now);
        Some(Step::Start(job))
    }

    /// Only once it has unsubscribed, or a copy could come straight back.
    fn give_all_back(&mut self, now: Instant) {
        while let Some(job) = self.paused.pop() {
            self.admit(job, now);
        }
        while let Some(job) = self.waiting.pop() {
            self.decide(job, Verdict::GiveBack);
        }
    }

    fn wind_down(&mut self, grace_ends: Option<Instant>, now: Instant) -> Step {
        // After a short grace, the copies must still get half of their time.
        let spare = grace_ends.map_or(Duration::MAX, |ends| ends + WAIT_FOR_COPIES / 2 - now);
        if let Some(step) = self.subscription.close(spare.min(WAIT_FOR_DELIVERIES)) {
            return step;
        }
        if !self.subscription.is_active() {
            self.give_all_back(now);
            if let Some(step) = self.next_decision(now) {
                return step;
            }
        }
        let is_grace_over = grace_ends.is_some_and(|ends| ends <= now);
        if is_grace_over && !self.pace.is_idle() {
            let jobs = self.jobs.end_all_work();
            for &job in &jobs {
                self.pace.free_slot();
                self.decide(job, Verdict::GiveBack);
            }
            return Step::DropWork(jobs);
        }
        let settles = self.jobs.settles();
        let is_busy = self.subscription.is_active() || !self.pace.is_idle();
        if is_busy || (settles.outcomes > 0 && !is_grace_over) {
            return Step::Wait(grace_ends.filter(|_| !is_grace_over));
        }
        match earliest([settles.last_change, grace_ends]).map(|at| at + WAIT_FOR_COPIES) {
            Some(deadline) if settles.all > 0 && now < deadline => Step::Wait(Some(deadline)),
            _ => Step::Return,
        }
    }
}

fn earliest<const N: usize>(times: [Option<Instant>; N]) -> Option<Instant> {
    times.into_iter().flatten().min()
}
