//! What a worker does next.
//!
//! A job that must not wait in the worker is always dealt with in one way: the worker unsubscribes,
//! sends an unchanged copy round, and subscribes again once it can start something. That serves a
//! stop, a long throttling, and the isolation of a suspect alike. Among suspects it subscribes with
//! a prefetch of 1, so the broker keeps the others, and a death raises one count alone.

use std::time::{Duration, Instant};

use super::jobs::Purpose;
use super::pace::LONGEST_WAIT;
use super::subscription::{Flow, Subscription};
use super::suspects::Suspect;
use super::terms::{JobKey, Reason, Step, Verdict};
use super::{Errand, Phase, Policy, Task, earliest};

/// How long a subscription that is closing waits for the jobs that are on their way.
const PATIENCE_FOR_JOBS: Duration = Duration::from_secs(1);
/// A stopping worker gives up on its copies once none has been confirmed for this long, or this
/// long after its grace.
const PATIENCE_FOR_COPIES: Duration = Duration::from_secs(1);

impl Policy<'_> {
    pub fn next_step(&mut self, now: Instant) -> Step {
        self.advance_to(now);
        let step = match self.phase {
            Phase::Working | Phase::Resting => self.work(now),
            Phase::LettingGo { since } => self.finish_letting_go(since, now),
            Phase::Isolating => self.next_errand(now).unwrap_or(Step::Wait(None)),
            Phase::Ending { grace_ends } => self.end(grace_ends, now),
        };
        let is_exposed = self.jobs.has_suspect() || self.flow() == Some(Flow::Opening);
        self.suspects.set_exposed(is_exposed, now);
        match step {
            Step::Wait(until) => Step::Wait(earliest([
                until,
                self.suspects.next_deadline(),
                self.job_pauses.next_deadline(),
            ])),
            step => step,
        }
    }

    fn advance_to(&mut self, now: Instant) {
        self.suspects.advance_to(now);
        while let Some(job) = self.job_pauses.pop_due(now) {
            self.admit(job, now);
        }
        if self.has_overdue_job(now) {
            self.pace.note_overdue_job();
            self.let_go(now);
        } else if self.subscription.is_some() && self.pace.is_next_start_far_off(now) {
            self.let_go(now);
        }
    }

    pub(super) fn let_go(&mut self, now: Instant) {
        if matches!(self.phase, Phase::Working | Phase::Resting) {
            self.phase = Phase::LettingGo { since: now };
        }
    }

    fn flow(&self) -> Option<Flow> {
        self.subscription.as_ref().map(|own| own.flow)
    }

    fn overdue_at(&self) -> Option<Instant> {
        let since = self.suspects.waiting_since().or(self.waiting.since())?;
        Some(since + LONGEST_WAIT)
    }

    fn has_overdue_job(&self, now: Instant) -> bool {
        self.overdue_at().is_some_and(|overdue| overdue <= now)
    }

    fn work(&mut self, now: Instant) -> Step {
        if let Some(step) = self.next_errand(now) {
            return step;
        }
        let may_start = self.pace.may_start(now);
        match &self.subscription {
            Some(own) if own.flow == Flow::Closing => return Step::Wait(None),
            // Before the next job starts, since its settle would let in another.
            Some(own) if self.has_enough() || self.has_outgrown(own, may_start) => {
                self.phase = Phase::Resting;
                return self.unsubscribe(PATIENCE_FOR_JOBS);
            }
            Some(_) => {}
            None => match self.jobs_wanted(may_start, now) {
                0 => {}
                capacity => return self.subscribe(capacity, now),
            },
        }
        if let Some(step) = may_start.then(|| self.start_next(now)).flatten() {
            return step;
        }
        Step::Wait(earliest([
            self.pace.not_before(now),
            self.suspects.not_before(now),
            self.subscription_pause.until(now),
            self.overdue_at(),
        ]))
    }

    fn next_errand(&mut self, now: Instant) -> Option<Step> {
        let Errand { job, task } = self.errands.pop_front()?;
        let is_ending = matches!(self.phase, Phase::Ending { .. });
        Some(match task {
            Task::Forget => {
                self.jobs.remove(job);
                Step::Forget(job)
            }
            // A broker that is closed takes no copy.
            Task::GiveBack { delay } if !self.is_broken => {
                self.settle(job, Verdict::GiveBack { delay }, Purpose::GiveBack, now)
            }
            Task::Count(count) if !is_ending => {
                self.settle(job, Verdict::Count(count), Purpose::Count, now)
            }
            Task::GiveUp(reason) if !is_ending => self.refuse(job, reason, now),
            // The next worker will do with it what this one would have done.
            _ => self.settle(job, Verdict::Requeue, Purpose::GiveBack, now),
        })
    }

    fn refuse(&mut self, job: JobKey, reason: Reason, now: Instant) -> Step {
        self.give_up(job, reason.clone(), Purpose::Refuse(reason), now)
    }

    fn has_enough(&self) -> bool {
        self.pace.is_slow() && !self.waiting.is_empty()
    }

    /// Whether a prefetch that was cut down is now holding the worker back.
    fn has_outgrown(&self, own: &Subscription, may_start: bool) -> bool {
        let is_cut_down = !self.pace.is_whole_prefetch(own.capacity);
        let is_for_suspects = self.suspects.is_another_expected() || self.suspects.waiting() > 0;
        if !is_cut_down || !own.is_full() || is_for_suspects {
            return false;
        }
        let further = self.pace.further_fetch(self.waiting.len());
        further > own.capacity || (further > 0 && may_start && self.waiting.is_empty())
    }

    /// How many to subscribe for now.
    fn jobs_wanted(&self, may_start: bool, now: Instant) -> usize {
        let is_resting = self.phase == Phase::Resting;
        if (is_resting && !may_start)
            || self.has_enough()
            || self.suspects.keep_others_out()
            || self.pace.is_next_start_far_off(now)
            || self.subscription_pause.until(now).is_some()
        {
            0
        } else if self.suspects.is_another_expected() {
            1
        } else if is_resting {
            self.pace.further_fetch(self.waiting.len())
        } else {
            self.pace.usual_fetch()
        }
    }

    fn subscribe(&mut self, capacity: usize, now: Instant) -> Step {
        self.phase = Phase::Working;
        self.latest_subscription = self.latest_subscription.next();
        self.subscription = Some(Subscription {
            id: self.latest_subscription,
            flow: Flow::Opening,
            capacity,
            in_hand: 0,
            last_heard: now,
        });
        // Only a prefetch of 0 lets in more than a `u16` holds.
        let prefetch = u16::try_from(capacity).unwrap_or(0);
        Step::Subscribe { prefetch }
    }

    fn unsubscribe(&mut self, patience: Duration) -> Step {
        if let Some(own) = &mut self.subscription {
            own.flow = Flow::Closing;
        }
        Step::Unsubscribe { patience }
    }

    fn start_next(&mut self, now: Instant) -> Option<Step> {
        if self.suspects.waiting() > 0 {
            return self.start_suspect(now);
        }
        if self.jobs.awaits_a_settle(self.waiting.first()?) {
            return None;
        }
        let job = self.waiting.pop()?;
        Some(self.start(job, now))
    }

    fn start_suspect(&mut self, now: Instant) -> Option<Step> {
        // A job whose settle is still on its way would be interrupted with it.
        if self.jobs.settling().all > 0 || self.suspects.not_before(now).is_some() {
            return None;
        }
        let Suspect { job, reason, .. } = self.suspects.pop()?;
        (self.suspects).begin_trial(job, self.jobs.get(job).arrival.id);
        if let Some(reason) = reason {
            return Some(self.refuse(job, reason, now));
        }
        self.phase = Phase::Isolating;
        Some(self.start(job, now))
    }

    fn start(&mut self, job: JobKey, now: Instant) -> Step {
        self.interruptions.note_start(self.jobs.get(job).arrival.id);
        self.jobs.begin_run(job, self.pace.start(now));
        Step::Start(job)
    }

    fn finish_letting_go(&mut self, since: Instant, now: Instant) -> Step {
        if let Some(own) = &self.subscription {
            return match own.safe_to_drop_at(since) {
                _ if own.flow == Flow::Closing => Step::Wait(None),
                safe if now < safe => Step::Wait(Some(safe)),
                _ => self.unsubscribe(PATIENCE_FOR_JOBS),
            };
        }
        // One suspect stays. Behind a backlog that never ends, a copy would never get its turn.
        let stays = !self.has_overdue_job(now) && !self.pace.is_next_start_far_off(now);
        let next_to_run = stays.then(|| self.suspects.pop()).flatten();
        self.give_all_back();
        if let Some(suspect) = next_to_run {
            self.suspects.push(suspect);
        }
        if self.suspects.is_another_expected() {
            self.suspects.expect_another(now);
        }
        self.phase = Phase::Resting;
        self.work(now)
    }

    /// Suspects go first, so that they stand together in the queue.
    fn give_all_back(&mut self) {
        while let Some(job) = (self.suspects.pop().map(|suspect| suspect.job))
            .or_else(|| self.waiting.pop())
            .or_else(|| self.job_pauses.pop())
        {
            self.give_back(job);
        }
    }

    fn give_back(&mut self, job: JobKey) {
        let delay = Duration::ZERO;
        self.add_errand(job, Task::GiveBack { delay });
    }

    fn end(&mut self, grace_ends: Option<Instant>, now: Instant) -> Step {
        match self.flow() {
            Some(Flow::Opening | Flow::Open) => {
                // After a short grace, the copies must still get some of their time.
                let spare = grace_ends.map(|ends| ends + PATIENCE_FOR_COPIES / 2 - now);
                let patience = spare.map_or(PATIENCE_FOR_JOBS, |it| it.min(PATIENCE_FOR_JOBS));
                return self.unsubscribe(patience);
            }
            // A copy could come straight back.
            Some(Flow::Closing) => {}
            None => {
                self.give_all_back();
                if let Some(step) = self.next_errand(now) {
                    return step;
                }
            }
        }
        let grace_left = grace_ends.filter(|&ends| now < ends);
        let is_grace_over = grace_ends.is_some() && grace_left.is_none();
        if is_grace_over && !self.pace.is_idle() {
            return self.drop_work();
        }
        let settling = self.jobs.settling();
        let is_busy = self.subscription.is_some() || !self.pace.is_idle();
        if is_busy || (settling.outcomes > 0 && !is_grace_over) {
            return Step::Wait(grace_left);
        }
        match earliest([settling.moved, grace_ends]).map(|at| at + PATIENCE_FOR_COPIES) {
            Some(patience_ends) if settling.all > 0 && now < patience_ends => {
                Step::Wait(Some(patience_ends))
            }
            _ => Step::Return,
        }
    }

    fn drop_work(&mut self) -> Step {
        let jobs = self.jobs.end_all_work();
        for &job in &jobs {
            self.pace.free_slot();
            self.give_back(job);
        }
        Step::DropWork(jobs)
    }
}
