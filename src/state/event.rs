use std::fmt;
use std::time::Duration;

use crate::support::text::{Span, excerpt};
use crate::support::time::ENDLESS;
use crate::{Envelope, Uuid};

/// One thing that happened to a message: an entry of [`history`](crate::MemoryBackend::history).
///
/// It displays as one line of a timeline: the time, what happened, the queue, the start of the id,
/// the attempt, the start of the payload, and any delay or reason.
///
/// ```text
/// 00:00:02.000  retried        emails  5c1f09ae #1  welcome  after 4s
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Event {
    /// When, on the [backend's clock](crate::MemoryBackend::elapsed).
    pub at: Duration,
    /// What happened.
    pub kind: EventKind,
    /// The message. For a settle this is the one that was delivered, not its successor.
    pub envelope: Envelope,
    /// The delay that a publish, retry or deferral asked for.
    pub delay: Option<Duration>,
    /// A dead letter's reason, a fault's description, the [failure](crate::Delivery::note_failure)
    /// behind a retry or a deferral, or why a message was abandoned or put back without a call to
    /// `requeue`.
    pub reason: Option<String>,
    pub(super) reason_repeats_delay: bool,
}

/// What an [`Event`] reports.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum EventKind {
    /// [`Backend::publish`](crate::Backend::publish) accepted it, with or without a delay.
    Published,
    /// [`Backend::defer`](crate::Backend::defer) accepted it.
    Held,
    /// Its delay ended, and it joined its queue.
    Released,
    /// A stream yielded it.
    Delivered,
    /// It was settled with [`ack`](crate::Delivery::ack).
    Succeeded,
    /// It was settled with [`retry`](crate::Delivery::retry).
    Retried,
    /// It was settled with [`defer`](crate::Delivery::defer).
    Deferred,
    /// It was stored as a [dead letter](crate::Delivery::dead_letter).
    DeadLettered,
    /// It was put back in its queue.
    Requeued,
    /// Its delivery was dropped unsettled, and it was not put back.
    Abandoned,
    /// Its delay ended after the backend had been closed.
    Dropped,
    /// A call about it failed because of an injected [`Fault`](crate::Fault).
    Faulted,
    /// It was removed by [`purge`](crate::Admin::purge), or with its queue.
    Purged,
    /// It stopped being a dead letter, and [`redrive`](crate::Admin::redrive) queued a fresh copy.
    Redriven,
    /// It stopped being a dead letter by [`discard`](crate::Admin::discard), or with its queue.
    Discarded,
}

impl EventKind {
    pub(super) fn ends_job(self) -> bool {
        use EventKind::*;
        matches!(
            self,
            Succeeded | DeadLettered | Abandoned | Dropped | Purged
        )
    }

    /// A job can outlive its message, since a retry or a deferral carries it on in another.
    pub(super) fn ends_message(self) -> bool {
        use EventKind::*;
        self.ends_job() || matches!(self, Retried | Deferred | Redriven | Discarded)
    }

    pub(crate) fn label(self) -> &'static str {
        match self {
            Self::Published => "published",
            Self::Held => "held",
            Self::Released => "released",
            Self::Delivered => "delivered",
            Self::Succeeded => "succeeded",
            Self::Retried => "retried",
            Self::Deferred => "deferred",
            Self::DeadLettered => "dead-lettered",
            Self::Requeued => "requeued",
            Self::Abandoned => "abandoned",
            Self::Dropped => "dropped",
            Self::Faulted => "faulted",
            Self::Purged => "purged",
            Self::Redriven => "redriven",
            Self::Discarded => "discarded",
        }
    }
}

/// `01:30:00.250`.
pub(crate) fn clock_time(at: Duration) -> String {
    let seconds = at.as_secs();
    let (hours, minutes, millis) = (seconds / 3_600, seconds / 60 % 60, at.subsec_millis());
    format!("{hours:02}:{minutes:02}:{:02}.{millis:03}", seconds % 60)
}

/// The start of the id, and the attempt: `5c1f09ae #1`.
pub(crate) fn job_label(id: Uuid, attempt: u32) -> String {
    format!("{:08x} #{attempt}", id.as_fields().0)
}

impl Event {
    /// The delay and the reason, for the end of a line.
    pub(crate) fn note(&self) -> String {
        let reason = self.reason.as_ref().filter(|_| !self.reason_repeats_delay);
        let reason = reason.map(|reason| excerpt(reason, 60));
        let delay = self.delay.and_then(|delay| match delay {
            Duration::ZERO if reason.is_some() => None,
            delay if delay >= ENDLESS => Some("never due".to_owned()),
            delay => Some(format!("after {}", Span(delay))),
        });
        Vec::from_iter(delay.into_iter().chain(reason)).join(": ")
    }
}

impl fmt::Display for Event {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let line = format!(
            "{}  {:13}  {}  {}  {}  {}",
            clock_time(self.at),
            self.kind.label(),
            excerpt(&self.envelope.queue, 40),
            job_label(self.envelope.id, self.envelope.attempt),
            excerpt(&self.envelope.payload, 80),
            self.note()
        );
        f.write_str(line.trim_end())
    }
}
