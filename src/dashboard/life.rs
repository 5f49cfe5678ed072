//! All that is known of one id.

use crate::memory::Window;
use crate::state::{Glance, Placed, Recorded, Serial, Summary};
use crate::{Envelope, EventKind, Uuid};

/// A job that is throttled for ever has no end of events.
const EVENTS_SHOWN: usize = 500;
/// A job that was published more than once is in several places, and may have several payloads.
const MESSAGES_SHOWN: usize = 10;

pub(super) struct Life {
    /// At least one. Those that a section lists come first.
    pub versions: Vec<Version>,
    /// Whether some places or payloads have been left out.
    pub has_more: bool,
    /// The latest, oldest first.
    pub events: Vec<Recorded>,
}

/// The messages with this id that carry the same thing.
pub(super) struct Version {
    /// One of them, as it is now or was last.
    pub serial: Serial,
    pub envelope: Envelope,
    /// Empty if no section lists it, as after a purge.
    pub places: Vec<Placed>,
}

impl Life {
    pub fn of(window: Window<'_>, summary: &Summary, id: Uuid) -> Option<Self> {
        let is_it = |job: Glance<'_>| job.id() == id;
        let mut versions: Vec<Version> = Vec::new();
        let mut places = window.messages(&summary.queues, is_it);
        for placed in places.by_ref().take(MESSAGES_SHOWN) {
            let is_alike = |known: &&mut Version| {
                known.carries(&placed.envelope) && known.envelope.headers == placed.envelope.headers
            };
            match versions.iter_mut().find(is_alike) {
                Some(known) => known.places.push(placed),
                None => versions.push(Version {
                    serial: placed.serial,
                    envelope: placed.envelope.clone(),
                    places: vec![placed],
                }),
            }
        }
        let mut has_more = places.next().is_some();

        let mut events = Vec::new();
        let latest = window.events(summary.kept_events.clone(), is_it);
        for Recorded { serial, event } in latest.take(EVENTS_SHOWN) {
            if !versions.iter().any(|known| known.carries(&event.envelope)) {
                versions.push(Version {
                    serial,
                    envelope: event.envelope.clone(),
                    places: Vec::new(),
                });
            }
            events.push(Recorded { serial, event });
        }
        events.reverse();
        has_more |= versions.len() > MESSAGES_SHOWN;
        versions.truncate(MESSAGES_SHOWN);
        (!versions.is_empty()).then_some(Self {
            versions,
            has_more,
            events,
        })
    }

    /// The last thing that befell a version.
    pub fn ending(&self, version: &Version) -> EventKind {
        let events = self.events.iter().map(|recorded| &recorded.event);
        let own = events.filter(|event| version.carries(&event.envelope));
        // A fault is recorded after what its call did, if it did anything.
        (own.map(|event| event.kind))
            .rfind(|&kind| kind != EventKind::Faulted)
            .unwrap_or(EventKind::Faulted)
    }
}

/// One message, wherever it is. The id keeps the link of an earlier run from finding another.
pub(super) fn message(
    window: Window<'_>,
    summary: &Summary,
    id: Uuid,
    serial: Serial,
) -> Option<Envelope> {
    let is_it = |job: Glance<'_>| job.serial() == serial && job.id() == id;
    let recorded = window.events(summary.kept_events.clone(), is_it).next();
    (recorded.map(|recorded| recorded.event.envelope))
        .or_else(|| Some(window.messages(&summary.queues, is_it).next()?.envelope))
}

impl Version {
    fn carries(&self, other: &Envelope) -> bool {
        let (own, other) = (&self.envelope.payload, &other.payload);
        // The events of a message share its bytes, which spares reading a large payload for each.
        std::ptr::eq::<[u8]>(&**own, &**other) || own == other
    }
}
