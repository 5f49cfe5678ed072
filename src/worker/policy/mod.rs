//! Decides what may start and how a job is settled. It does no I/O, and time is an argument.
//!
//! The loop tells the policy what has happened, through the methods here, and asks what to do next,
//! through [`Policy::next_step`].

mod interruptions;
mod jitter;
mod pace;
mod pauses;
mod steps;
mod subscription;
mod verdicts;

use std::collections::{BTreeSet, VecDeque};
use std::time::Instant;

pub(super) use self::interruptions::uncounted;
use self::interruptions::{Excuse, Interruptions, Triage};
use self::jitter::Jitter;
use self::pace::{Pace, Started};
use self::pauses::Pauses;
pub(super) use self::steps::Step;
use self::steps::{Isolation, Mode};
use self::subscription::{Subscription, SubscriptionId};
pub(super) use self::verdicts::Verdict;
use super::log;
use super::settings::Settings;
use crate::{Delivery, Error, JobError, JobErrorKind, QueueConfig, Result, Uuid};

/// A delivery in the worker's hands.
struct Held {
    delivery: Box<dyn Delivery>,
    subscription: SubscriptionId,
    arrived: Instant,
}

/// A job whose handler is running.
pub(super) struct Running {
    held: Held,
    started: Started,
    is_alone: bool,
}

impl Running {
    pub fn delivery(&self) -> &dyn Delivery {
        &*self.held.delivery
    }
}

/// Why a job is being settled.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Purpose {
    /// Its handler has returned, and it is acked, retried or deferred.
    Finish,
    /// Its handler has returned, and it becomes a dead letter.
    GiveUp,
    /// It becomes a dead letter without running.
    Refuse,
    Count,
    GiveBack,
}

impl Purpose {
    /// The others only spare a job an interruption, so a stopping worker does not wait long for them.
    fn records_an_outcome(self) -> bool {
        !matches!(self, Self::Count | Self::GiveBack)
    }
}

/// A settle that is to be made.
pub(super) struct Settlement {
    pub delivery: Box<dyn Delivery>,
    pub verdict: Verdict,
    pub ticket: Ticket,
}

/// Comes back with the result of a settle.
#[derive(Clone, Copy)]
pub(super) struct Ticket {
    id: Uuid,
    purpose: Purpose,
}

/// A job that is to be settled without running.
struct Errand {
    held: Held,
    verdict: Verdict,
    purpose: Purpose,
}

#[derive(Default)]
struct Settling {
    all: usize,
    outcomes: usize,
    /// The jobs that are being replaced by a copy, which can arrive before its original is acked.
    copied: BTreeSet<Uuid>,
    /// When one last began or ended.
    moved: Option<Instant>,
}

pub(super) struct Policy<'a> {
    config: &'a QueueConfig,
    settings: &'a Settings,
    pace: Pace,
    pauses: Pauses,
    jitter: Jitter,
    interruptions: Interruptions,
    mode: Mode,
    isolation: Isolation,
    subscription: Option<Subscription>,
    latest_subscription: SubscriptionId,
    waiting: VecDeque<Held>,
    /// Those that wait to run alone.
    suspects: VecDeque<Held>,
    errands: VecDeque<Errand>,
    settling: Settling,
    grace_ends: Option<Instant>,
    /// The first error that was not transient. `ShutDown` stands for a clean end too.
    fatal: Option<Error>,
}

impl<'a> Policy<'a> {
    pub fn new(config: &'a QueueConfig, settings: &'a Settings, seed: u64) -> Self {
        Self {
            config,
            settings,
            pace: Pace::new(config.prefetch, settings.start_interval),
            pauses: Pauses::new(seed),
            jitter: Jitter::new(seed),
            interruptions: Interruptions::new(settings.max_interruptions),
            mode: Mode::Working,
            isolation: Isolation::Off,
            subscription: None,
            latest_subscription: SubscriptionId::default(),
            waiting: VecDeque::new(),
            suspects: VecDeque::new(),
            errands: VecDeque::new(),
            settling: Settling::default(),
            grace_ends: None,
            fatal: None,
        }
    }

    pub fn received(&mut self, arrival: Result<Box<dyn Delivery>>, now: Instant) {
        match arrival {
            Ok(delivery) => self.admit(delivery, now),
            Err(error) => self.lose_subscription(error, now),
        }
    }

    fn admit(&mut self, delivery: Box<dyn Delivery>, now: Instant) {
        if let Some(subscription) = &mut self.subscription {
            subscription.in_hand += 1;
            subscription.last_arrival = now;
        }
        let triage = self.interruptions.triage(&*delivery, now);
        let held = Held {
            delivery,
            subscription: self.latest_subscription,
            arrived: now,
        };
        match triage {
            Triage::Run => self.waiting.push_back(held),
            Triage::RunAlone => {
                self.suspects.push_back(held);
                self.isolate(now);
            }
            Triage::Count(copy) => {
                if self.interruptions.is_suspect(&copy) {
                    self.isolate(now);
                }
                self.add_errand(held, Verdict::send_round(copy), Purpose::Count);
            }
            Triage::DeadLetter(reason) => {
                self.add_errand(held, Verdict::DeadLetter(reason), Purpose::Refuse);
            }
        }
    }

    fn lose_subscription(&mut self, error: Error, now: Instant) {
        self.subscription = None;
        if matches!(error, Error::Disconnected) {
            // The broker has taken these back, so running them would only do their work twice.
            let is_gone = |held: &Held| held.subscription == self.latest_subscription;
            self.errands.retain(|errand| !is_gone(&errand.held));
            for list in [&mut self.waiting, &mut self.suspects] {
                for held in list.iter().filter(|held| is_gone(held)) {
                    let id = held.delivery.envelope().id;
                    self.interruptions.excuse(id, Excuse::NotItsFault);
                }
                list.retain(|held| !is_gone(held));
            }
        }
        self.note_error(error, now);
    }

    pub fn handled(
        &mut self,
        job: Running,
        outcome: Result<(), JobError>,
        now: Instant,
    ) -> Settlement {
        let started = job.started;
        let mut held = self.end_run(job, now);
        let Err(error) = outcome else {
            self.pace.widen(started);
            return self.begin_settle(held, Verdict::Ack, Purpose::Finish, now);
        };
        if let JobErrorKind::Throttled(delay) = error.kind() {
            self.pace.throttle(delay, now);
        }
        held.delivery.note_failure(&error);
        let envelope = uncounted(held.delivery.envelope());
        let verdict = verdicts::judge(envelope, &error, self.settings, &mut self.jitter);
        let purpose = match verdict {
            Verdict::DeadLetter(_) => Purpose::GiveUp,
            _ => Purpose::Finish,
        };
        self.begin_settle(held, verdict, purpose, now)
    }

    /// The handler was dropped, as the grace period is over.
    pub fn dropped(&mut self, job: Running, now: Instant) {
        let what = "a handler was dropped, and its job goes back";
        log::job(job.delivery().envelope(), what, &"the grace period is over");
        let held = self.end_run(job, now);
        self.give_back(held);
    }

    pub fn settled(&mut self, Ticket { id, purpose }: Ticket, result: Result<()>, now: Instant) {
        self.settling.all -= 1;
        self.settling.copied.remove(&id);
        self.settling.outcomes -= usize::from(purpose.records_an_outcome());
        self.settling.moved = Some(now);
        let Err(error) = result else {
            return self.pauses.note_success();
        };
        match (purpose, &error) {
            (Purpose::Finish, Error::Invalid(problem)) => {
                let reason = format!("it could not be sent back to the broker: {problem}");
                return self.interruptions.excuse(id, Excuse::Unsendable(reason));
            }
            (Purpose::Finish | Purpose::GiveUp, Error::Backend(_)) | (Purpose::GiveBack, _) => {
                self.interruptions.excuse(id, Excuse::NotItsFault);
            }
            (Purpose::Count, _) => self.interruptions.note_failed_count(now),
            _ => {}
        }
        // A copy that the broker will not take is no reason to end: the original is back.
        match purpose.records_an_outcome() {
            true => self.note_error(error, now),
            false => self.pause(&error, now),
        }
    }

    pub fn stop(&mut self, now: Instant) {
        self.mode = Mode::Ending;
        self.grace_ends = (self.settings.grace).and_then(|grace| now.checked_add(grace));
    }

    fn note_error(&mut self, error: Error, now: Instant) {
        if error.is_transient() {
            return self.pause(&error, now);
        }
        self.mode = Mode::Ending;
        if matches!(self.fatal, None | Some(Error::ShutDown)) {
            self.fatal = Some(error);
        }
    }

    fn pause(&mut self, error: &Error, now: Instant) {
        log::pausing(&self.config.name, error, self.pauses.note_failure(now));
    }

    fn end_run(&mut self, job: Running, now: Instant) -> Held {
        self.pace.end(job.started);
        if job.is_alone {
            self.isolation = Isolation::expecting(now);
        }
        job.held
    }

    fn give_back(&mut self, held: Held) {
        let verdict = match self.fatal {
            // A broker that is closed takes no copy.
            Some(_) => Verdict::Requeue,
            None => Verdict::send_round(held.delivery.envelope().clone()),
        };
        self.add_errand(held, verdict, Purpose::GiveBack);
    }

    fn add_errand(&mut self, held: Held, verdict: Verdict, purpose: Purpose) {
        self.errands.push_back(Errand {
            held,
            verdict,
            purpose,
        });
    }

    fn begin_settle(
        &mut self,
        held: Held,
        verdict: Verdict,
        purpose: Purpose,
        now: Instant,
    ) -> Settlement {
        if let Some(own) = (self.subscription.as_mut()).filter(|own| own.id == held.subscription) {
            own.in_hand -= 1;
        }
        self.settling.all += 1;
        self.settling.outcomes += usize::from(purpose.records_an_outcome());
        self.settling.moved = Some(now);
        let id = held.delivery.envelope().id;
        if matches!(verdict, Verdict::Retry(..) | Verdict::Defer(..)) {
            self.settling.copied.insert(id);
        }
        Settlement {
            delivery: held.delivery,
            verdict,
            ticket: Ticket { id, purpose },
        }
    }
}
