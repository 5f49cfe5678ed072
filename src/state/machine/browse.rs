//! Reading the state a page at a time, however much it holds.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use super::core::State;
use crate::state::ids::{Mark, MessageId, QueueId};
use crate::state::journal::{Glance, Recorded, Serial};
use crate::state::timers::{Due, Purpose, Waiting};
use crate::{Envelope, QueueConfig, QueueStats};

/// The counts of the whole broker, at one instant.
pub(crate) struct Summary {
    pub strict: bool,
    pub closed: bool,
    pub in_outage: bool,
    /// Sorted by name.
    pub queues: Vec<QueueSummary>,
    /// The numbers of the events in the history. It starts at 0 until one has been forgotten.
    pub kept_events: Range<usize>,
}

impl Summary {
    pub fn has_queue(&self, name: &str) -> bool {
        self.queues.iter().any(|queue| queue.name == name)
    }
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
    /// `since` is `None` until its handler has started.
    InFlight {
        since: Option<Duration>,
    },
    /// `due` is `None` if the delay never ends.
    Scheduled {
        due: Option<Duration>,
        purpose: Purpose,
        /// The failure that it follows.
        reason: Option<Arc<str>>,
    },
    Dead {
        reason: String,
    },
    Succeeded,
}

impl Place {
    /// Why the message is there, if a failure has put it there.
    pub fn reason(&self) -> Option<&str> {
        match self {
            Self::Scheduled { reason, .. } => reason.as_deref(),
            Self::Dead { reason } => Some(reason),
            Self::Pending { .. } | Self::InFlight { .. } | Self::Succeeded => None,
        }
    }
}

/// How far a scan has come in the lists that cannot be entered at a position.
#[derive(Default)]
pub(crate) struct Bookmark {
    scheduled: Due,
    dead_letter: u64,
}

pub(crate) struct Placed {
    pub serial: Serial,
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
            strict: self.settings.strict,
            closed: self.is_closed(),
            in_outage: self.connections.in_outage(),
            queues: self.queues.ids().map(summarize).collect(),
            kept_events: self.journal.kept_events(),
        }
    }

    /// All that has happened so far is older than the mark that this gives.
    pub fn next_mark(&mut self) -> Mark {
        self.watches.next_mark()
    }

    /// The wanted events among those with these numbers, newest first.
    pub fn sift_events(
        &self,
        numbers: Range<usize>,
        wanted: impl FnMut(Glance<'_>) -> bool,
    ) -> Vec<Recorded> {
        self.journal.sift_events(numbers, wanted)
    }

    /// The messages at these positions of a section, in its order.
    pub fn page(&self, queue: &str, section: Section, positions: Range<usize>) -> Vec<Placed> {
        let Some(queue) = self.queues.find(queue) else {
            return Vec::new();
        };
        if section != Section::InFlight {
            return self.pick(queue, section, positions, &mut Bookmark::default(), |_| {
                true
            });
        }
        let mut all = Vec::from_iter(self.consumers.in_flight(queue));
        all.sort_unstable_by_key(|&(message, since)| (since.unwrap_or(Duration::MAX), message));
        (all.into_iter().skip(positions.start).take(positions.len()))
            .map(|(message, since)| self.placed(message, Place::InFlight { since }))
            .collect()
    }

    /// The wanted messages in a stretch of a section. Unlike [`Self::page`], this sorts nothing.
    ///
    /// A list that would have to be walked from its start gives as many from `bookmark` on instead.
    pub fn sift(
        &self,
        queue: &str,
        section: Section,
        stretch: Range<usize>,
        bookmark: &mut Bookmark,
        wanted: impl FnMut(Glance<'_>) -> bool,
    ) -> Vec<Placed> {
        let stretch = match section {
            Section::Scheduled | Section::Dead => 0..stretch.len(),
            Section::Pending | Section::InFlight | Section::Succeeded => stretch,
        };
        let pick = |queue| self.pick(queue, section, stretch, bookmark, wanted);
        self.queues.find(queue).map_or_else(Vec::new, pick)
    }

    /// `stretch` is counted from `bookmark`, which moves past it.
    fn pick(
        &self,
        queue: QueueId,
        section: Section,
        stretch: Range<usize>,
        bookmark: &mut Bookmark,
        mut wanted: impl FnMut(Glance<'_>) -> bool,
    ) -> Vec<Placed> {
        let (journal, start, count) = (&self.journal, stretch.start, stretch.len());
        let mut wanted = |message| wanted(journal.glance(message));
        match section {
            Section::Pending => (self.queues.backlog(queue).iter_from(start).zip(stretch))
                .filter(|&(message, _)| wanted(message))
                .map(|(message, ahead)| self.placed(message, Place::Pending { ahead }))
                .collect(),
            Section::InFlight => (self.consumers.in_flight(queue).skip(start).take(count))
                .filter(|&(message, _)| wanted(message))
                .map(|(message, since)| self.placed(message, Place::InFlight { since }))
                .collect(),
            Section::Scheduled => (self.timers.after(queue, bookmark.scheduled))
                .skip(start)
                .take(count)
                .inspect(|waiting| bookmark.scheduled = waiting.due)
                .filter(|waiting| wanted(waiting.message))
                .map(|waiting| self.scheduled(waiting))
                .collect(),
            Section::Dead => (journal.dead_letters_after(queue, bookmark.dead_letter))
                .skip(start)
                .take(count)
                .inspect(|dead| bookmark.dead_letter = dead.number)
                .filter(|dead| wanted(dead.message))
                .map(|dead| {
                    let reason = dead.reason.clone();
                    self.placed(dead.message, Place::Dead { reason })
                })
                .collect(),
            Section::Succeeded => (journal.succeeded_messages(queue).skip(start).take(count))
                .filter(|&message| wanted(message))
                .map(|message| self.placed(message, Place::Succeeded))
                .collect(),
        }
    }

    fn scheduled(&self, waiting: &Waiting) -> Placed {
        let place = Place::Scheduled {
            due: waiting.deadline(),
            purpose: waiting.purpose,
            reason: self.journal.delay_reason(waiting.message),
        };
        self.placed(waiting.message, place)
    }

    fn placed(&self, message: MessageId, place: Place) -> Placed {
        Placed {
            serial: self.journal.serial(message),
            envelope: self.journal.envelope(message),
            place,
        }
    }
}
