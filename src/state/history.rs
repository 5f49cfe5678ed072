//! What has happened so far, kept compactly and turned into [`Event`]s on request.

use std::borrow::Cow;
use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use super::{Event, EventKind, State};
use crate::Envelope;

/// A list that keeps its latest entries, and counts them all.
pub(super) struct Log<T> {
    entries: VecDeque<T>,
    limit: Option<usize>,
    total: usize,
}

impl<T> Log<T> {
    pub fn new(limit: Option<usize>) -> Self {
        Self {
            entries: VecDeque::new(),
            limit,
            total: 0,
        }
    }

    #[inline]
    pub fn push(&mut self, entry: T) {
        self.total += 1;
        self.entries.push_back(entry);
        if self.limit.is_some_and(|limit| self.entries.len() > limit) {
            self.entries.pop_front();
        }
    }

    pub fn total(&self) -> usize {
        self.total
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = &T> + ExactSizeIterator {
        self.entries.iter()
    }
}

/// What few events have. It is boxed so that the rest stay small.
#[derive(Clone)]
pub(crate) enum Detail {
    Delay(Duration),
    Reason(Cow<'static, str>),
}

impl Detail {
    pub(super) fn delay(delay: Option<Duration>) -> Option<Box<Self>> {
        delay.map(|delay| Box::new(Self::Delay(delay)))
    }

    pub(super) fn reason(reason: impl Into<Cow<'static, str>>) -> Option<Box<Self>> {
        Some(Box::new(Self::Reason(reason.into())))
    }
}

#[derive(Clone)]
pub(crate) struct Record {
    pub at: Duration,
    pub kind: EventKind,
    pub envelope: Arc<Envelope>,
    detail: Option<Box<Detail>>,
}

impl Record {
    pub fn delay(&self) -> Option<Duration> {
        match self.detail.as_deref()? {
            Detail::Delay(delay) => Some(*delay),
            Detail::Reason(_) => None,
        }
    }

    pub fn reason(&self) -> Option<&str> {
        match self.detail.as_deref()? {
            Detail::Delay(_) => None,
            Detail::Reason(reason) => Some(reason),
        }
    }

    fn to_event(&self) -> Event {
        Event {
            at: self.at,
            kind: self.kind,
            envelope: (*self.envelope).clone(),
            delay: self.delay(),
            reason: self.reason().map(str::to_owned),
        }
    }
}

pub(super) struct History {
    records: Log<Record>,
    #[cfg(feature = "tracing")]
    untraced: Vec<Record>,
}

impl Default for History {
    fn default() -> Self {
        Self::new(None)
    }
}

impl History {
    pub fn new(limit: Option<usize>) -> Self {
        Self {
            records: Log::new(limit),
            #[cfg(feature = "tracing")]
            untraced: Vec::new(),
        }
    }

    pub fn total(&self) -> usize {
        self.records.total()
    }

    /// The last `count` events, oldest first.
    pub fn latest(&self, count: usize) -> Vec<Event> {
        let latest = self.records.iter().rev().take(count);
        latest.rev().map(Record::to_event).collect()
    }

    #[cfg(feature = "tracing")]
    pub fn take_untraced(&mut self) -> Vec<Record> {
        std::mem::take(&mut self.untraced)
    }
}

impl State {
    #[inline]
    pub(super) fn record(
        &mut self,
        kind: EventKind,
        envelope: Arc<Envelope>,
        detail: Option<Box<Detail>>,
    ) {
        let record = Record {
            at: self.now,
            kind,
            envelope,
            detail,
        };
        #[cfg(feature = "tracing")]
        self.history.untraced.push(record.clone());
        self.history.records.push(record);
        self.watches.note_change();
    }

    pub fn history(&self) -> Vec<Event> {
        self.history.latest(usize::MAX)
    }
}
