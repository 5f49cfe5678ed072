//! All that is remembered of a run: envelopes, history, lists, and what the waits need.
//!
//! A message is stored by [`Journal::accept`], and lives until [`Journal::record`] is given an event
//! that ends it. No other part counts references, so none can leak one.

#[cfg(feature = "dashboard")]
mod browse;
mod comebacks;
mod dead_letters;
mod history;
mod lists;
mod store;
mod watches;

use std::borrow::Cow;
use std::sync::Arc;
use std::task::Waker;
use std::time::Duration;

use slotmap::SecondaryMap;

#[cfg(feature = "dashboard")]
pub(crate) use self::browse::Glance;
pub(super) use self::comebacks::Blame;
pub(crate) use self::comebacks::Comebacks;
use self::comebacks::Tallies;
use self::dead_letters::DeadLetter;
pub(super) use self::history::Detail;
pub(crate) use self::history::Milestone;
use self::history::{History, event};
pub(crate) use self::lists::Listed;
use self::lists::Lists;
use self::store::Store;
pub(crate) use self::watches::{Goal, Scope, Target};
pub(super) use self::watches::{Outlook, Verdict, Watches};
use super::event::{Event, EventKind};
use super::ids::{Mark, MessageId, QueueId, WatchId};
use super::queues::Progress;
use super::stats::QueueStats;
use super::wakers::Wakers;
use crate::{Envelope, Select};

/// An event, as it is given to the journal.
pub(super) struct Entry {
    pub at: Duration,
    pub kind: EventKind,
    pub queue: QueueId,
    pub message: MessageId,
    pub detail: Option<Detail>,
}

/// A delivery that ends with its job still to do.
pub(super) struct Comeback {
    /// The message that carries the job on: the same one, if it is put back.
    pub successor: MessageId,
    pub blame: Blame,
}

#[derive(Default)]
pub(super) struct Journal {
    limit: usize,
    store: Store,
    history: History,
    lists: SecondaryMap<QueueId, Lists>,
    finished: usize,
    /// `Some` while a subscriber wants the events.
    untraced: Option<Vec<Event>>,
    watches: Watches,
    tallies: Tallies,
    mark: Mark,
    /// Whether the waits have yet to hear of something.
    changed: bool,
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
        self.changed = true;
    }

    /// Each of these lives again, until an event ends it.
    pub fn take_dead_letters(&mut self, queue: QueueId, which: Select) -> Vec<MessageId> {
        self.lists[queue].dead_letters.take(which)
    }

    pub fn accept(&mut self, envelope: &Envelope, queue_name: &Arc<String>) -> MessageId {
        self.store
            .insert(envelope, Arc::clone(queue_name), self.mark)
    }

    /// The one way to record an event. Its kind decides which lists the message joins, and whether
    /// the message has ended.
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
            }
            Retried | Deferred => lists.acked.add(message, limit, store),
            Abandoned => lists.abandoned.add(message, limit, store),
            DeadLettered => {
                let reason = match &detail {
                    Some(Detail::Reason(reason)) => reason.to_string(),
                    _ => String::new(),
                };
                store.retain(message);
                let id = store.id(message);
                lists.dead_letters.add(DeadLetter {
                    id,
                    message,
                    reason,
                });
                lists.dead_lettered += 1;
            }
            Dropped => lists.dropped += 1,
            Purged => lists.purged += 1,
            Released | Delivered | Requeued | Faulted | Redriven | Discarded => {}
        }
        let finishes_job = matches!(
            kind,
            Succeeded | DeadLettered | Abandoned | Dropped | Purged
        );
        lists.finished += usize::from(finishes_job);
        self.finished += usize::from(finishes_job);
        if finishes_job || matches!(kind, Retried | Deferred | Redriven | Discarded) {
            // The history takes over the reference that `accept` made.
            self.tallies.forget(message);
        } else {
            self.store.retain(message);
        }
        self.push_event(at, kind, message, detail);
    }

    /// Records an event with which a job comes back, and counts that for the waits.
    pub fn record_comeback(&mut self, entry: Entry, comeback: Comeback, wakers: &mut Wakers) {
        if !self.watches.is_empty() {
            let envelope = self.store.envelope(entry.message);
            let latest = event(entry.at, entry.kind, envelope, entry.detail.as_ref());
            let origin = self.store.origin(entry.message);
            let tally =
                (self.tallies).count(entry.message, origin, latest, comeback.blame, self.mark);
            if tally.may_be_runaway() {
                self.watches.check_runaway(tally, wakers);
            }
            let attempt = self.store.origin(comeback.successor).attempt;
            (self.tallies).pass_on(entry.message, entry.queue, comeback.successor, attempt);
        }
        self.record(entry);
    }

    /// Records a failed call. Its message may have ended, or never have been accepted.
    pub fn record_fault(&mut self, at: Duration, envelope: &Envelope, summary: String) {
        let copy = self.accept(envelope, &Arc::new(envelope.queue.clone()));
        self.push_event(at, EventKind::Faulted, copy, Detail::reason(summary));
    }

    /// Takes over one reference to `message`.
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
        self.history.push(at, kind, message, detail);
        if let Some(evicted) = self.history.evict(self.limit) {
            self.store.release(evicted);
        }
        self.changed = true;
    }

    pub fn record_milestone(&mut self, at: Duration, text: impl Into<Cow<'static, str>>) {
        self.history.push_milestone(at, text.into());
        self.changed = true;
    }

    /// For a change that leaves no record.
    pub fn note_change(&mut self) {
        self.changed = true;
    }

    #[cfg(feature = "tracing")]
    pub fn begin_trace(&mut self) {
        self.untraced.get_or_insert_default();
    }

    #[cfg(feature = "tracing")]
    pub fn is_tracing(&self) -> bool {
        self.untraced.is_some()
    }

    #[cfg(feature = "tracing")]
    pub fn end_trace(&mut self) -> Vec<Event> {
        self.untraced.take().unwrap_or_default()
    }
}

/// # Reading
impl Journal {
    pub fn envelope(&self, message: MessageId) -> Envelope {
        self.store.envelope(message)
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

/// # Waits
impl Journal {
    pub fn mark(&self) -> Mark {
        self.mark
    }

    pub fn next_mark(&mut self) -> Mark {
        self.mark.0 += 1;
        self.mark
    }

    pub fn watches(&self) -> &Watches {
        &self.watches
    }

    pub fn watches_mut(&mut self) -> &mut Watches {
        &mut self.watches
    }

    pub fn begin_watch(
        &mut self,
        target: Arc<Target>,
        progress_of: impl Fn(&str) -> Progress,
    ) -> WatchId {
        let began = self.next_mark();
        self.watches.begin(target, began, progress_of)
    }

    pub fn end_watch(&mut self, id: WatchId) -> Option<Waker> {
        let waker = self.watches.end(id);
        if self.watches.is_empty() {
            self.tallies.clear();
        }
        waker
    }

    /// Wakes the waits that the changes since the last review concern.
    pub fn review(&mut self, outlook: Outlook, wakers: &mut Wakers) {
        if std::mem::take(&mut self.changed) {
            self.watches.review(outlook, wakers);
        }
    }

    /// How many new attempts the jobs that were there when the wait began have reached.
    pub fn new_attempts(&self, id: WatchId, includes: impl Fn(QueueId) -> bool) -> usize {
        self.tallies.new_attempts(self.watches.began(id), includes)
    }

    /// The unfinished job of the wait's queues that has come back most often during it.
    pub fn most_comebacks(&self, id: WatchId) -> Option<Comebacks> {
        let (scope, began) = (self.watches.scope(id), self.watches.began(id));
        (self
            .tallies
            .iter()
            .filter(|tally| scope.includes(tally.queue())))
        .filter_map(|tally| tally.since(began))
        .max_by_key(|comebacks| comebacks.count)
    }
}
