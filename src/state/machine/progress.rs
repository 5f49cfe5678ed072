//! What a worker says that it does with its deliveries.

use std::time::Duration;

use super::consume::Delivered;
use super::core::State;
use crate::Envelope;
use crate::state::consumers::Moment;
use crate::state::ids::{ConsumerId, QueueId};

/// A handler that goes on though its delivery has been taken back. It can hang like any other.
pub(super) struct LostRun {
    pub queue: QueueId,
    pub envelope: Envelope,
    pub started: Moment,
}

impl State {
    pub fn note_worker(&mut self, delivered: &Delivered) {
        self.consumers.note_worker(delivered.tag.consumer);
    }

    /// `now` may be ahead of the state's own time, since this releases nothing.
    pub fn note_start(&mut self, delivered: &Delivered, now: Duration) {
        let mark = self.watches.mark();
        self.begin_run(delivered, Moment { now, mark });
    }

    /// The delivery is timed from the start of the run that it has been given to.
    pub fn note_takeover(&mut self, delivered: &Delivered) {
        let queue = self.consumers.queue(delivered.tag.consumer);
        let is_its_job =
            |run: &LostRun| run.queue == queue && run.envelope.id == delivered.envelope.id;
        let tag = (self.lost_runs.iter()).find_map(|(&tag, run)| is_its_job(run).then_some(tag));
        let run = tag.and_then(|tag| self.lost_runs.remove(&tag));
        self.begin_run(delivered, run.map_or(self.moment(), |run| run.started));
    }

    fn begin_run(&mut self, delivered: &Delivered, started: Moment) {
        if !self.consumers.note_start(delivered.tag, started) {
            let run = LostRun {
                queue: self.consumers.queue(delivered.tag.consumer),
                envelope: delivered.envelope.clone(),
                started,
            };
            self.lost_runs.insert(delivered.tag, run);
        }
    }

    /// For a consumer whose deliveries are about to be taken back. Only a worker is known to let go
    /// of a delivery when its handler ends.
    pub(super) fn keep_lost_runs(&mut self, consumer: ConsumerId) {
        if !self.consumers.is_worker(consumer) {
            return;
        }
        let queue = self.consumers.queue(consumer);
        let runs = self.consumers.yielded(consumer).filter_map(|yielded| {
            let run = LostRun {
                queue,
                started: yielded.started?,
                envelope: self.journal.envelope(yielded.message),
            };
            Some((yielded.tag, run))
        });
        self.lost_runs.extend(runs);
    }
}
