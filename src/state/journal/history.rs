//! What has happened so far. A record shares its envelope, and becomes an [`Event`] on request.

use std::borrow::Cow;
use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use super::store::Store;
use crate::Envelope;
use crate::state::event::{Event, EventKind};
use crate::state::ids::MessageId;

/// No report shows more, and a long run must not pile them up.
const MILESTONES_KEPT: usize = 20;

/// What few events have.
#[derive(Clone)]
pub(in crate::state) enum Detail {
    Delay(Duration),
    Reason(Cow<'static, str>),
    /// A retry or a deferral whose cause is known.
    Both(Duration, Arc<str>),
    /// The same, where the cause only repeats the delay.
    Deferral(Duration, Arc<str>),
}

impl Detail {
    pub fn reason(reason: impl Into<Cow<'static, str>>) -> Option<Self> {
        Some(Self::Reason(reason.into()))
    }

    fn text(&self) -> Option<&str> {
        match self {
            Self::Delay(_) => None,
            Self::Reason(reason) => Some(reason),
            Self::Both(_, reason) | Self::Deferral(_, reason) => Some(reason),
        }
    }
}

pub(super) fn event(
    at: Duration,
    kind: EventKind,
    envelope: Envelope,
    detail: Option<&Detail>,
) -> Event {
    let delay = match detail {
        Some(Detail::Delay(delay) | Detail::Both(delay, _) | Detail::Deferral(delay, _)) => {
            Some(*delay)
        }
        Some(Detail::Reason(_)) | None => None,
    };
    let reason = detail.and_then(Detail::text).map(str::to_owned);
    Event {
        at,
        kind,
        envelope,
        delay,
        reason,
        reason_repeats_delay: matches!(detail, Some(Detail::Deferral(..))),
    }
}

/// Something that befell the broker or a connection. Timelines show it among the events.
#[derive(Clone)]
pub(crate) struct Milestone {
    pub at: Duration,
    /// How many events came before it.
    pub after_events: usize,
    pub text: Cow<'static, str>,
}

struct Record {
    at: Duration,
    kind: EventKind,
    message: MessageId,
    detail: Option<Box<Detail>>,
}

#[derive(Default)]
pub(super) struct History {
    records: VecDeque<Record>,
    milestones: VecDeque<Milestone>,
    total: usize,
}

impl History {
    #[inline]
    pub fn push(
        &mut self,
        at: Duration,
        kind: EventKind,
        message: MessageId,
        detail: Option<Detail>,
    ) {
        self.total += 1;
        self.records.push_back(Record {
            at,
            kind,
            message,
            detail: detail.map(Box::new),
        });
    }

    /// Forgets the oldest event if there are more than `limit`, and gives its message.
    #[inline]
    pub fn evict(&mut self, limit: usize) -> Option<MessageId> {
        if self.records.len() <= limit {
            return None;
        }
        Some(self.records.pop_front()?.message)
    }

    pub fn push_milestone(&mut self, at: Duration, text: Cow<'static, str>) {
        if self.milestones.len() == MILESTONES_KEPT {
            self.milestones.pop_front();
        }
        let after_events = self.total;
        self.milestones.push_back(Milestone {
            at,
            after_events,
            text,
        });
    }

    pub fn milestones(&self) -> Vec<Milestone> {
        self.milestones.iter().cloned().collect()
    }

    pub fn total(&self) -> usize {
        self.total
    }

    /// The numbers of the events that have not been evicted. The first event of a run is 0.
    pub fn kept(&self) -> Range<usize> {
        self.total - self.records.len()..self.total
    }

    fn record(&self, number: usize) -> &Record {
        &self.records[number - self.kept().start]
    }

    /// What a kept event is about.
    #[cfg(feature = "dashboard")]
    pub fn message(&self, number: usize) -> MessageId {
        self.record(number).message
    }

    /// The reason that a kept event gives.
    #[cfg(feature = "dashboard")]
    pub fn reason(&self, number: usize) -> Option<&str> {
        self.record(number).detail.as_ref()?.text()
    }

    /// A kept event.
    pub fn event(&self, number: usize, store: &Store) -> Event {
        let record = self.record(number);
        event(
            record.at,
            record.kind,
            store.envelope(record.message),
            record.detail.as_deref(),
        )
    }

    /// The last `count` events, oldest first.
    pub fn latest(&self, count: usize, store: &Store) -> Vec<Event> {
        let numbers = self.total - count.min(self.records.len())..self.total;
        numbers.map(|number| self.event(number, store)).collect()
    }
}
