//! Plays the part of the workers' loops, their handlers and the network, from event to event.

mod steps;

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use fastrand::Rng;

use super::broker::{Broker, ConsumerId, Message, Sent, Tag};
use super::checks::{Conduct, Fates};
use super::plan::{Fault, Plan, up_to};
use crate::cooperation::turns::{Seat, Turns};
use crate::worker::policy::{Arrival, JobKey, Policy, Verdict};
use crate::{Error, QueueConfig, Uuid};

/// Several times what any run that ends needs.
const MOST_EVENTS: usize = 3_000_000;
const LONGEST_RESTART: Duration = Duration::from_secs(2);

/// Names one life of one worker.
type WorkerId = u64;

enum Event {
    Publish(Message),
    Fault(Fault),
    Start { process: usize },
    At(WorkerId, News),
}

enum News {
    Opened(ConsumerId),
    Arrives(ConsumerId, Tag),
    Drained(ConsumerId),
    Alarm,
    HandlerEnds(JobKey),
    HookEnds(JobKey),
    /// A settle stores its copy or dead letter.
    Stores(JobKey, Verdict),
    Acks(JobKey),
}

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    Waiting { since: Duration },
    Handler,
    Hook,
    Settling,
}

struct InHand {
    tag: Tag,
    message: Message,
    stage: Stage,
}

struct Worker<'a> {
    process: usize,
    queue: usize,
    policy: Policy<'a>,
    conduct: Conduct,
    consumer: Option<ConsumerId>,
    /// All that it has been sent, arrived or not.
    tags: Vec<Tag>,
    jobs: BTreeMap<JobKey, InHand>,
    alarm: Option<Instant>,
}

impl Worker<'_> {
    /// What is on its way to it, or back to the broker.
    fn tags_in_passing(&self) -> impl Iterator<Item = Tag> {
        let is_kept =
            |tag| (self.jobs.values()).any(|it| it.tag == tag && it.stage != Stage::Settling);
        self.tags.iter().copied().filter(move |&tag| !is_kept(tag))
    }
}

/// Who is to blame for the jobs that are put back.
#[derive(Clone, Copy, PartialEq)]
enum Blame {
    Poison,
    Mishap,
}

pub struct World<'a> {
    plan: &'a Plan,
    turns: &'a [Turns],
    random: Rng,
    origin: Instant,
    now: Duration,
    serial: u64,
    /// By time, and then in the order in which they were scheduled.
    events: BTreeMap<(Duration, u64), Event>,
    broker: Broker,
    workers: BTreeMap<WorkerId, Worker<'a>>,
    fates: Fates<'a>,
    has_failed_once: Vec<bool>,
}

impl<'a> World<'a> {
    pub fn new(plan: &'a Plan, turns: &'a [Turns], random: Rng) -> Self {
        Self {
            plan,
            turns,
            random,
            origin: Instant::now(),
            now: Duration::ZERO,
            serial: 0,
            events: BTreeMap::new(),
            broker: Broker::new(plan.setting.size.queues),
            workers: BTreeMap::new(),
            fates: Fates::new(plan),
            has_failed_once: vec![false; plan.jobs.len()],
        }
    }

    pub fn run(mut self) {
        self.schedule_plan();
        for _ in 0..MOST_EVENTS {
            let Some(((at, _), event)) = self.events.pop_first() else {
                assert!(
                    self.broker.is_empty(),
                    "the workers wait, and jobs are left"
                );
                return self.fates.assert_all_ended();
            };
            self.now = at;
            match event {
                Event::Publish(message) => self.broker.publish(message),
                Event::Fault(fault) => self.strike(fault),
                Event::Start { process } => self.start(process),
                Event::At(id, news) if self.workers.contains_key(&id) => self.tell(id, news),
                Event::At(..) => {}
            }
            self.dispatch();
        }
        panic!("the run does not end");
    }

    fn schedule_plan(&mut self) {
        for (number, job) in self.plan.jobs.iter().enumerate() {
            let message = Message {
                job: number,
                queue: job.queue,
                arrival: Arrival {
                    id: Uuid::from_u128(number as u128),
                    attempt: 1,
                    deferrals: 0,
                    priority: job.priority,
                    interruptions: 0,
                    redelivered: false,
                },
                was_never_sent: false,
            };
            self.after(job.arrives, Event::Publish(message));
        }
        for &(at, fault) in &self.plan.faults {
            self.after(at, Event::Fault(fault));
        }
        for process in 0..self.turns.len() {
            self.after(Duration::ZERO, Event::Start { process });
        }
    }

    fn after(&mut self, delay: Duration, event: Event) {
        self.serial += 1;
        self.events.insert((self.now + delay, self.serial), event);
    }

    fn instant(&self) -> Instant {
        self.origin + self.now
    }

    fn worker(&mut self, id: WorkerId) -> &mut Worker<'a> {
        self.workers.get_mut(&id).unwrap()
    }

    fn workers_of(&self, process: usize) -> Vec<WorkerId> {
        let theirs = self.workers.iter().filter(|(_, it)| it.process == process);
        theirs.map(|(&id, _)| id).collect()
    }

    fn dispatch(&mut self) {
        for Sent { consumer, tag } in self.broker.dispatch() {
            let mut workers = self.workers.iter_mut();
            let (&id, worker) = (workers.find(|(_, it)| it.consumer == Some(consumer))).unwrap();
            worker.tags.push(tag);
            let arrives = Event::At(id, News::Arrives(consumer, tag));
            self.after(self.plan.setting.latency, arrives);
        }
    }

    fn start(&mut self, process: usize) {
        let setting = &self.plan.setting;
        let config = QueueConfig::new("q").with_prefetch(setting.prefetch);
        let queues = (0..setting.size.workers_per_queue).flat_map(|_| 0..setting.size.queues);
        for queue in queues {
            self.serial += 1;
            let (id, seat) = (
                self.serial,
                Seat::take(&self.turns[process], &queue.to_string(), self.instant()),
            );
            let worker = Worker {
                process,
                queue,
                policy: Policy::new(&config, setting.limits, id, seat),
                conduct: Conduct::default(),
                consumer: None,
                tags: Vec::new(),
                jobs: BTreeMap::new(),
                alarm: None,
            };
            self.workers.insert(id, worker);
            self.take_steps(id);
        }
    }

    fn strike(&mut self, fault: Fault) {
        let (now, instant) = (self.now, self.instant());
        match fault {
            Fault::Death { process } => self.kill(process, Blame::Mishap),
            Fault::Stop { process } => {
                for id in self.workers_of(process) {
                    if self.worker(id).conduct.note_stop(now) {
                        self.worker(id).policy.stop(instant);
                        self.take_steps(id);
                    }
                }
            }
            Fault::Cut { process } => self.cut(process),
            Fault::BrokerCrash => {
                (0..self.turns.len()).for_each(|process| self.cut(process));
                self.broker.mark_all_redelivered();
            }
        }
    }

    fn cut(&mut self, process: usize) {
        let instant = self.instant();
        for id in self.workers_of(process) {
            if self.disconnect(id, Blame::Mishap) {
                self.worker(id).conduct.note_lost_connection();
                self.worker(id).policy.lost(&Error::Disconnected, instant);
                self.take_steps(id);
            }
        }
    }

    /// Says whether the worker had a stream, and so learns of it.
    fn disconnect(&mut self, id: WorkerId, blame: Blame) -> bool {
        for tag in std::mem::take(&mut self.worker(id).tags) {
            self.put_back(tag, blame);
        }
        let consumer = self.worker(id).consumer.take();
        consumer.inspect(|&it| self.broker.cancel(it)).is_some()
    }

    fn put_back(&mut self, tag: Tag, blame: Blame) {
        match (self.broker.put_back(tag), blame) {
            (Some(job), Blame::Mishap) => self.fates.note_mishap(job),
            (Some(job), Blame::Poison) => self.fates.note_poisoning(job),
            (None, _) => {}
        }
    }

    fn kill(&mut self, process: usize, blame: Blame) {
        for id in self.workers_of(process) {
            self.end_worker(id, blame);
        }
    }

    /// A process starts again once its last worker has ended.
    fn end_worker(&mut self, id: WorkerId, blame: Blame) {
        self.disconnect(id, blame);
        let process = self.workers.remove(&id).unwrap().process;
        if self.workers_of(process).is_empty() {
            let delay = up_to(&mut self.random, LONGEST_RESTART);
            self.after(delay, Event::Start { process });
        }
    }
}
