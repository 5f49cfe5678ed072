//! Finding jobs, in the history and in the queues.

use std::collections::HashSet;

use memchr::memmem::Finder;

use crate::memory::Window;
use crate::state::{Glance, Place, Placed, Summary};
use crate::{Envelope, Event, EventKind, Uuid};

/// A longer payload is searched after the lock has been released.
const SEARCHED_UNDER_LOCK: usize = 512;
/// A shorter text would match the start of too many ids by chance.
const LEAST_ID_DIGITS: usize = 4;
/// A job that is throttled for ever has no end of events.
const EVENTS_SHOWN: usize = 500;
/// A job that was published more than once is in several places.
const PLACES_SHOWN: usize = 10;

/// All that is known of one job.
pub(super) struct Life {
    /// As it is now, or was last.
    pub envelope: Envelope,
    /// Empty if no section lists it, as after a purge.
    pub places: Vec<Placed>,
    /// The latest, oldest first.
    pub events: Vec<Event>,
}

impl Life {
    pub fn of(window: Window<'_>, summary: &Summary, id: Uuid) -> Option<Self> {
        let is_it = |job: Glance<'_>| job.id == id;
        let places = Vec::from_iter(window.messages(&summary.queues, is_it).take(PLACES_SHOWN));
        let events = window.events(summary.kept_events.clone(), is_it);
        let mut events = Vec::from_iter(events.take(EVENTS_SHOWN));
        events.reverse();
        let current = places.first().map(|placed| &placed.envelope);
        let envelope = (current.or(events.last().map(|event| &event.envelope)))?.clone();
        Some(Self {
            envelope,
            places,
            events,
        })
    }
}

/// What is looked for: the start of an id, or text in a payload. ASCII case does not count.
#[derive(Clone)]
pub(super) struct Needle {
    id_start: Option<IdStart>,
    text: Finder<'static>,
    /// Kept so that a million payloads need no allocation each.
    lowercase: Vec<u8>,
}

#[derive(Clone, Copy)]
struct IdStart {
    value: u128,
    bits_left: usize,
}

impl Needle {
    pub fn new(query: &str) -> Self {
        let digits = query.replace('-', "");
        let is_id = (LEAST_ID_DIGITS..=32).contains(&digits.len())
            && digits.bytes().all(|digit| digit.is_ascii_hexdigit());
        let value = u128::from_str_radix(&digits, 16).ok().filter(|_| is_id);
        Self {
            id_start: value.map(|value| IdStart {
                value,
                bits_left: 128 - 4 * digits.len(),
            }),
            text: Finder::new(&query.to_ascii_lowercase()).into_owned(),
            lowercase: Vec::new(),
        }
    }

    pub fn position_in(&mut self, text: &[u8]) -> Option<usize> {
        self.lowercase.clear();
        (self.lowercase).extend(text.iter().map(u8::to_ascii_lowercase));
        self.text.find(&self.lowercase)
    }

    fn matches(&mut self, job: Glance<'_>) -> bool {
        (self.id_start).is_some_and(|start| job.id.as_u128() >> start.bits_left == start.value)
            || self.position_in(job.payload).is_some()
    }

    fn quick_test(&self) -> impl FnMut(Glance<'_>) -> bool + Clone + use<> {
        let mut needle = self.clone();
        move |job| job.payload.len() > SEARCHED_UNDER_LOCK || needle.matches(job)
    }

    /// Each job that matches, once, with the latest news first.
    pub fn hits(mut self, window: Window<'_>, summary: &Summary) -> impl Iterator<Item = Hit> {
        let events = window.events(summary.kept_events.clone(), self.quick_test());
        // A history that is whole has every job in it.
        let is_whole = summary.kept_events.start == 0;
        let queues = if is_whole { &[] } else { &summary.queues[..] };
        let messages = window.messages(queues, self.quick_test());

        let from_events = events.map(|event| Hit {
            envelope: event.envelope,
            news: News::Event(event.kind),
        });
        let from_queues = messages.map(|placed| Hit {
            envelope: placed.envelope,
            news: News::Place(placed.place),
        });
        let mut found = HashSet::new();
        from_events.chain(from_queues).filter(move |hit| {
            let (id, payload) = (hit.envelope.id, &*hit.envelope.payload);
            self.matches(Glance { id, payload }) && found.insert(id)
        })
    }
}

pub(super) struct Hit {
    pub envelope: Envelope,
    pub news: News,
}

/// The latest that is known of a job.
pub(super) enum News {
    Event(EventKind),
    /// The history has forgotten it.
    Place(Place),
}
