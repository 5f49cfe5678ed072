//! A copy of all that a failure report may mention, so that it can be worded outside the lock.

use std::time::Duration;

use slotmap::SecondaryMap;

use super::core::State;
use crate::Envelope;
use crate::state::event::Event;
use crate::state::fault::Fault;
use crate::state::ids::{Mark, QueueId};
use crate::state::journal::Milestone;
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

/// Apart from `stats`, `drops` and `next_due`, this counts only what has stalled.
pub(crate) struct QueueSnapshot {
    pub name: String,
    pub stats: QueueStats,
    /// Messages in flight, yielded or not.
    pub stalled: usize,
    /// Deliveries that were yielded and not settled.
    pub unsettled: usize,
    pub oldest_unsettled: Option<OldestUnsettled>,
    /// Messages given to consumers that have never been polled.
    pub never_polled: usize,
    /// Messages given to consumers that have been polled, but are neither polling nor working.
    pub no_longer_polled: usize,
    /// Deliveries that were dropped unsettled. It is 0 once the queue has worked well for a while.
    pub drops: usize,
    pub next_due: Option<NextDue>,
}

pub(crate) struct OldestUnsettled {
    pub envelope: Envelope,
    #[cfg(feature = "dashboard")]
    pub delivered_at: Duration,
    pub duration: Duration,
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
        for consumer in self.consumers.views() {
            let Some(queue) = queues.get_mut(consumer.queue) else {
                continue;
            };
            if consumer.unread_since < stalled_before {
                queue.stalled += consumer.unread;
                match consumer.ever_polled {
                    _ if !consumer.unsettled.is_empty() => {}
                    true => queue.no_longer_polled += consumer.unread,
                    false => queue.never_polled += consumer.unread,
                }
            }
            for (message, delivered) in consumer.unsettled {
                if delivered.mark >= stalled_before {
                    continue;
                }
                let duration = self.now - delivered.now;
                queue.stalled += 1;
                queue.unsettled += 1;
                if (queue.oldest_unsettled.as_ref()).is_none_or(|so_far| so_far.duration < duration)
                {
                    queue.oldest_unsettled = Some(OldestUnsettled {
                        envelope: self.journal.envelope(message),
                        #[cfg(feature = "dashboard")]
                        delivered_at: delivered.now,
                        duration,
                    });
                }
            }
        }
        let ids = self.queues.ids();
        ids.filter_map(|id| queues.remove(id)).collect()
    }

    fn queue_snapshot(&self, id: QueueId, stalled_before: Mark) -> QueueSnapshot {
        QueueSnapshot {
            name: self.queues.name(id).to_string(),
            stats: self.view(id).stats(),
            stalled: 0,
            unsettled: 0,
            oldest_unsettled: None,
            never_polled: 0,
            no_longer_polled: 0,
            drops: self.journal.lasting_drops(id, stalled_before),
            next_due: self.timers.of_queue(id).next().map(|waiting| NextDue {
                scheduled: self.describe(waiting),
                purpose: waiting.purpose,
            }),
        }
    }
}
