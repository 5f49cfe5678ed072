//! Starts the processes, strikes them with faults, and runs from event to event.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use fastrand::Rng;

use super::broker::{Message, Sent, Tag};
use super::network::{Event, Network, WorkerId};
use super::plan::{ACK_TIMEOUT, Fault, Plan, Strike, up_to};
use super::worker::{Exit, News, Worker};

/// Several times what any run that ends needs.
const MOST_EVENTS: usize = 10_000_000;
const LONGEST_RESTART: Duration = Duration::from_secs(5);

pub struct Fleet<'a> {
    net: Network<'a>,
    workers: BTreeMap<WorkerId, Worker>,
    started: WorkerId,
    /// The processes whose next recurring fault is scheduled.
    doomed: BTreeSet<usize>,
}

impl<'a> Fleet<'a> {
    pub fn new(plan: &'a Plan, random: Rng) -> Self {
        let mut net = Network::new(plan, random);
        for (number, job) in plan.jobs.iter().enumerate() {
            net.after(job.arrives, Event::Publish(Message::new(number, job)));
        }
        for &(at, strike) in &plan.faults {
            net.after(at, Event::Fault(strike));
        }
        for process in 0..plan.setting.size.processes {
            net.after(Duration::ZERO, Event::Start { process });
        }
        Self {
            net,
            workers: BTreeMap::new(),
            started: 0,
            doomed: BTreeSet::new(),
        }
    }

    pub fn run(mut self) {
        for _ in 0..MOST_EVENTS {
            let Some(event) = self.net.next_event() else {
                let is_done = self.net.broker.is_empty();
                assert!(is_done, "the workers wait, and jobs are left");
                return assert_eq!(self.net.fates.unended(), [""; 0], "jobs are lost");
            };
            match event {
                Event::Publish(message) => self.net.broker.publish(message),
                Event::Fault(strike) => self.strike(strike),
                Event::AckTimeout(id, tag) => self.time_out(id, tag),
                Event::Start { process } => self.start(process),
                Event::At(id, news) => self.tell(id, news),
            }
            self.dispatch();
        }
        panic!("the run does not end: {:#?}", self.net.fates.unended());
    }

    fn dispatch(&mut self) {
        let setting = &self.net.plan.setting;
        for Sent { consumer, tag } in self.net.broker.dispatch() {
            let mut workers = self.workers.iter_mut();
            let (&id, worker) = (workers.find(|(_, it)| it.consumer == Some(consumer))).unwrap();
            worker.tags.insert(tag, consumer);
            let arrives = Event::At(id, News::Arrives(consumer, tag));
            self.net.after(setting.latency, arrives);
            self.net.after(ACK_TIMEOUT, Event::AckTimeout(id, tag));

            let (process, now) = (worker.process, self.net.now);
            let recurring = (setting.recurring).filter(|it| now + it.after < setting.trouble);
            if let Some(recurring) = recurring.filter(|_| self.doomed.insert(process)) {
                let fault = recurring.fault;
                (self.net).after(recurring.after, Event::Fault(Strike { fault, process }));
            }
        }
    }

    fn start(&mut self, process: usize) {
        let size = self.net.plan.setting.size;
        for queue in (0..size.workers_per_queue).flat_map(|_| 0..size.queues) {
            self.started += 1;
            let worker = Worker::new(self.started, process, queue, &self.net.plan.setting);
            self.workers.insert(self.started, worker);
            self.tell(self.started, News::Alarm);
        }
    }

    fn tell(&mut self, id: WorkerId, news: News) {
        let Some(worker) = self.workers.get_mut(&id) else {
            return;
        };
        let process = worker.process;
        match worker.hear(news, &mut self.net) {
            Ok(()) => {}
            Err(Exit::Returned) => self.end(id),
            Err(Exit::Poisoned) => self.strike_workers(process, Fault::Death),
        }
    }

    fn strike(&mut self, Strike { fault, process }: Strike) {
        self.doomed.remove(&process);
        if fault != Fault::BrokerCrash {
            return self.strike_workers(process, fault);
        }
        for process in 0..self.net.plan.setting.size.processes {
            self.strike_workers(process, fault);
        }
        for job in self.net.broker.mark_all_redelivered() {
            self.net.fates.note_interruption(job, self.net.now);
        }
    }

    fn strike_workers(&mut self, process: usize, fault: Fault) {
        let theirs = self.workers.iter().filter(|(_, it)| it.process == process);
        for id in Vec::from_iter(theirs.map(|(&id, _)| id)) {
            match fault {
                Fault::Death => self.end(id),
                Fault::Stop => self.tell(id, News::Stop),
                Fault::Cut | Fault::BrokerCrash => self.tell(id, News::Cut),
            }
        }
    }

    fn time_out(&mut self, id: WorkerId, tag: Tag) {
        if self.net.broker.unsettled(tag).is_some() {
            self.tell(id, News::TimedOut(tag));
        }
    }

    /// A process starts again once its last worker has ended.
    fn end(&mut self, id: WorkerId) {
        let mut worker = self.workers.remove(&id).unwrap();
        worker.disconnect(|_| true, &mut self.net);
        let process = worker.process;
        if self.workers.values().all(|it| it.process != process) {
            let delay = up_to(&mut self.net.random, LONGEST_RESTART);
            self.net.after(delay, Event::Start { process });
        }
    }
}
