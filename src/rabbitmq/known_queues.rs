//! What the calls of one backend must know of each other's work on a queue.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex, Weak};

use super::inspections::Inspections;
use super::rounds::Rounds;
use super::topology::QueueType;
use crate::QueueConfig;
use crate::support::locking::lock;

/// What RabbitMQ 4.3 takes a message with no priority for, in a quorum queue. Earlier versions also
/// sort it with those.
const UNSTATED_PRIORITY: u8 = 4;

#[derive(Default)]
pub(super) struct KnownQueues {
    in_use: Mutex<HashMap<String, Weak<QueueInUse>>>,
    declared: Mutex<HashMap<String, Declared>>,
}

/// What `declare` has learnt of a queue.
#[derive(Clone, Copy)]
pub(super) struct Declared {
    pub queue_type: QueueType,
    /// The queue sorts all higher priorities as this one. It is not known of an operator's queue,
    /// and a quorum queue's depends on the broker's version.
    pub max_priority: Option<u8>,
}

/// Lives as long as a stream, a delivery or a call has it.
#[derive(Default)]
pub(super) struct QueueInUse {
    pub name: String,
    deleted: AtomicBool,
    /// Of the queue to the exit of the delay ladder.
    pub binds: Rounds,
    /// Held by whoever takes dead letters, which hides them from a second reader.
    pub dead_letter_reader: async_lock::Mutex<()>,
    pub inspections: Inspections,
}

impl QueueInUse {
    pub fn is_deleted(&self) -> bool {
        self.deleted.load(SeqCst)
    }
}

impl KnownQueues {
    pub fn get(&self, queue: &str) -> Arc<QueueInUse> {
        let mut in_use = lock(&self.in_use);
        if let Some(found) = in_use.get(queue).and_then(Weak::upgrade) {
            return found;
        }
        // Only when it would grow, which keeps the cost per call constant.
        if in_use.len() == in_use.capacity() {
            in_use.retain(|_, each| each.strong_count() > 0);
        }
        let new = Arc::new(QueueInUse {
            name: queue.to_owned(),
            ..QueueInUse::default()
        });
        in_use.insert(queue.to_owned(), Arc::downgrade(&new));
        new
    }

    pub fn note_declared(&self, queue: &str, declared: Declared) {
        lock(&self.declared).insert(queue.to_owned(), declared);
    }

    pub fn declared(&self, queue: &str) -> Option<Declared> {
        lock(&self.declared).get(queue).copied()
    }

    /// The priority at which every job for this queue travels. A replicated queue is first in, first
    /// out, also beside the messages of a client that gives no priority.
    pub fn fixed_priority(&self, queue: &str) -> Option<u8> {
        (self.declared(queue)?.queue_type == QueueType::Quorum).then_some(UNSTATED_PRIORITY)
    }

    /// The config given to `consume` need not repeat what was declared.
    pub fn type_of(&self, config: &QueueConfig) -> QueueType {
        match self.declared(&config.name).map(|known| known.queue_type) {
            Some(QueueType::Quorum) => QueueType::Quorum,
            _ => QueueType::of(config),
        }
    }

    pub fn note_deleted(&self, queue: &str) {
        lock(&self.declared).remove(queue);
        let in_use = lock(&self.in_use).remove(queue);
        if let Some(in_use) = in_use.as_ref().and_then(Weak::upgrade) {
            in_use.deleted.store(true, SeqCst);
        }
    }
}
