//! Reading the state a page at a time, however much it holds.

use std::ops::Range;
use std::time::Duration;

use super::core::State;
use crate::state::ids::{MessageId, QueueId};
use crate::state::journal::Glance;
use crate::state::timers::{Due, Purpose, Waiting};
use crate::{Envelope, Event, QueueConfig, QueueStats};

/// The counts of the whole broker, at one instant.
pub(crate) struct Summary {
    pub closed: bool,
    pub in_outage: bool,
    /// Sorted by name.
    pub queues: Vec<QueueSummary>,
    /// The numbers of the events in the history. It starts at 0 until one has been forgotten.
    pub kept_events: Range<usize>,
}

pub(crate) struct QueueSummary {
    pub name: String,
    pub config: Option<QueueConfig>,
    pub stats: QueueStats,
    /// When its next delay ends, on the backend's clock.
    pub next_due: Option<Duration>,
    dead_letters: usize,
    succeeded_kept: usize,
}

impl QueueSummary {
    /// How many messages the section lists.
    pub fn len(&self, section: Section) -> usize {
        match section {
            Section::Pending => self.stats.pending,
            Section::InFlight => self.stats.in_flight,
            Section::Scheduled => self.stats.delayed + self.stats.deferred,
            Section::Dead => self.dead_letters,
            Section::Succeeded => self.succeeded_kept,
        }
    }
}

/// One of a queue's lists.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Section {
    /// In delivery order.
    Pending,
    /// Longest first.
    InFlight,
    /// Soonest first.
    Scheduled,
    /// Oldest first.
    Dead,
    /// Newest first.
    Succeeded,
}

impl Section {
    pub const ALL: [Self; 5] = [
        Self::Pending,
        Self::InFlight,
        Self::Scheduled,
        Self::Dead,
        Self::Succeeded,
    ];
}

/// Where a message is. Times are on the backend's clock.
pub(crate) enum Place {
    Pending {
        ahead: usize,
    },
    /// `since` is `None` until the consumer's stream has yielded it.
    InFlight {
        since: Option<Duration>,
    },
    /// `due` is `None` if the delay never ends.
    Scheduled {
        due: Option<Duration>,
        purpose: Purpose,
    },
    Dead {
        reason: String,
    },
    Succeeded,
}

pub(crate) struct Placed {
    pub envelope: Envelope,
    pub place: Place,
}

impl State {
    pub fn summary(&self) -> Summary {
        let summarize = |id| QueueSummary {
            name: self.queues.name(id).to_string(),
            config: self.queues.config(id).cloned(),
            stats: self.view(id).stats(),
            next_due: self.timers.of_queue(id).next().and_then(Waiting::deadline),
            dead_letters: self.journal.dead_letter_count(id),
            succeeded_kept: self.journal.succeeded_messages(id).len(),
        };
        Summary {
            closed: self.is_closed(),
            in_outage: self.connections.in_outage(),
            queues: self.queues.ids().map(summarize).collect(),
            kept_events: self.journal.kept_events(),
        }
    }

    /// The wanted events among those with these numbers, newest first.
    pub fn sift_events(
        &self,
        numbers: Range<usize>,
        wanted: impl FnMut(Glance<'_>) -> bool,
    ) -> Vec<Event> {
        self.journal.sift_events(numbers, wanted)
    }

    /// The messages at these positions of a section, in its order.
    pub fn page(&self, queue: &str, section: Section, positions: Range<usize>) -> Vec<Placed> {
        let (Some(id), Section::InFlight) = (self.queues.find(queue), section) else {
            return self.sift(queue, section, positions, |_| true);
        };
        let mut all = Vec::from_iter(self.consumers.in_flight(id));
        all.sort_unstable_by_key(|&(message, since)| (since.unwrap_or(Duration::MAX), message));
        (all.into_iter().skip(positions.start).take(positions.len()))
            .map(|(message, since)| self.placed(message, Place::InFlight { since }))
            .collect()
    }

    /// The wanted messages in a stretch of a section. Unlike [`Self::page`], this sorts nothing.
    pub fn sift(
        &self,
        queue: &str,
        section: Section,
        stretch: Range<usize>,
        mut wanted: impl FnMut(Glance<'_>) -> bool,
    ) -> Vec<Placed> {
        let wanted = |message| wanted(self.journal.glance(message));
        (self.queues.find(queue))
            .map_or_else(Vec::new, |id| self.pick(id, section, stretch, wanted))
    }

    /// The wanted ones among the `count` scheduled messages after `bookmark`, which moves past them.
    /// A scan by position would walk the list from its start for each stretch.
    pub fn sift_scheduled(
        &self,
        queue: &str,
        bookmark: &mut Due,
        count: usize,
        mut wanted: impl FnMut(Glance<'_>) -> bool,
    ) -> Vec<Placed> {
        let Some(queue) = self.queues.find(queue) else {
            return Vec::new();
        };
        (self.timers.after(queue, *bookmark).take(count))
            .inspect(|waiting| *bookmark = waiting.due)
            .filter(|waiting| wanted(self.journal.glance(waiting.message)))
            .map(|waiting| self.scheduled(waiting))
            .collect()
    }

    fn pick(
        &self,
        queue: QueueId,
        section: Section,
        stretch: Range<usize>,
        mut wanted: impl FnMut(MessageId) -> bool,
    ) -> Vec<Placed> {
        let (start, count) = (stretch.start, stretch.len());
        match section {
            Section::Pending => (self.queues.backlog(queue).iter_from(start).zip(stretch))
                .filter(|&(message, _)| wanted(message))
                .map(|(message, ahead)| self.placed(message, Place::Pending { ahead }))
                .collect(),
            Section::InFlight => (self.consumers.in_flight(queue).skip(start).take(count))
                .filter(|&(message, _)| wanted(message))
                .map(|(message, since)| self.placed(message, Place::InFlight { since }))
                .collect(),
            Section::Scheduled => (self.timers.of_queue(queue).skip(start).take(count))
                .filter(|waiting| wanted(waiting.message))
                .map(|waiting| self.scheduled(waiting))
                .collect(),
            Section::Dead => (self.journal.dead_messages(queue).skip(start).take(count))
                .filter(|&(message, _)| wanted(message))
                .map(|(message, reason)| {
                    let reason = reason.to_owned();
                    self.placed(message, Place::Dead { reason })
                })
                .collect(),
            Section::Succeeded => (self
                .journal
                .succeeded_messages(queue)
                .skip(start)
                .take(count))
            .filter(|&message| wanted(message))
            .map(|message| self.placed(message, Place::Succeeded))
            .collect(),
        }
    }

    fn scheduled(&self, waiting: &Waiting) -> Placed {
        let (due, purpose) = (waiting.deadline(), waiting.purpose);
        self.placed(waiting.message, Place::Scheduled { due, purpose })
    }

    fn placed(&self, message: MessageId, place: Place) -> Placed {
        let envelope = self.journal.envelope(message);
        Placed { envelope, place }
    }
}
