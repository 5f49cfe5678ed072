//! What has happened so far, kept compactly and turned into [`Event`]s on request.

use std::borrow::Cow;
use std::collections::VecDeque;
use std::time::Duration;

use super::store::{Claim, Store};
use super::{Event, EventKind, State};
use crate::Envelope;

/// A list that keeps its latest entries, and counts them all.
pub(super) struct Log<T> {
    entries: VecDeque<T>,
    limit: Option<usize>,
    total: usize,
}

impl<T> Default for Log<T> {
    fn default() -> Self {
        Self::new(None)
    }
}

impl<T> Log<T> {
    pub fn new(limit: Option<usize>) -> Self {
        Self {
            entries: VecDeque::new(),
            limit,
            total: 0,
        }
    }

    /// Gives back the entry that no longer fits.
    #[inline]
    fn push(&mut self, entry: T) -> Option<T> {
        self.total += 1;
        self.entries.push_back(entry);
        let full = self.entries.len() > self.limit?;
        full.then(|| self.entries.pop_front())?
    }

    pub fn total(&self) -> usize {
        self.total
    }
}

impl Log<Claim> {
    #[inline]
    pub fn add(&mut self, envelope: &Claim, store: &mut Store) {
        if let Some(evicted) = self.push(store.share(envelope)) {
            store.release(evicted);
        }
    }

    pub fn envelopes(&self, store: &Store) -> Vec<Envelope> {
        self.entries
            .iter()
            .map(|claim| store.envelope(claim))
            .collect()
    }
}

/// What few events have. It is boxed so that the rest stay small.
pub(super) enum Detail {
    Delay(Duration),
    Reason(Cow<'static, str>),
}

impl Detail {
    pub fn delay(delay: Option<Duration>) -> Option<Box<Self>> {
        delay.map(|delay| Box::new(Self::Delay(delay)))
    }

    pub fn reason(reason: impl Into<Cow<'static, str>>) -> Option<Box<Self>> {
        Some(Box::new(Self::Reason(reason.into())))
    }
}

pub(super) struct Record {
    at: Duration,
    kind: EventKind,
    envelope: Claim,
    detail: Option<Box<Detail>>,
}

impl Record {
    fn to_event(&self, store: &Store) -> Event {
        event(
            self.at,
            self.kind,
            store.envelope(&self.envelope),
            self.detail.as_deref(),
        )
    }
}

pub(super) fn event(
    at: Duration,
    kind: EventKind,
    envelope: Envelope,
    detail: Option<&Detail>,
) -> Event {
    let (delay, reason) = match detail {
        Some(Detail::Delay(delay)) => (Some(*delay), None),
        Some(Detail::Reason(reason)) => (None, Some(reason.to_string())),
        None => (None, None),
    };
    Event {
        at,
        kind,
        envelope,
        delay,
        reason,
    }
}

impl State {
    #[inline]
    pub(super) fn record(&mut self, kind: EventKind, about: &Claim, detail: Option<Box<Detail>>) {
        let record = Record {
            at: self.now,
            kind,
            envelope: self.store.share(about),
            detail,
        };
        #[cfg(feature = "tracing")]
        self.untraced.push(record.to_event(&self.store));
        if let Some(evicted) = self.history.push(record) {
            self.store.release(evicted.envelope);
        }
        self.watches.note_change();
    }

    /// The last `count` events, oldest first.
    pub fn latest_events(&self, count: usize) -> Vec<Event> {
        let latest = self.history.entries.iter().rev().take(count);
        latest
            .rev()
            .map(|record| record.to_event(&self.store))
            .collect()
    }
}
