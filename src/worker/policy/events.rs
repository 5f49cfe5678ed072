//! What a worker makes of the things that happen.

use std::time::Instant;

use super::interruptions::{Excuse, Triage};
use super::jobs::{Purpose, Settled};
use super::subscription::Flow;
use super::suspects::Suspect;
use super::terms::{Arrival, JobKey, Reaction, Reason, Step, Verdict};
use super::{Errand, Phase, Policy, Task, verdicts};
use crate::{Error, JobErrorKind};

impl Policy<'_> {
    pub fn subscribed(&mut self, now: Instant) {
        if let Some(own) = (self.subscription.as_mut()).filter(|own| own.flow == Flow::Opening) {
            (own.flow, own.last_heard) = (Flow::Open, now);
        }
    }

    pub fn unsubscribed(&mut self) {
        self.subscription = None;
    }

    pub fn received(&mut self, arrival: Arrival, now: Instant) -> JobKey {
        if let Some(own) = &mut self.subscription {
            own.in_hand += 1;
            own.last_heard = now;
        }
        self.interruptions.note_arrival(&arrival);
        let count = (arrival.interruptions).saturating_add(arrival.redelivered.into());
        let is_suspect = self.interruptions.is_suspect(count);
        let job = (self.jobs).add(arrival, self.latest_subscription, is_suspect);
        if !self.job_pauses.keep(job, self.jobs.get(job), now) {
            self.admit(job, now);
        }
        job
    }

    pub(super) fn admit(&mut self, job: JobKey, now: Instant) {
        let arrival = &self.jobs.get(job).arrival;
        let rank = arrival.priority.min(self.max_priority);
        match self.interruptions.triage(arrival, now) {
            Triage::Run if self.pace.holds_jobs_back(now) => {
                self.waiting.push_by_rank(job, rank, now);
            }
            Triage::Run => self.waiting.push(job, rank, now),
            Triage::Isolate(reason) if self.suspects.claim_turn(arrival.id, now) => {
                let since = now;
                self.suspects.push(Suspect { job, since, reason });
                self.clear_the_way_for(job, now);
            }
            Triage::Isolate(_) => {
                if !arrival.redelivered && self.suspects.rest_if_back_early(arrival.id, now) {
                    self.let_go(now);
                }
                let delay = self.jitter.shorten(self.suspects.postpone(now));
                self.add_errand(job, Task::GiveBack { delay });
            }
            Triage::Count(count) => {
                if self.interruptions.is_suspect(count) && self.suspects.claim_turn(arrival.id, now)
                {
                    self.clear_the_way_for(job, now);
                }
                self.add_errand(job, Task::Count(count));
            }
            Triage::GiveUp(reason) => self.add_errand(job, Task::GiveUp(reason)),
        }
    }

    /// A suspect must be the only job in the worker's hands that is not running.
    fn clear_the_way_for(&mut self, suspect: JobKey, now: Instant) {
        let lets_more_in = (self.subscription.as_ref())
            .is_some_and(|own| own.capacity > 1 || own.id != self.jobs.get(suspect).subscription);
        let has_company = !self.waiting.is_empty() || !self.job_pauses.is_empty();
        if lets_more_in || has_company || self.suspects.waiting() > 1 {
            self.let_go(now);
        }
        self.suspects.expect_another(now);
    }

    /// The subscription has ended, or could not be made. `ShutDown` stands for a clean end too.
    pub fn lost(&mut self, error: &Error, now: Instant) -> Reaction {
        self.subscription = None;
        self.interruptions.note_lost_connection();
        if matches!(error, Error::Disconnected) {
            self.forget_unstarted_jobs();
        }
        match error.is_transient() {
            true => Reaction::Pause(self.subscription_pause.note_failure(now)),
            false => self.break_down(),
        }
    }

    /// The broker has taken these back, so running them would only do their work twice.
    fn forget_unstarted_jobs(&mut self) {
        let is_gone = |job| self.jobs.get(job).subscription == self.latest_subscription;
        for errand in self.errands.iter_mut().filter(|errand| is_gone(errand.job)) {
            errand.task = Task::Forget;
        }
        let mut forget = |job| {
            if is_gone(job) {
                let task = Task::Forget;
                self.errands.push_back(Errand { job, task });
            }
            is_gone(job)
        };
        self.job_pauses.remove_if(&mut forget);
        let mut excuse_and_forget = |job| {
            if is_gone(job) {
                let id = self.jobs.get(job).arrival.id;
                self.interruptions.excuse(id, Excuse::NeverRan);
            }
            forget(job)
        };
        self.waiting.remove_if(&mut excuse_and_forget);
        self.suspects.remove_if(&mut excuse_and_forget);
    }

    /// Gives the job's next step, which is to be taken before any other.
    pub fn handled(
        &mut self,
        job: JobKey,
        outcome: Result<(), JobErrorKind>,
        now: Instant,
    ) -> Step {
        let started = self.jobs.end_run(job);
        self.pace.end(started, now);
        if self.phase == Phase::Isolating && self.suspects.is_on_trial(job) {
            self.phase = match self.subscription {
                Some(_) => Phase::Working,
                None => Phase::Resting,
            };
        }
        let Err(failure) = outcome else {
            self.pace.widen(started);
            return self.settle(job, Verdict::Ack, Purpose::Finish, now);
        };
        if let JobErrorKind::Throttled(delay) = failure {
            self.pace.throttle(delay, now);
        }
        let arrival = &self.jobs.get(job).arrival;
        match verdicts::judge(arrival, failure, &self.limits, &mut self.jitter) {
            Verdict::DeadLetter(reason) => self.give_up(job, reason, Purpose::GiveUp, now),
            verdict => self.settle(job, verdict, Purpose::Finish, now),
        }
    }

    /// The loop now stores the dead letter, and reports that to [`Self::settled`].
    pub fn hook_ended(&mut self, job: JobKey, now: Instant) {
        self.pace.free_slot();
        let purpose = self.jobs.end_hook(job);
        self.begin_settle(job, purpose, now);
    }

    pub fn settled(&mut self, job: JobKey, now: Instant) {
        let Settled { id, purpose } = self.jobs.end_settle(job, now);
        if !purpose.records_an_outcome() {
            self.suspects.note_copy(now);
        }
        self.job_pauses.note_success(id);
        self.subscription_pause.note_success(now);
    }

    pub fn settle_failed(&mut self, job: JobKey, error: &Error, now: Instant) -> Reaction {
        let Settled { id, purpose } = self.jobs.end_settle(job, now);
        // A copy that the broker will not take is no reason to end: the original is back.
        let mut is_fatal = purpose.records_an_outcome() && !error.is_transient();
        let excuse = match (purpose, error) {
            (Purpose::Finish, Error::Invalid(problem)) => {
                is_fatal = false;
                Some(Excuse::GivenUp(Reason::Unsendable(problem.clone())))
            }
            (Purpose::Finish | Purpose::GiveUp, Error::Backend(_)) => Some(Excuse::Returned),
            (Purpose::Refuse(reason), Error::Backend(_)) => Some(Excuse::GivenUp(reason)),
            (Purpose::GiveBack, _) => Some(Excuse::NeverRan),
            (Purpose::Count, _) => {
                self.interruptions.note_failed_count(now);
                None
            }
            _ => None,
        };
        if let Some(excuse) = excuse {
            self.interruptions.excuse(id, excuse);
        }
        match is_fatal {
            true => self.break_down(),
            false => Reaction::Pause(self.job_pauses.note_failure(id, now)),
        }
    }

    pub fn stop(&mut self, now: Instant) {
        let grace_ends = self.limits.grace.and_then(|grace| now.checked_add(grace));
        self.phase = Phase::Ending { grace_ends };
    }

    fn break_down(&mut self) -> Reaction {
        self.is_broken = true;
        if !matches!(self.phase, Phase::Ending { .. }) {
            self.phase = Phase::Ending { grace_ends: None };
        }
        Reaction::End
    }

    pub(super) fn add_errand(&mut self, job: JobKey, task: Task) {
        self.errands.push_back(Errand { job, task });
    }

    pub(super) fn give_up(
        &mut self,
        job: JobKey,
        reason: Reason,
        purpose: Purpose,
        now: Instant,
    ) -> Step {
        if !self.limits.has_hook || matches!(reason, Reason::HookSkipped { .. }) {
            return self.settle(job, Verdict::DeadLetter(reason), purpose, now);
        }
        if self.suspects.is_on_trial(job) {
            self.suspects.continue_trial_in_hook(job, now);
        }
        self.pace.take_slot();
        self.jobs.begin_hook(job, purpose);
        Step::Hook(job, reason)
    }

    pub(super) fn settle(
        &mut self,
        job: JobKey,
        verdict: Verdict,
        purpose: Purpose,
        now: Instant,
    ) -> Step {
        self.jobs.note_verdict(job, &verdict);
        self.begin_settle(job, purpose, now);
        Step::Settle(job, verdict)
    }

    fn begin_settle(&mut self, job: JobKey, purpose: Purpose, now: Instant) {
        let subscription = self.jobs.get(job).subscription;
        if let Some(own) = (self.subscription.as_mut()).filter(|own| own.id == subscription) {
            own.in_hand -= 1;
        }
        if self.suspects.is_on_trial(job) {
            self.suspects.end_trial(now);
        }
        self.jobs.begin_settle(job, purpose, now);
    }
}
