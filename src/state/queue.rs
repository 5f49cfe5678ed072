//! One queue's contents and counts, and how queues come to exist.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use super::backlog::Backlog;
use super::fault::Op;
use super::history::Log;
use super::schedule::{Due, Waiting};
use super::store::Claim;
use super::{ConsumerId, QueueStats, State};
use crate::text::QueueName;
use crate::{Error, QueueConfig, Result};

const REFUSED_NAMES_KEPT: usize = 8;

/// An index into `State::queues`. Queues are never removed.
pub(super) type QueueId = usize;

pub(super) struct DeadLetter {
    pub envelope: Claim,
    pub reason: String,
}

pub(super) struct Queue {
    pub name: Arc<String>,
    pub config: Option<QueueConfig>,
    /// Priorities above this sort as this.
    pub top_rank: u8,
    pub backlog: Backlog,
    pub waiting: BTreeMap<Due, Waiting>,
    /// The consumers that have room, next to be served first. Some may have gone since.
    pub turns: VecDeque<ConsumerId>,
    pub consumers: usize,
    /// Pending or in flight.
    pub active: usize,
    /// How many of `waiting` are holds.
    pub deferred: usize,
    pub dropped: usize,
    pub published: Log<Claim>,
    pub acked: Log<Claim>,
    pub succeeded: Log<Claim>,
    pub abandoned: Log<Claim>,
    pub dead_letters: Vec<DeadLetter>,
}

impl Queue {
    fn new(name: &str, history_limit: Option<usize>) -> Self {
        Self {
            name: Arc::new(name.to_owned()),
            config: None,
            top_rank: u8::MAX,
            backlog: Backlog::default(),
            waiting: BTreeMap::new(),
            turns: VecDeque::new(),
            consumers: 0,
            active: 0,
            deferred: 0,
            dropped: 0,
            published: Log::new(history_limit),
            acked: Log::new(history_limit),
            succeeded: Log::new(history_limit),
            abandoned: Log::new(history_limit),
            dead_letters: Vec::new(),
        }
    }

    pub fn stats(&self) -> QueueStats {
        QueueStats {
            delayed: self.waiting.len() - self.deferred,
            deferred: self.deferred,
            pending: self.backlog.len(),
            in_flight: self.active - self.backlog.len(),
            acked: self.acked.total(),
            succeeded: self.succeeded.total(),
            dead_lettered: self.dead_letters.len(),
            abandoned: self.abandoned.total(),
            dropped: self.dropped,
            consumers: self.consumers,
        }
    }
}

/// Totals over all queues, kept up so that a wait never has to visit them.
#[derive(Default)]
pub(super) struct Load {
    /// Messages pending or in flight.
    pub active: usize,
    /// Those of them whose queue has a consumer.
    pub attended: usize,
    /// Messages delayed or deferred.
    pub waiting: usize,
}

impl Load {
    pub fn message_entered(&mut self, queue: &mut Queue) {
        queue.active += 1;
        self.active += 1;
        self.attended += usize::from(queue.consumers > 0);
    }

    pub fn message_left(&mut self, queue: &mut Queue) {
        queue.active -= 1;
        self.active -= 1;
        self.attended -= usize::from(queue.consumers > 0);
    }

    pub fn consumer_entered(&mut self, queue: &mut Queue) {
        if queue.consumers == 0 {
            self.attended += queue.active;
        }
        queue.consumers += 1;
    }

    pub fn consumer_left(&mut self, queue: &mut Queue) {
        queue.consumers -= 1;
        if queue.consumers == 0 {
            self.attended -= queue.active;
        }
    }
}

impl State {
    /// Declares all of `configs` or none.
    pub fn declare(&mut self, configs: &[QueueConfig]) -> Result<()> {
        self.check_connected()?;
        configs.iter().try_for_each(QueueConfig::validate)?;
        if self.settings.strict {
            self.check_same_priorities(configs)?;
        }
        let names = configs.iter().map(|config| config.name.as_str());
        let failure = self.faults.on_call(Op::Declare, names);
        if let Some(failure) = failure.filter(|failure| failure.prevents_effect()) {
            return Err(Error::backend(failure));
        }
        for config in configs {
            let id = self.find_or_create(&config.name);
            let queue = &mut self.queues[id];
            queue.config.get_or_insert_with(|| config.clone());
            if self.settings.strict {
                queue.top_rank = config.max_priority;
            }
        }
        self.watches.note_change();
        failure.map_or(Ok(()), |failure| Err(Error::backend(failure)))
    }

    fn check_same_priorities(&self, configs: &[QueueConfig]) -> Result<()> {
        let mut in_this_call = BTreeMap::new();
        for config in configs {
            crate::queue::validate_broker_settings(config)?;
            let first = self.queue(&config.name).and_then(|queue| queue.config());
            let first = *in_this_call
                .entry(&config.name)
                .or_insert(first.unwrap_or(config));
            let conflict = match (first.replicated, config.replicated) {
                (true, false) => "is replicated, and cannot be declared again without".to_owned(),
                (false, true) => "is not replicated, and cannot be declared again as such".into(),
                _ if first.max_priority == config.max_priority => continue,
                _ => format!(
                    "has max_priority {}, and cannot be declared again with {}",
                    first.max_priority, config.max_priority
                ),
            };
            let name = QueueName(&config.name);
            return Err(Error::Invalid(format!("queue {name} {conflict}")));
        }
        Ok(())
    }

    /// The queue a call names, or `None` if the call may create it.
    pub(super) fn look_up(&mut self, name: &str) -> Result<Option<QueueId>> {
        match self.queue_ids.get(name) {
            None if self.settings.strict => {
                if self.refused_names.len() < REFUSED_NAMES_KEPT {
                    self.refused_names.insert(name.to_owned());
                }
                Err(Error::UnknownQueue(name.to_owned()))
            }
            found => Ok(found.copied()),
        }
    }

    pub(super) fn find_or_create(&mut self, name: &str) -> QueueId {
        if let Some(&id) = self.queue_ids.get(name) {
            return id;
        }
        let id = self.queues.len();
        self.queues
            .push(Queue::new(name, self.settings.history_limit));
        self.queue_ids.insert(name.to_owned(), id);
        id
    }
}
