//! One worker's loop: the news that reaches it, and the steps that it takes.

use std::time::{Duration, Instant};

use super::super::checks::{LATENESS, assert_short_wait};
use super::super::plan::{Nature, TROUBLE, up_to};
use super::{Blame, Event, InHand, News, Stage, WorkerId, World};
use crate::worker::policy::{JobKey, Reason, Step, Verdict};
use crate::{Error, JobErrorKind};

const MOST_STEPS_AT_ONCE: usize = 10_000;
const SLOWEST_SETTLE: Duration = Duration::from_secs(3);

impl World<'_> {
    pub(super) fn tell(&mut self, id: WorkerId, news: News) {
        let (now, instant, setting) = (self.now, self.instant(), &self.plan.setting);
        let worker = self.workers.get_mut(&id).unwrap();
        let stage_of = |job| worker.jobs.get(&job).map(|job| job.stage);
        match news {
            News::Opened(consumer) if worker.consumer == Some(consumer) => {
                worker.policy.subscribed(instant);
            }
            News::Arrives(consumer, tag) if worker.consumer == Some(consumer) => {
                let message = self.broker.unsettled(tag).unwrap();
                (worker.conduct).note_arrival(&message, setting, &mut self.fates);
                let job = worker.policy.received(message.arrival, instant);
                let stage = Stage::Waiting { since: now };
                let in_hand = InHand {
                    tag,
                    message,
                    stage,
                };
                worker.jobs.insert(job, in_hand);
            }
            News::Arrives(_, tag) => self.put_back(tag, Blame::Mishap),
            News::Drained(consumer) if worker.consumer == Some(consumer) => {
                worker.consumer = None;
                worker.policy.unsubscribed();
            }
            News::HandlerEnds(job) if stage_of(job) == Some(Stage::Handler) => {
                self.end_handler(id, job);
            }
            News::HookEnds(job) if stage_of(job) == Some(Stage::Hook) => self.end_hook(id, job),
            News::Stores(job, verdict) => self.store(id, job, verdict),
            News::Acks(job) => self.ack(id, job),
            _ => {}
        }
        if self.workers.contains_key(&id) {
            self.take_steps(id);
        }
    }

    pub(super) fn take_steps(&mut self, id: WorkerId) {
        let (now, instant, setting) = (self.now, self.instant(), &self.plan.setting);
        self.worker(id).conduct.assert_within_grace(setting, now);
        for _ in 0..MOST_STEPS_AT_ONCE {
            match self.worker(id).policy.next_step(instant) {
                Step::Wait(until) => return self.set_alarm(id, until),
                Step::Return => {
                    let mut jobs = self.worker(id).jobs.values();
                    let is_settling = |job: &InHand| job.stage == Stage::Settling;
                    assert!(jobs.all(is_settling), "it returns with a job in hand");
                    return self.end_worker(id, Blame::Mishap);
                }
                step => self.take(id, step),
            }
        }
        panic!("the worker spins");
    }

    fn set_alarm(&mut self, id: WorkerId, until: Option<Instant>) {
        let is_new = std::mem::replace(&mut self.worker(id).alarm, until) != until;
        if let Some(until) = until {
            assert!(
                self.instant() < until,
                "it waits for a time that has passed"
            );
            if is_new {
                let delay = until - self.instant() + up_to(&mut self.random, LATENESS);
                self.after(delay, Event::At(id, News::Alarm));
            }
        }
    }

    fn take(&mut self, id: WorkerId, step: Step) {
        let (now, setting) = (self.now, &self.plan.setting);
        let worker = self.workers.get_mut(&id).unwrap();
        match step {
            Step::Subscribe { prefetch } => {
                let consumer = self.broker.consume(worker.queue, prefetch);
                assert_eq!(worker.consumer.replace(consumer), None);
                self.after(setting.latency, Event::At(id, News::Opened(consumer)));
            }
            Step::Unsubscribe { .. } => {
                let consumer = worker.consumer.unwrap();
                self.broker.cancel(consumer);
                let delay = setting.latency * u32::from(setting.drains);
                self.after(delay, Event::At(id, News::Drained(consumer)));
            }
            Step::Start(job) => {
                worker.conduct.note_start(setting, now);
                let length = self.move_on(id, job, Stage::Handler);
                self.after(length, Event::At(id, News::HandlerEnds(job)));
            }
            Step::Hook(job, reason) => {
                let number = worker.jobs[&job].message.job;
                self.fates.assert_deserved(number, &reason);
                let length = self.move_on(id, job, Stage::Hook);
                self.after(length, Event::At(id, News::HookEnds(job)));
            }
            Step::Settle(job, verdict) => {
                if let Verdict::DeadLetter(reason) = &verdict {
                    (self.fates).assert_deserved(worker.jobs[&job].message.job, reason);
                }
                self.begin_settle(id, job, verdict);
            }
            Step::Forget(job) => {
                let tag = worker.jobs.remove(&job).unwrap().tag;
                assert!(self.broker.unsettled(tag).is_none(), "it drops a job");
            }
            Step::DropWork(jobs) => {
                for job in jobs {
                    self.move_on(id, job, Stage::Waiting { since: now });
                }
            }
            Step::Wait(_) | Step::Return => unreachable!("only `next_step` gives these"),
        }
    }

    /// Gives the length of the job's handler or hook.
    fn move_on(&mut self, id: WorkerId, job: JobKey, next: Stage) -> Duration {
        let worker = self.workers.get_mut(&id).unwrap();
        let in_hand = worker.jobs.get_mut(&job).unwrap();
        match std::mem::replace(&mut in_hand.stage, next) {
            Stage::Waiting { since } => assert_short_wait(self.now - since),
            Stage::Handler => worker.conduct.note_end(),
            Stage::Hook => {}
            Stage::Settling => panic!("a job is used after its settle has begun"),
        }
        self.plan.jobs[in_hand.message.job].length
    }

    fn end_handler(&mut self, id: WorkerId, job: JobKey) {
        let (now, instant) = (self.now, self.instant());
        let number = self.worker(id).jobs[&job].message.job;
        let has_failed = std::mem::replace(&mut self.has_failed_once[number], true);
        let outcome = match self.plan.jobs[number].nature {
            Nature::Poison { .. } => return self.poison(id, job),
            Nature::Hopeless | Nature::PoisonInHook => Err(JobErrorKind::Permanent),
            Nature::FailsOnce(failure) if !has_failed => Err(failure),
            Nature::FailsOnce(_) | Nature::Succeeds => Ok(()),
        };
        if let Err(JobErrorKind::Throttled(delay)) = outcome {
            self.worker(id).conduct.note_throttling(now + delay);
        }
        let step = self.worker(id).policy.handled(job, outcome, instant);
        self.take(id, step);
    }

    fn end_hook(&mut self, id: WorkerId, job: JobKey) {
        let (number, instant) = (self.worker(id).jobs[&job].message.job, self.instant());
        match self.plan.jobs[number].nature {
            Nature::Poison { in_hook_too: true } | Nature::PoisonInHook => self.poison(id, job),
            _ => {
                self.worker(id).policy.hook_ended(job, instant);
                self.begin_settle(id, job, Verdict::DeadLetter(Reason::Failed));
            }
        }
    }

    fn poison(&mut self, id: WorkerId, job: JobKey) {
        let worker = &self.workers[&id];
        let InHand { message, stage, .. } = worker.jobs[&job];
        for other in self.workers_of(worker.process) {
            if other != id || stage == Stage::Hook {
                let tags = self.workers[&other].tags_in_passing();
                for passing in tags.filter_map(|tag| self.broker.unsettled(tag)) {
                    self.fates.note_caught_in_passing(&passing, &message);
                }
            }
        }
        let blame = match self.fates.note_kill(&message) {
            true => Blame::Poison,
            false => Blame::Mishap,
        };
        self.kill(worker.process, blame);
    }

    fn is_settle_bad(&mut self) -> bool {
        self.now < TROUBLE && self.random.f64() < self.plan.setting.bad_settles
    }

    fn begin_settle(&mut self, id: WorkerId, job: JobKey, verdict: Verdict) {
        self.move_on(id, job, Stage::Settling);
        let delay = match self.is_settle_bad() {
            true => up_to(&mut self.random, SLOWEST_SETTLE),
            false => self.plan.setting.latency,
        };
        self.after(delay, Event::At(id, News::Stores(job, verdict)));
    }

    /// Ends the settle if it is refused, or the broker has taken its job back.
    fn fails(&mut self, id: WorkerId, job: JobKey, is_refused: bool) -> bool {
        let (tag, instant) = (self.worker(id).jobs[&job].tag, self.instant());
        let error = match self.broker.unsettled(tag) {
            None => Error::Disconnected,
            Some(_) if is_refused => Error::backend("refused"),
            Some(_) => return false,
        };
        self.put_back(tag, Blame::Mishap);
        self.worker(id).jobs.remove(&job);
        self.worker(id).policy.settle_failed(job, &error, instant);
        true
    }

    fn store(&mut self, id: WorkerId, job: JobKey, verdict: Verdict) {
        let is_refused = self.is_settle_bad();
        if self.fails(id, job, is_refused) {
            return;
        }
        let InHand { tag, message, .. } = self.worker(id).jobs[&job];
        let mut copy = message;
        let delay = match verdict {
            Verdict::Ack | Verdict::DeadLetter(_) => {
                self.fates.note_end(message.job);
                None
            }
            Verdict::Requeue => {
                // Only a job that is `redelivered` anyway may be put back at no cost.
                assert!(message.arrival.redelivered || message.arrival.interruptions > 5);
                self.broker.put_back(tag);
                let instant = self.instant();
                self.worker(id).jobs.remove(&job);
                return self.worker(id).policy.settled(job, instant);
            }
            Verdict::Retry {
                default_delay: delay,
            }
            | Verdict::Defer(delay)
            | Verdict::Throttle(delay) => {
                copy.arrival.interruptions = 0;
                Some(delay)
            }
            Verdict::Count(count) => {
                self.fates.assert_count_has_cause(message.job, count);
                copy.arrival.interruptions = count;
                Some(Duration::ZERO)
            }
            Verdict::GiveBack { delay } => Some(delay),
        };
        if let Some(delay) = delay {
            self.after(delay, Event::Publish(copy));
        }
        self.after(self.plan.setting.latency, Event::At(id, News::Acks(job)));
    }

    fn ack(&mut self, id: WorkerId, job: JobKey) {
        // Seldom, since each such failure can double the job.
        let is_refused = self.is_settle_bad() && self.random.u8(..10) == 0;
        if !self.fails(id, job, is_refused) {
            let (in_hand, instant) = (self.worker(id).jobs.remove(&job).unwrap(), self.instant());
            self.broker.ack(in_hand.tag);
            self.worker(id).policy.settled(job, instant);
        }
    }
}
