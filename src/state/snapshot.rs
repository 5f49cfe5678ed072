//! A copy of all that a failure report may mention, so that it can be worded outside the lock.

use std::collections::BTreeSet;
use std::time::Duration;

use super::{Event, Purpose, QueueStats, Scheduled, State};
use crate::{Envelope, Fault};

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
}

pub(crate) struct QueueSnapshot {
    pub name: String,
    pub stats: QueueStats,
    /// Deliveries that were yielded and not settled.
    pub held: usize,
    pub longest_held: Option<LongestHeld>,
    /// Messages given to consumers that have never been polled.
    pub never_polled: usize,
    /// Messages given to consumers that have been polled, but are neither polling nor working.
    pub no_longer_polled: usize,
    pub next_due: Option<NextDue>,
}

pub(crate) struct LongestHeld {
    pub envelope: Envelope,
    pub duration: Duration,
}

pub(crate) struct NextDue {
    pub scheduled: Scheduled,
    pub purpose: Purpose,
}

impl State {
    pub fn snapshot(&self) -> Snapshot {
        let mut queues: Vec<_> = (self.queues.iter())
            .map(|queue| QueueSnapshot {
                name: queue.name.to_string(),
                stats: queue.stats(),
                held: 0,
                longest_held: None,
                never_polled: 0,
                no_longer_polled: 0,
                next_due: queue.waiting.iter().next().map(|(due, waiting)| NextDue {
                    scheduled: waiting.describe(due, self.now, &self.store),
                    purpose: waiting.purpose,
                }),
            })
            .collect();

        let mut oldest_first: Vec<_> = self.held.values().collect();
        oldest_first.sort_by_key(|held| held.since);
        for held in oldest_first {
            let queue = &mut queues[held.queue];
            queue.held += 1;
            queue.longest_held.get_or_insert_with(|| LongestHeld {
                envelope: self.store.envelope(&held.message().envelope),
                duration: self.now - held.since,
            });
        }

        let working: BTreeSet<_> = self.held.values().map(|held| held.consumer).collect();
        for (id, consumer) in &self.consumers {
            let queue = &mut queues[consumer.queue];
            if !consumer.ever_polled {
                queue.never_polled += consumer.inbox.len();
            } else if !working.contains(&id) {
                queue.no_longer_polled += consumer.inbox.len();
            }
        }

        queues.sort_by(|a, b| a.name.cmp(&b.name));
        Snapshot {
            now: self.now,
            closed: self.closed,
            in_outage: self.outages > 0,
            queues,
            refused_names: self.refused_names.iter().cloned().collect(),
            unfired_faults: self.faults.unfired(),
            seeds: self.faults.seeds(),
            latest_events: self.latest_events(LATEST_EVENTS),
            total_events: self.history.total(),
        }
    }
}
