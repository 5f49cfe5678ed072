//! A copy of all that a failure report may mention, so that it can be worded outside the lock.

use std::time::Duration;

use slotmap::SecondaryMap;

use super::core::State;
use crate::Envelope;
use crate::state::consumers::{ConsumerView, Moment};
use crate::state::event::Event;
use crate::state::fault::Fault;
use crate::state::ids::{Mark, QueueId};
use crate::state::journal::{Failures, Milestone};
use crate::state::stats::{QueueStats, Scheduled};
use crate::state::timers::Purpose;

const LATEST_EVENTS: usize = 20;

pub(crate) struct Snapshot {
    pub now: Duration,
    pub closed: bool,
    pub in_outage: bool,
    /// Sorted by name.
    pub queues: Vec<QueueSnapshot>,
    pub refused_names: Vec<String>,
    pub unfired_faults: Vec<Fault>,
    pub seeds: Vec<u64>,
    pub latest_events: Vec<Event>,
    pub total_events: usize,
    pub milestones: Vec<Milestone>,
}

/// Apart from `stats`, `dead_letters`, `drops` and `next_due`, this counts only what has stalled.
pub(crate) struct QueueSnapshot {
    pub name: String,
    pub stats: QueueStats,
    pub dead_letters: usize,
    /// Messages in flight, yielded or not.
    pub stalled: usize,
    /// Jobs that a worker has started, with or without a delivery that stands.
    pub running: Stalled,
    /// Jobs that a worker has and has not started.
    pub waiting: Stalled,
    /// Deliveries that any other reader has not settled.
    pub unsettled: Stalled,
    /// Messages given to consumers that have never been polled.
    pub never_polled: usize,
    /// Messages given to consumers that have been polled, but are neither polling nor working.
    pub no_longer_polled: usize,
    /// Deliveries that were dropped unsettled. It is 0 once the queue has worked well for a while.
    pub drops: usize,
    pub failures: Option<Failures>,
    pub next_due: Option<NextDue>,
}

impl QueueSnapshot {
    pub fn jobs_left(&self) -> usize {
        self.stats.pending + self.stats.in_flight + self.stats.delayed + self.stats.deferred
    }
}

/// Jobs that have all stalled in the same way.
#[derive(Default)]
pub(crate) struct Stalled {
    pub count: usize,
    pub oldest: Option<Oldest>,
}

pub(crate) struct Oldest {
    pub envelope: Envelope,
    pub since: Duration,
    pub duration: Duration,
}

impl Stalled {
    fn add(&mut self, since: Moment, now: Duration, envelope: impl FnOnce() -> Envelope) {
        self.count += 1;
        if (self.oldest.as_ref()).is_none_or(|oldest| since.now < oldest.since) {
            self.oldest = Some(Oldest {
                envelope: envelope(),
                since: since.now,
                duration: now.saturating_sub(since.now),
            });
        }
    }
}

pub(crate) struct NextDue {
    pub scheduled: Scheduled,
    pub purpose: Purpose,
}

impl State {
    /// A delivery or a stream has stalled if it has not moved since before `stalled_before`.
    pub fn snapshot(&self, stalled_before: Mark) -> Snapshot {
        Snapshot {
            now: self.now,
            closed: self.is_closed(),
            in_outage: self.connections.in_outage(),
            queues: self.queue_snapshots(stalled_before),
            refused_names: self.queues.refused_names(),
            unfired_faults: self.faults.unfired(),
            seeds: self.faults.seeds(),
            latest_events: self.latest_events(LATEST_EVENTS),
            total_events: self.total_events(),
            milestones: self.journal.milestones(),
        }
    }

    /// Sorted by name.
    pub fn queue_snapshots(&self, stalled_before: Mark) -> Vec<QueueSnapshot> {
        let snapshot = |id| (id, self.queue_snapshot(id, stalled_before));
        let mut queues: SecondaryMap<_, _> = self.queues.ids().map(snapshot).collect();
        // These first: a clock that stands still cannot tell that they began before the others.
        let lost_runs = self.lost_runs.values();
        for run in lost_runs.filter(|run| run.started.mark < stalled_before) {
            if let Some(queue) = queues.get_mut(run.queue) {
                (queue.running).add(run.started, self.now, || run.envelope.clone());
            }
        }
        for consumer in self.consumers.views() {
            if let Some(queue) = queues.get_mut(consumer.queue) {
                self.count_stalled(consumer, queue, stalled_before);
            }
        }
        let ids = self.queues.ids();
        ids.filter_map(|id| queues.remove(id)).collect()
    }

    fn count_stalled(&self, consumer: ConsumerView, queue: &mut QueueSnapshot, before: Mark) {
        if consumer.unread_since < before {
            queue.stalled += consumer.unread;
            match consumer.ever_polled {
                _ if consumer.unsettled.iter().any(|job| job.started.is_some()) => {}
                true => queue.no_longer_polled += consumer.unread,
                false => queue.never_polled += consumer.unread,
            }
        }
        for job in consumer.unsettled {
            let (jobs, since) = match job.started {
                Some(started) if consumer.is_worker => (&mut queue.running, started),
                Some(_) => (&mut queue.unsettled, job.delivered),
                None => (&mut queue.waiting, job.delivered),
            };
            if since.mark < before {
                queue.stalled += 1;
                jobs.add(since, self.now, || self.journal.envelope(job.message));
            }
        }
    }

    fn queue_snapshot(&self, id: QueueId, stalled_before: Mark) -> QueueSnapshot {
        QueueSnapshot {
            name: self.queues.name(id).to_string(),
            stats: self.view(id).stats(),
            dead_letters: self.journal.dead_letter_count(id),
            stalled: 0,
            running: Stalled::default(),
            waiting: Stalled::default(),
            unsettled: Stalled::default(),
            never_polled: 0,
            no_longer_polled: 0,
            drops: self.journal.lasting_drops(id, stalled_before),
            failures: (self.journal.failures(id).cloned())
                .filter(|failures| failures.began < stalled_before),
            next_due: self.timers.of_queue(id).next().map(|waiting| NextDue {
                scheduled: self.describe(waiting),
                purpose: waiting.purpose,
            }),
        }
    }
}
