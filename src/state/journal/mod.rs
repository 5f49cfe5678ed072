//! All that is remembered of a run: the envelopes, the history, and each queue's lists.
//!
//! A message is stored by [`Journal::accept`], and lives until [`Journal::record`] is given an event
//! that ends it. No other part counts references, so none can leak one.

#[cfg(feature = "dashboard")]
mod browse;
mod dead_letters;
mod failures;
mod history;
mod lists;
#[cfg(feature = "dashboard")]
mod stamps;
mod store;

use std::borrow::Cow;
use std::sync::Arc;
use std::time::Duration;

use slotmap::SecondaryMap;

#[cfg(feature = "dashboard")]
pub(crate) use self::browse::{Glance, Recorded};
pub(crate) use self::failures::{FailedAttempt, Failures};
pub(super) use self::history::Detail;
pub(crate) use self::history::Milestone;
use self::history::{History, event};
pub(crate) use self::lists::Listed;
use self::lists::Lists;
#[cfg(feature = "dashboard")]
pub(crate) use self::stamps::{Seen, Serial};
use self::store::Store;
use super::comebacks::Origin;
use super::event::{Event, EventKind};
use super::ids::{Mark, MessageId, QueueId};
use super::stats::QueueStats;
use crate::{Envelope, Select};

/// An event, as it is given to the journal.
pub(super) struct Entry {
    pub at: Duration,
    pub kind: EventKind,
    pub queue: QueueId,
    pub message: MessageId,
    pub detail: Option<Detail>,
}

#[derive(Default)]
pub(super) struct Journal {
    limit: usize,
    store: Store,
    #[cfg(feature = "dashboard")]
    stamps: stamps::Stamps,
    /// Why each scheduled message was sent round, which the history may forget too soon.
    #[cfg(feature = "dashboard")]
    delay_reasons: std::collections::BTreeMap<MessageId, Arc<str>>,
    history: History,
    lists: SecondaryMap<QueueId, Lists>,
    finished: usize,
    /// `Some` while a subscriber wants the events.
    untraced: Option<Vec<Event>>,
}

impl Journal {
    pub fn new(history_limit: Option<usize>) -> Self {
        Self {
            limit: history_limit.unwrap_or(usize::MAX),
            store: Store::new(history_limit.is_some()),
            ..Self::default()
        }
    }

    pub fn add_queue(&mut self, queue: QueueId) {
        self.lists.insert(queue, Lists::default());
    }

    /// Its events stay.
    pub fn remove_queue(&mut self, queue: QueueId) {
        if let Some(lists) = self.lists.remove(queue) {
            lists.release(&mut self.store);
        }
    }

    /// Each of these lives again, until an event ends it.
    pub fn take_dead_letters(&mut self, queue: QueueId, which: Select) -> Vec<MessageId> {
        self.lists[queue].dead_letters.take(which)
    }

    /// An event must follow in the same call, since that is what the message is dated by.
    pub fn accept(
        &mut self,
        envelope: &Envelope,
        queue: QueueId,
        queue_name: &Arc<String>,
        mark: Mark,
    ) -> MessageId {
        self.lists[queue].accepted += 1;
        self.insert(envelope, Arc::clone(queue_name), mark)
    }

    #[inline]
    fn insert(&mut self, envelope: &Envelope, queue_name: Arc<String>, mark: Mark) -> MessageId {
        let message = self.store.insert(envelope, queue_name, mark);
        #[cfg(feature = "dashboard")]
        self.stamps.begin(message, self.history.total());
        message
    }

    /// The one way to record an event. Its kind decides which lists the message joins, and whether
    /// the message has ended.
    #[inline(always)]
    pub fn record(&mut self, entry: Entry) {
        use EventKind::*;
        let Entry {
            at,
            kind,
            queue,
            message,
            detail,
        } = entry;
        let (lists, store, limit) = (&mut self.lists[queue], &mut self.store, self.limit);
        match kind {
            Published | Held => lists.published.add(message, limit, store),
            Succeeded => {
                lists.acked.add(message, limit, store);
                lists.succeeded.add(message, limit, store);
                lists.failures = None;
            }
            Retried | Deferred => lists.acked.add(message, limit, store),
            Abandoned => lists.abandoned.add(message, limit, store),
            DeadLettered => {
                let reason = match &detail {
                    Some(Detail::Reason(reason)) => reason.to_string(),
                    _ => String::new(),
                };
                store.retain(message);
                lists.dead_letters.add(store.id(message), message, reason);
                lists.dead_lettered += 1;
            }
            Dropped => lists.dropped += 1,
            Purged => lists.purged += 1,
            Released | Delivered | Requeued | Faulted | Redriven | Discarded => {}
        }
        #[cfg(feature = "dashboard")]
        if matches!(kind, Released | Dropped | Purged) {
            self.delay_reasons.remove(&message);
        }
        lists.finished += usize::from(kind.ends_job());
        self.finished += usize::from(kind.ends_job());
        // The last event of a message takes over the reference that `accept` made.
        if !kind.ends_message() {
            self.store.retain(message);
        }
        self.push_event(at, kind, message, detail);
    }

    /// Records a failed call. Its message may have ended, or never have been accepted.
    pub fn record_fault(&mut self, at: Duration, envelope: &Envelope, summary: String) {
        let copy = self.insert(envelope, Arc::new(envelope.queue.clone()), Mark::END);
        self.push_event(at, EventKind::Faulted, copy, Detail::reason(summary));
    }

    /// Takes over one reference to `message`.
    #[inline(always)]
    fn push_event(
        &mut self,
        at: Duration,
        kind: EventKind,
        message: MessageId,
        detail: Option<Detail>,
    ) {
        if let Some(untraced) = &mut self.untraced {
            untraced.push(event(
                at,
                kind,
                self.store.envelope(message),
                detail.as_ref(),
            ));
        }
        #[cfg(feature = "dashboard")]
        self.stamps.renew(message, self.history.total());
        self.history.push(at, kind, message, detail);
        if let Some(evicted) = self.history.evict(self.limit) {
            self.store.release(evicted);
        }
    }

    pub fn note_drop(&mut self, queue: QueueId, mark: Mark) {
        self.lists[queue].note_drop(mark);
    }

    pub fn note_failure(&mut self, queue: QueueId, attempt: FailedAttempt, mark: Mark) {
        Failures::add(&mut self.lists[queue].failures, attempt, mark);
    }

    pub fn record_milestone(&mut self, at: Duration, text: impl Into<Cow<'static, str>>) {
        self.history.push_milestone(at, text.into());
    }

    pub fn is_tracing(&self) -> bool {
        self.untraced.is_some()
    }

    pub fn begin_trace(&mut self) {
        self.untraced.get_or_insert_default();
    }

    pub fn end_trace(&mut self) -> Vec<Event> {
        self.untraced.take().unwrap_or_default()
    }
}

/// # Reading
impl Journal {
    pub fn envelope(&self, message: MessageId) -> Envelope {
        self.store.envelope(message)
    }

    pub fn event(
        &self,
        at: Duration,
        kind: EventKind,
        message: MessageId,
        detail: Option<&Detail>,
    ) -> Event {
        event(at, kind, self.envelope(message), detail)
    }

    pub fn origin(&self, message: MessageId) -> Origin {
        self.store.origin(message)
    }

    pub fn priority(&self, message: MessageId) -> u8 {
        self.store.priority(message)
    }

    pub fn list(&self, queue: QueueId, listed: Listed) -> Vec<Envelope> {
        let messages = self.lists[queue].get(listed).messages();
        messages.map(|message| self.envelope(message)).collect()
    }

    pub fn dead_letters(&self, queue: QueueId, limit: usize) -> Vec<(Envelope, String)> {
        (self.lists[queue].dead_letters.iter().take(limit))
            .map(|dead| (self.envelope(dead.message), dead.reason.clone()))
            .collect()
    }

    pub fn dead_letter_count(&self, queue: QueueId) -> usize {
        self.lists[queue].dead_letters.len()
    }

    /// The counts of the messages that have ended. The others are zero.
    pub fn stats(&self, queue: QueueId) -> QueueStats {
        self.lists[queue].stats()
    }

    pub fn lasting_drops(&self, queue: QueueId, recent: Mark) -> usize {
        self.lists[queue].lasting_drops(recent)
    }

    pub fn failures(&self, queue: QueueId) -> Option<&Failures> {
        self.lists[queue].failures.as_ref()
    }

    /// How many of the queue's messages have had no event that ends them.
    pub fn unended(&self, queue: QueueId) -> usize {
        let lists = &self.lists[queue];
        let QueueStats {
            acked,
            dead_lettered,
            abandoned,
            dropped,
            purged,
            ..
        } = lists.stats();
        lists.accepted - (acked + dead_lettered + abandoned + dropped + purged)
    }

    /// How many jobs have come to an end, on one queue or on all.
    pub fn finished(&self, queue: Option<QueueId>) -> usize {
        queue.map_or(self.finished, |queue| self.lists[queue].finished)
    }

    pub fn latest_events(&self, count: usize) -> Vec<Event> {
        self.history.latest(count, &self.store)
    }

    pub fn total_events(&self) -> usize {
        self.history.total()
    }

    pub fn milestones(&self) -> Vec<Milestone> {
        self.history.milestones()
    }

    #[cfg(test)]
    pub fn stored_envelopes(&self) -> usize {
        self.store.len()
    }
}
