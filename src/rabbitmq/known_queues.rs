//! What the calls of one backend must know of each other's work on a queue.

use std::collections::{HashMap, HashSet};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex, Weak};

use super::topology::QueueType;
use crate::QueueConfig;
use crate::locking::lock;

#[derive(Default)]
pub(super) struct KnownQueues {
    in_use: Mutex<HashMap<String, Weak<QueueInUse>>>,
    declared_replicated: Mutex<HashSet<String>>,
}

/// Lives as long as a stream, a delivery or a call has it.
#[derive(Default)]
pub(super) struct QueueInUse {
    deleted: AtomicBool,
    /// Held by whoever takes dead letters, which hides them from a second reader.
    pub dead_letter_reader: async_lock::Mutex<()>,
    /// Held as well by a reader that will put them back, since they are not counted meanwhile.
    pub dead_letter_count: async_lock::RwLock<()>,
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
        let new = Arc::default();
        in_use.insert(queue.to_owned(), Arc::downgrade(&new));
        new
    }

    pub fn note_replicated(&self, queue: &str) {
        lock(&self.declared_replicated).insert(queue.to_owned());
    }

    /// The config given to `consume` need not repeat what was declared.
    pub fn type_of(&self, config: &QueueConfig) -> QueueType {
        match lock(&self.declared_replicated).contains(&config.name) {
            true => QueueType::Quorum,
            false => QueueType::of(config),
        }
    }

    pub fn note_deleted(&self, queue: &str) {
        lock(&self.declared_replicated).remove(queue);
        let in_use = lock(&self.in_use).remove(queue);
        if let Some(in_use) = in_use.as_ref().and_then(Weak::upgrade) {
            in_use.deleted.store(true, SeqCst);
        }
    }
}
