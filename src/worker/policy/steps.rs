//! What a worker does next.
//!
//! A job that must not wait in the worker is always dealt with in one way: the worker unsubscribes,
//! sends an unchanged copy round, and subscribes again once it can start something. That serves a
//! stop, a long throttling, and the isolation of a suspect alike. Among suspects it subscribes with
//! a prefetch of 1, so the broker keeps the others, and a death raises one count alone.

use std::time::{Duration, Instant};

use super::subscription::Subscription;
use super::{Errand, Held, Policy, Purpose, Running, Settlement, Verdict};
use crate::{Error, Result};

/// Brokers time a consumer out by its oldest job, started or not.
const LONGEST_WAIT: Duration = Duration::from_secs(60);
/// Suspects come in crowds, so the prefetch stays at 1 for this long after each.
const NEXT_SUSPECT: Duration = Duration::from_secs(1);
/// A stopping worker gives up on its copies once none has been confirmed for this long.
const PATIENCE_FOR_COPIES: Duration = Duration::from_secs(1);

pub(in crate::worker) enum Step {
    Subscribe {
        prefetch: u16,
    },
    /// Report what has arrived, drop the stream, and call [`Policy::unsubscribed`].
    Unsubscribe,
    Start(Running),
    Settle(Settlement),
    /// Report each to [`Policy::dropped`].
    DropHandlers,
    /// Until something happens, or until this time.
    Wait(Option<Instant>),
    Return(Result<()>),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Mode {
    Working,
    /// It starts nothing, and is about to give its jobs back.
    LettingGo {
        since: Instant,
    },
    /// It has given its jobs back, and fetches none until it can start one.
    Resting,
    Ending,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Isolation {
    Off,
    Expecting { until: Instant },
    Running,
}

impl Isolation {
    pub fn expecting(now: Instant) -> Self {
        let until = now + NEXT_SUSPECT;
        Self::Expecting { until }
    }
}

impl Policy<'_> {
    pub fn next_step(&mut self, now: Instant) -> Step {
        if matches!(self.isolation, Isolation::Expecting { until } if until <= now) {
            self.isolation = Isolation::Off;
        }
        if self.has_overdue_job(now)
            || (self.subscription.is_some() && self.pace.is_next_start_far_off(now))
        {
            self.let_go(now);
        }
        match self.mode {
            Mode::Working | Mode::Resting => self.work(now),
            Mode::LettingGo { since } => self.finish_letting_go(since, now),
            Mode::Ending => self.end(now),
        }
    }

    pub fn unsubscribed(&mut self) {
        self.subscription = None;
    }

    /// After a failure the stream is left alone, or a job whose settle fails would spin.
    pub fn may_read(&self, now: Instant) -> bool {
        self.pauses.until(now).is_none()
    }

    /// A suspect has arrived, and must be the only job in the worker's hands that is not running.
    pub(super) fn isolate(&mut self, now: Instant) {
        let has_company = !self.waiting.is_empty()
            || self.suspects.len() > 1
            || (self.subscription.as_ref()).is_some_and(|own| own.prefetch != 1);
        if has_company {
            self.let_go(now);
        }
        if self.isolation != Isolation::Running {
            self.isolation = Isolation::expecting(now);
        }
    }

    fn let_go(&mut self, now: Instant) {
        if matches!(self.mode, Mode::Working | Mode::Resting) {
            self.mode = Mode::LettingGo { since: now };
        }
    }

    fn overdue_at(&self) -> Option<Instant> {
        let first = self.suspects.front().or(self.waiting.front())?;
        Some(first.arrived + LONGEST_WAIT)
    }

    fn has_overdue_job(&self, now: Instant) -> bool {
        self.overdue_at().is_some_and(|overdue| overdue <= now)
    }

    fn work(&mut self, now: Instant) -> Step {
        if let Some(step) = self.next_errand(now) {
            return step;
        }
        let may_start = self.isolation != Isolation::Running && self.pace.may_start(now);
        match &self.subscription {
            Some(own) if self.has_outgrown(own, may_start) => return Step::Unsubscribe,
            // Before this job's settle can let in the next.
            Some(_) if self.has_enough() => return Step::Unsubscribe,
            None if self.wants_jobs(may_start, now) => return self.subscribe(now),
            _ => {}
        }
        if let Some(job) = may_start.then(|| self.next_to_start(now)).flatten() {
            return Step::Start(job);
        }
        let isolation_ends = match self.isolation {
            Isolation::Expecting { until } => Some(until),
            Isolation::Off | Isolation::Running => None,
        };
        let (pace, pause) = (self.pace.not_before(now), self.pauses.until(now));
        wait_for_first([pace, pause, isolation_ends, self.overdue_at()])
    }

    fn next_errand(&mut self, now: Instant) -> Option<Step> {
        let Errand {
            held,
            mut verdict,
            purpose,
        } = self.errands.pop_front()?;
        if self.mode == Mode::Ending && purpose != Purpose::GiveBack {
            // It is `redelivered` already, so the next worker will do the same with it.
            verdict = Verdict::Requeue;
        }
        Some(Step::Settle(self.begin_settle(held, verdict, purpose, now)))
    }

    fn usual_prefetch(&self) -> u16 {
        self.pace.smaller_prefetch().unwrap_or(self.config.prefetch)
    }

    /// Whether a prefetch that was cut down is now holding the worker back.
    fn has_outgrown(&self, subscription: &Subscription, may_start: bool) -> bool {
        subscription.prefetch != self.config.prefetch
            && subscription.is_full()
            && self.isolation == Isolation::Off
            && self.suspects.is_empty()
            && (subscription.prefetch != self.usual_prefetch()
                || (may_start && self.waiting.is_empty()))
    }

    fn has_enough(&self) -> bool {
        self.pace.is_slow() && !self.waiting.is_empty()
    }

    fn wants_jobs(&self, may_start: bool, now: Instant) -> bool {
        (self.mode == Mode::Working || may_start)
            && self.isolation != Isolation::Running
            && self.suspects.is_empty()
            && !self.has_enough()
            && !self.pace.is_next_start_far_off(now)
    }

    fn subscribe(&mut self, now: Instant) -> Step {
        let prefetch = match self.isolation {
            Isolation::Off => self.usual_prefetch(),
            Isolation::Expecting { .. } | Isolation::Running => 1,
        };
        self.mode = Mode::Working;
        self.latest_subscription = self.latest_subscription.next();
        self.subscription = Some(Subscription {
            id: self.latest_subscription,
            prefetch,
            in_hand: 0,
            last_arrival: now,
        });
        Step::Subscribe { prefetch }
    }

    fn next_to_start(&mut self, now: Instant) -> Option<Running> {
        let is_alone = !self.suspects.is_empty();
        let held = match is_alone {
            // A job whose settle is still on its way would be interrupted with it.
            true if self.settling.all > 0 => return None,
            true => self.suspects.pop_front()?,
            // If it killed the process now, both it and its original would come back.
            false if self.is_ahead_of_its_original(self.waiting.front()?) => return None,
            false => self.waiting.pop_front()?,
        };
        if is_alone {
            self.isolation = Isolation::Running;
        }
        Some(Running {
            held,
            started: self.pace.start(now),
            is_alone,
        })
    }

    fn is_ahead_of_its_original(&self, job: &Held) -> bool {
        self.settling.copied.contains(&job.delivery.envelope().id)
    }

    fn finish_letting_go(&mut self, since: Instant, now: Instant) -> Step {
        if let Some(subscription) = &self.subscription {
            let safe = subscription.safe_to_drop_at(since);
            return match safe <= now {
                true => Step::Unsubscribe,
                false => wait_for_first([Some(safe), self.pauses.until(now)]),
            };
        }
        // One suspect stays. Behind a backlog that never ends, a copy would never get its turn.
        let stays = !self.has_overdue_job(now) && !self.pace.is_next_start_far_off(now);
        let next_to_run = stays.then(|| self.suspects.pop_front()).flatten();
        self.give_all_back();
        self.suspects.extend(next_to_run);
        if matches!(self.isolation, Isolation::Expecting { .. }) {
            self.isolation = Isolation::expecting(now);
        }
        self.mode = Mode::Resting;
        self.work(now)
    }

    /// Suspects go first, so that they stand together in the queue.
    fn give_all_back(&mut self) {
        while let Some(held) = (self.suspects.pop_front()).or_else(|| self.waiting.pop_front()) {
            self.give_back(held);
        }
    }

    fn end(&mut self, now: Instant) -> Step {
        if self.subscription.is_some() {
            return Step::Unsubscribe;
        }
        self.give_all_back();
        if let Some(step) = self.next_errand(now) {
            return step;
        }
        let grace_left = self.grace_ends.filter(|&ends| now < ends);
        let is_grace_over = self.grace_ends.is_some() && grace_left.is_none();
        if self.pace.running() > 0 && is_grace_over {
            return Step::DropHandlers;
        }
        if self.pace.running() > 0 || (self.settling.outcomes > 0 && !is_grace_over) {
            return Step::Wait(grace_left);
        }
        let patience_ends = self.settling.moved.map(|at| at + PATIENCE_FOR_COPIES);
        match patience_ends.filter(|&ends| self.settling.all > 0 && now < ends) {
            Some(ends) => Step::Wait(Some(ends)),
            None => Step::Return(match self.fatal.take() {
                None | Some(Error::ShutDown) => Ok(()),
                Some(error) => Err(error),
            }),
        }
    }
}

fn wait_for_first<const N: usize>(times: [Option<Instant>; N]) -> Step {
    Step::Wait(times.into_iter().flatten().min())
}
