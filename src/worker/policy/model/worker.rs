//! Plays one worker's loop and its handlers: the news that reaches it, and the steps that it takes.

use std::collections::BTreeMap;
use std::mem::{replace, swap};
use std::time::{Duration, Instant};

use super::broker::{ConsumerId, Message, Tag};
use super::checks::{Conduct, LATENESS, LONG_RUN, assert_short_wait};
use super::network::{Event, Network, WorkerId};
use super::plan::{Setting, up_to};
use crate::worker::policy::{JobKey, Policy, Reason, Received, Step, Verdict};
use crate::{Error, JobErrorKind, QueueConfig};

const MOST_STEPS_AT_ONCE: usize = 10_000;
const SLOWEST_SETTLE: Duration = Duration::from_secs(3);

pub enum News {
    Arrives(ConsumerId, Tag),
    Drained(ConsumerId),
    Alarm,
    Stop,
    Cut,
    /// The broker closes that delivery's channel.
    TimedOut(Tag),
    HandlerEnds(JobKey),
    HookEnds(JobKey),
    /// A settle stores its copy or dead letter.
    Stores(JobKey, Verdict),
    Acks(JobKey),
}

pub enum Exit {
    Returned,
    Poisoned,
}

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    Waiting,
    Handler,
    Hook,
    Settling,
}

struct InHand {
    tag: Tag,
    message: Message,
    stage: Stage,
    /// When it began to wait, or to run.
    since: Duration,
    /// A second live delivery of its job has met its run, so more runs are no fault.
    has_duplicate: bool,
}

pub struct Worker {
    id: WorkerId,
    pub process: usize,
    queue: usize,
    policy: Policy,
    conduct: Conduct,
    pub consumer: Option<ConsumerId>,
    /// All that it has been sent and has not acked, arrived or not.
    pub tags: BTreeMap<Tag, ConsumerId>,
    jobs: BTreeMap<JobKey, InHand>,
    alarm: Option<Instant>,
}

impl Worker {
    pub fn new(id: WorkerId, process: usize, queue: usize, setting: &Setting) -> Self {
        let config = QueueConfig::new("q").with_prefetch(setting.prefetch);
        Self {
            id,
            process,
            queue,
            policy: Policy::new(&config, setting.limits, id),
            conduct: Conduct::default(),
            consumer: None,
            tags: BTreeMap::new(),
            jobs: BTreeMap::new(),
            alarm: None,
        }
    }

    pub fn hear(&mut self, news: News, net: &mut Network) -> Result<(), Exit> {
        let stage_of = |job| self.jobs.get(&job).map(|job| job.stage);
        match news {
            News::Arrives(consumer, tag) if self.consumer == Some(consumer) => {
                self.receive(tag, net);
            }
            News::Arrives(_, tag) => net.put_back(tag),
            News::Drained(consumer) if self.consumer == Some(consumer) => {
                self.consumer = None;
                self.policy.unsubscribed();
            }
            News::Stop if self.conduct.note_stop(net.now) => self.policy.stop(net.instant()),
            News::Cut => self.disconnect(|_| true, net),
            News::TimedOut(tag) => {
                let late = self.tags[&tag];
                self.disconnect(|consumer| consumer == late, net);
            }
            News::HandlerEnds(job) if stage_of(job) == Some(Stage::Handler) => {
                self.end_handler(job, net)?;
            }
            News::HookEnds(job) if stage_of(job) == Some(Stage::Hook) => {
                net.fates.end_hook(self.jobs[&job].message.job)?;
                self.policy.hook_ended(job, net.instant());
                self.begin_settle(job, Verdict::DeadLetter(Reason::Failed), net);
            }
            News::Stores(job, verdict) => self.store(job, verdict, net),
            News::Acks(job) => self.ack(job, net),
            _ => {}
        }
        self.take_steps(net)
    }

    /// The worker learns of it only if its stream is among those that are lost.
    pub fn disconnect(&mut self, is_lost: impl Fn(ConsumerId) -> bool, net: &mut Network) {
        self.tags.retain(|&tag, &mut consumer| {
            if is_lost(consumer) {
                net.put_back(tag);
            }
            !is_lost(consumer)
        });
        if let Some(consumer) = self.consumer.take_if(|consumer| is_lost(*consumer)) {
            net.broker.cancel(consumer);
            self.policy.lost(&Error::Disconnected, net.instant());
        }
    }

    fn receive(&mut self, tag: Tag, net: &mut Network) {
        let message = net.broker.unsettled(tag).unwrap().clone();
        let Received { job, run } = self.policy.received(message.arrival.clone(), net.instant());
        let is_long_run = |it: &InHand| {
            matches!(it.stage, Stage::Handler | Stage::Hook)
                && it.since + LONG_RUN <= net.now
                && it.message.is_same_envelope(&message)
        };
        let has_lost_its_delivery =
            |it: &InHand| !self.tags.contains_key(&it.tag) && !it.has_duplicate;
        match run {
            Some(run) => assert!(is_long_run(&self.jobs[&run]), "it joins the wrong run"),
            None if message.arrival.may_be_a_return() => {
                let mut orphans = self.jobs.values().filter(|it| has_lost_its_delivery(it));
                assert!(!orphans.any(is_long_run), "it restarts long work");
            }
            None => {}
        }
        let mut new = InHand {
            tag,
            message,
            stage: Stage::Waiting,
            since: net.now,
            has_duplicate: false,
        };
        if let Some(run) = run.and_then(|run| self.jobs.get_mut(&run)) {
            run.has_duplicate |= self.tags.contains_key(&run.tag);
            swap(&mut new.tag, &mut run.tag);
            swap(&mut new.message, &mut run.message);
        }
        self.jobs.insert(job, new);
    }

    fn take_steps(&mut self, net: &mut Network) -> Result<(), Exit> {
        self.conduct.assert_within_grace(&net.plan.setting, net.now);
        for _ in 0..MOST_STEPS_AT_ONCE {
            match self.policy.next_step(net.instant()) {
                Step::Wait(until) => {
                    self.set_alarm(until, net);
                    return Ok(());
                }
                Step::Return => {
                    let is_done = self.jobs.values().all(|it| it.stage == Stage::Settling);
                    assert!(is_done, "it returns with a job in hand");
                    return Err(Exit::Returned);
                }
                step => self.take(step, net),
            }
        }
        panic!("the worker spins");
    }

    fn set_alarm(&mut self, until: Option<Instant>, net: &mut Network) {
        let is_new = replace(&mut self.alarm, until) != until;
        if let Some(until) = until {
            assert!(net.instant() < until, "it waits for a time that has passed");
            if is_new {
                let delay = until - net.instant() + up_to(&mut net.random, LATENESS);
                net.after(delay, Event::At(self.id, News::Alarm));
            }
        }
    }

    fn take(&mut self, step: Step, net: &mut Network) {
        let setting = &net.plan.setting;
        match step {
            Step::Subscribe { prefetch } => {
                let consumer = net.broker.consume(self.queue, prefetch);
                assert_eq!(self.consumer.replace(consumer), None);
            }
            Step::Unsubscribe { .. } => {
                let consumer = self.consumer.unwrap();
                net.broker.cancel(consumer);
                let delay = setting.latency * u32::from(setting.drains);
                net.after(delay, Event::At(self.id, News::Drained(consumer)));
            }
            Step::Start(job) => {
                self.conduct.note_start(setting, net.now);
                let length = net.plan.jobs[self.move_on(job, Stage::Handler, net.now)].length;
                net.after(length, Event::At(self.id, News::HandlerEnds(job)));
            }
            Step::Hook(job, reason) => {
                let number = self.move_on(job, Stage::Hook, net.now);
                net.fates.assert_deserved(number, &reason);
                let length = net.plan.jobs[number].length;
                net.after(length, Event::At(self.id, News::HookEnds(job)));
            }
            Step::Settle(job, verdict) => {
                net.fates.assert_is_fair(&self.jobs[&job].message, &verdict);
                self.begin_settle(job, verdict, net);
            }
            Step::Forget(job) => {
                let tag = self.jobs.remove(&job).unwrap().tag;
                assert!(net.broker.unsettled(tag).is_none(), "it drops a job");
            }
            Step::DropWork(jobs) => {
                for job in jobs {
                    self.move_on(job, Stage::Waiting, net.now);
                }
            }
            Step::Wait(_) | Step::Return => unreachable!("only `next_step` gives these"),
        }
    }

    /// Gives the job's number in the plan.
    fn move_on(&mut self, job: JobKey, next: Stage, now: Duration) -> usize {
        let in_hand = self.jobs.get_mut(&job).unwrap();
        match replace(&mut in_hand.stage, next) {
            Stage::Waiting => assert_short_wait(now - replace(&mut in_hand.since, now)),
            Stage::Handler => self.conduct.note_end(),
            Stage::Hook => {}
            Stage::Settling => panic!("a job is used after its settle has begun"),
        }
        if next == Stage::Waiting {
            in_hand.since = now;
        }
        in_hand.message.job
    }

    fn end_handler(&mut self, job: JobKey, net: &mut Network) -> Result<(), Exit> {
        let outcome = net.fates.end_handler(self.jobs[&job].message.job)?;
        if let Err(JobErrorKind::Throttled(delay)) = outcome {
            self.conduct.note_throttling(net.now + delay);
        }
        let step = self.policy.handled(job, outcome, net.instant());
        self.take(step, net);
        Ok(())
    }

    fn begin_settle(&mut self, job: JobKey, verdict: Verdict, net: &mut Network) {
        self.move_on(job, Stage::Settling, net.now);
        let delay = match net.is_settle_bad() {
            true => up_to(&mut net.random, SLOWEST_SETTLE),
            false => net.plan.setting.latency,
        };
        net.after(delay, Event::At(self.id, News::Stores(job, verdict)));
    }

    /// Ends the settle if it is refused, or the broker has taken its job back.
    fn fails(&mut self, job: JobKey, is_refused: bool, net: &mut Network) -> bool {
        let tag = self.jobs[&job].tag;
        let error = match net.broker.unsettled(tag) {
            None => Error::Disconnected,
            Some(_) if is_refused => Error::backend("refused"),
            Some(_) => return false,
        };
        net.put_back(tag);
        self.release(job);
        self.policy.settle_failed(job, &error, net.instant());
        true
    }

    fn release(&mut self, job: JobKey) -> Tag {
        let tag = self.jobs.remove(&job).unwrap().tag;
        self.tags.remove(&tag);
        tag
    }

    fn store(&mut self, job: JobKey, verdict: Verdict, net: &mut Network) {
        if self.fails(job, net.is_settle_bad(), net) {
            return;
        }
        let message = &self.jobs[&job].message;
        match verdict {
            Verdict::Ack | Verdict::AckAgain | Verdict::DeadLetter(_) => {
                net.fates.note_end(message.job);
            }
            Verdict::Requeue => {
                net.put_back(self.release(job));
                return self.policy.settled(job, net.instant());
            }
            verdict => {
                let (copy, delay) = message.copy_for(&verdict);
                net.after(delay, Event::Publish(copy));
            }
        }
        net.after(
            net.plan.setting.latency,
            Event::At(self.id, News::Acks(job)),
        );
    }

    fn ack(&mut self, job: JobKey, net: &mut Network) {
        // Seldom, since each such failure can double the job.
        let is_refused = net.is_settle_bad() && net.random.u8(..10) == 0;
        if !self.fails(job, is_refused, net) {
            net.broker.ack(self.release(job));
            self.policy.settled(job, net.instant());
        }
    }
}
