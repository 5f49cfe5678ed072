//! The queues: their names, settings and pending messages, and how much work each has left.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use slotmap::SlotMap;

use super::backlog::{Backlog, Queued};
use super::ids::{MessageId, QueueId};
use crate::QueueConfig;

/// Enough to show a misspelling in a report, and a bound on a caller who makes names up.
const REFUSED_NAMES_KEPT: usize = 8;

/// How far some queues are from having nothing left to do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Progress {
    /// Something is pending or in flight.
    Busy,
    /// Nothing is, but something is scheduled.
    Idle,
    Drained,
}

/// Unfinished messages.
#[derive(Clone, Copy, Default)]
pub(super) struct Load {
    /// Pending or in flight.
    pub active: usize,
    /// Delayed or deferred.
    pub scheduled: usize,
}

impl Load {
    pub fn total(self) -> usize {
        self.active + self.scheduled
    }

    pub fn progress(self) -> Progress {
        match (self.active, self.scheduled) {
            (0, 0) => Progress::Drained,
            (0, _) => Progress::Idle,
            _ => Progress::Busy,
        }
    }
}

/// A change in a queue's progress.
pub(super) struct Shift<'a> {
    pub queue: &'a str,
    pub from: Progress,
    pub to: Progress,
}

struct Queue {
    name: Arc<String>,
    config: Option<QueueConfig>,
    /// Priorities above this sort as this.
    top_rank: u8,
    backlog: Backlog,
    load: Load,
    consumers: usize,
    /// Its progress at the last `take_shifts`, if its load has changed since.
    shifted_from: Option<Progress>,
}

#[derive(Default)]
pub(super) struct Queues {
    queues: SlotMap<QueueId, Queue>,
    ids: BTreeMap<String, QueueId>,
    refused_names: BTreeSet<String>,
    /// Totals, so that a wait never has to visit every queue.
    load: Load,
    /// The active messages whose queue has a consumer.
    attended: usize,
    shifted: Vec<QueueId>,
}

impl Queues {
    pub fn find(&self, name: &str) -> Option<QueueId> {
        self.ids.get(name).copied()
    }

    pub fn contains(&self, id: QueueId) -> bool {
        self.queues.contains_key(id)
    }

    pub fn create(&mut self, name: &str) -> QueueId {
        let id = self.queues.insert(Queue {
            name: Arc::new(name.to_owned()),
            config: None,
            top_rank: u8::MAX,
            backlog: Backlog::default(),
            load: Load::default(),
            consumers: 0,
            shifted_from: None,
        });
        self.ids.insert(name.to_owned(), id);
        id
    }

    pub fn remove(&mut self, id: QueueId) {
        let queue = self.queues.remove(id).expect("the queue exists");
        debug_assert_eq!(queue.load.total(), 0, "a queue took messages with it");
        debug_assert!(
            queue.shifted_from.is_none(),
            "the waits missed its last shift"
        );
        self.ids.remove(&*queue.name);
    }

    /// The first declaration stands.
    pub fn declare(&mut self, id: QueueId, config: &QueueConfig, top_rank: u8) {
        let queue = &mut self.queues[id];
        queue.config.get_or_insert_with(|| config.clone());
        queue.top_rank = top_rank;
    }

    pub fn note_refused(&mut self, name: &str) {
        if self.refused_names.len() < REFUSED_NAMES_KEPT {
            self.refused_names.insert(name.to_owned());
        }
    }

    pub fn refused_names(&self) -> Vec<String> {
        self.refused_names.iter().cloned().collect()
    }

    /// Sorted by name.
    pub fn ids(&self) -> impl Iterator<Item = QueueId> {
        self.ids.values().copied()
    }

    pub fn name(&self, id: QueueId) -> &Arc<String> {
        &self.queues[id].name
    }

    pub fn config(&self, id: QueueId) -> Option<&QueueConfig> {
        self.queues[id].config.as_ref()
    }

    pub fn backlog(&self, id: QueueId) -> &Backlog {
        &self.queues[id].backlog
    }

    /// The message stays active, until [`Self::message_left`].
    pub fn take_pending(&mut self, id: QueueId) -> Option<Queued> {
        self.queues[id].backlog.pop()
    }

    #[cfg(feature = "dashboard")]
    pub fn take_pending_if(
        &mut self,
        id: QueueId,
        is_chosen: impl Fn(MessageId) -> bool,
    ) -> Vec<Queued> {
        self.queues[id].backlog.take_if(is_chosen)
    }

    pub fn consumers(&self, id: QueueId) -> usize {
        self.queues[id].consumers
    }

    pub fn load(&self, id: QueueId) -> Load {
        self.queues[id].load
    }

    pub fn total_load(&self) -> Load {
        self.load
    }

    /// Whether no queue that has a consumer has anything pending or in flight.
    pub fn consumers_are_idle(&self) -> bool {
        self.attended == 0
    }

    /// The one way into a backlog, for plain, delayed and deferred messages alike.
    pub fn enqueue(&mut self, id: QueueId, message: MessageId, priority: u8) {
        let queue = self.change_load(id, |load| load.active += 1);
        queue.backlog.insert(message, priority.min(queue.top_rank));
        self.attended += usize::from(queue.consumers > 0);
    }

    pub fn put_back(&mut self, id: QueueId, queued: Queued) {
        self.queues[id].backlog.put_back(queued);
    }

    pub fn mark_all_redelivered(&mut self) {
        for queue in self.queues.values_mut() {
            queue.backlog.mark_all_redelivered();
        }
    }

    pub fn message_left(&mut self, id: QueueId) {
        let queue = self.change_load(id, |load| load.active -= 1);
        self.attended -= usize::from(queue.consumers > 0);
    }

    pub fn delay_began(&mut self, id: QueueId) {
        self.change_load(id, |load| load.scheduled += 1);
    }

    pub fn delay_ended(&mut self, id: QueueId) {
        self.change_load(id, |load| load.scheduled -= 1);
    }

    fn change_load(&mut self, id: QueueId, change: impl Fn(&mut Load)) -> &mut Queue {
        let queue = &mut self.queues[id];
        if queue.shifted_from.is_none() {
            queue.shifted_from = Some(queue.load.progress());
            self.shifted.push(id);
        }
        change(&mut self.load);
        change(&mut queue.load);
        queue
    }

    pub fn consumer_entered(&mut self, id: QueueId) {
        let queue = &mut self.queues[id];
        if queue.consumers == 0 {
            self.attended += queue.load.active;
        }
        queue.consumers += 1;
    }

    pub fn consumer_left(&mut self, id: QueueId) {
        let queue = &mut self.queues[id];
        queue.consumers -= 1;
        if queue.consumers == 0 {
            self.attended -= queue.load.active;
        }
    }

    /// Reports each queue whose progress is not what it was at the last call of this.
    pub fn take_shifts(&mut self, mut report: impl FnMut(Shift<'_>)) {
        for id in self.shifted.drain(..) {
            let queue = &mut self.queues[id];
            let to = queue.load.progress();
            if let Some(from) = queue.shifted_from.take().filter(|&from| from != to) {
                let queue = &queue.name;
                report(Shift { queue, from, to });
            }
        }
    }
}
