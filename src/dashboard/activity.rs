//! What each queue has done lately, for its plot.
//!
//! It is sampled from the counts, in real time. So it needs no history, and a skip of the backend's
//! clock does not wipe it.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use crate::QueueStats;
use crate::state::Summary;

pub(super) const SAMPLE_PERIOD: Duration = Duration::from_secs(1);
pub(super) const SAMPLES_KEPT: usize = 60;

/// What was settled in one period, and what was pending at its end.
pub(super) struct Sample {
    pub succeeded: usize,
    /// Retried or deferred.
    pub put_off: usize,
    pub dead_lettered: usize,
    pub pending: usize,
}

#[derive(Default)]
struct Series {
    latest: QueueStats,
    samples: VecDeque<Sample>,
}

impl Series {
    fn add(&mut self, stats: QueueStats) {
        let before = std::mem::replace(&mut self.latest, stats);
        // The counts start again when a queue is deleted and made anew.
        let rise = |count: fn(QueueStats) -> usize| count(stats).saturating_sub(count(before));
        if self.samples.len() == SAMPLES_KEPT {
            self.samples.pop_front();
        }
        self.samples.push_back(Sample {
            succeeded: rise(|stats| stats.succeeded),
            put_off: rise(|stats| stats.acked - stats.succeeded),
            dead_lettered: rise(|stats| stats.dead_lettered),
            pending: stats.pending,
        });
    }
}

#[derive(Default)]
pub(super) struct Activity {
    queues: BTreeMap<String, Series>,
    has_begun: bool,
}

impl Activity {
    pub fn sample(&mut self, summary: Summary) {
        let mut former = std::mem::take(&mut self.queues);
        for queue in summary.queues {
            let mut series = former.remove(&queue.name).unwrap_or_default();
            if !self.has_begun {
                // What was done before the dashboard started is not this second's work.
                series.latest = queue.stats;
            }
            series.add(queue.stats);
            self.queues.insert(queue.name, series);
        }
        self.has_begun = true;
    }

    /// Newest first.
    pub fn of(&self, queue: &str) -> impl Iterator<Item = &Sample> + Clone {
        (self.queues.get(queue).into_iter()).flat_map(|series| series.samples.iter().rev())
    }
}
