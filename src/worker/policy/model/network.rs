//! What the workers share: the clock, the events to come, the broker, and the record of each job.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use fastrand::Rng;

use super::broker::{Broker, Message, Tag};
use super::checks::Fates;
use super::plan::{Plan, Strike};
use super::worker::News;

/// Names one life of one worker.
pub type WorkerId = u64;

pub enum Event {
    Publish(Message),
    Fault(Strike),
    AckTimeout(WorkerId, Tag),
    Start { process: usize },
    At(WorkerId, News),
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Due {
    at: Duration,
    serial: u64,
}

pub struct Network<'a> {
    pub plan: &'a Plan,
    pub random: Rng,
    pub now: Duration,
    pub broker: Broker,
    pub fates: Fates<'a>,
    origin: Instant,
    serial: u64,
    events: BTreeMap<Due, Event>,
}

impl<'a> Network<'a> {
    pub fn new(plan: &'a Plan, random: Rng) -> Self {
        Self {
            plan,
            random,
            now: Duration::ZERO,
            broker: Broker::new(plan.setting.size.queues),
            fates: Fates::new(plan),
            origin: Instant::now(),
            serial: 0,
            events: BTreeMap::new(),
        }
    }

    pub fn instant(&self) -> Instant {
        self.origin + self.now
    }

    pub fn after(&mut self, delay: Duration, event: Event) {
        self.serial += 1;
        let (at, serial) = (self.now + delay, self.serial);
        self.events.insert(Due { at, serial }, event);
    }

    pub fn next_event(&mut self) -> Option<Event> {
        let (due, event) = self.events.pop_first()?;
        self.now = due.at;
        Some(event)
    }

    pub fn put_back(&mut self, tag: Tag) {
        if let Some(job) = self.broker.put_back(tag) {
            self.fates.note_interruption(job, self.now);
        }
    }

    pub fn is_settle_bad(&mut self) -> bool {
        let setting = &self.plan.setting;
        self.now < setting.trouble && self.random.f64() < setting.bad_settles
    }
}
