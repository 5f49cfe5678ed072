//! Finding jobs, in the history and in the queues.

mod fold;
mod needle;
mod sieve;

use std::collections::HashSet;

use self::needle::Haystack;
pub(super) use self::needle::{Field, Needle};
use crate::memory::Window;
use crate::state::{Glance, Place, Placed, Recorded, Summary};
use crate::{Envelope, EventKind};

/// A job with more text is searched after the lock has been released.
const SEARCHED_UNDER_LOCK: usize = 512;

pub(super) struct Hit {
    pub envelope: Envelope,
    pub news: News,
    pub field: Field,
}

/// Where a job was found.
pub(super) enum News {
    Event(EventKind),
    /// The history has no event of this message.
    Place(Place),
}

/// Each job that matches, with the latest news first. Its attempts count as one, but messages that
/// only share an id do not.
pub(super) fn hits(
    mut needle: Needle,
    window: Window<'_>,
    summary: &Summary,
) -> impl Iterator<Item = Hit> {
    let kept = summary.kept_events.clone();
    let events = window.events(kept.clone(), quick_test(needle.clone(), kept.end));
    // Only what a retry or a deferral has sent on can be missing from a history that is whole.
    let has_sent_on =
        (summary.queues.iter()).any(|queue| queue.stats.acked > queue.stats.succeeded);
    let queues = match kept.start > 0 || has_sent_on {
        true => &summary.queues[..],
        false => &[],
    };
    let messages = window.messages(queues, quick_test(needle.clone(), kept.end));

    let candidates = events
        .map(Candidate::from)
        .chain(messages.map(Candidate::from));
    let mut found = HashSet::new();
    candidates.filter_map(move |candidate| {
        let job = &candidate.envelope;
        let field = needle.field_of(Haystack {
            id: job.id,
            payload: &job.payload,
            headers: &job.headers,
            reason: candidate.reason.as_deref(),
        })?;
        let is_new = found.insert((job.id, job.queue.clone(), job.payload.clone()));
        is_new.then_some(Hit {
            envelope: candidate.envelope,
            news: candidate.news,
            field,
        })
    })
}

/// It runs under the lock, so it lets a large job pass unread.
fn quick_test(mut needle: Needle, events_end: usize) -> impl FnMut(Glance<'_>) -> bool + Clone {
    move |job| {
        let reason_bytes = job.reason.map_or(0, str::len);
        if job.is_repeat(events_end) {
            return reason_bytes > SEARCHED_UNDER_LOCK || needle.reason_of(job.reason).is_some();
        }
        let job = Haystack {
            id: job.id(),
            payload: job.payload(),
            headers: job.headers(),
            reason: job.reason,
        };
        let header_bytes = (job.headers.iter()).map(|(name, value)| name.len() + value.len());
        job.payload.len() + reason_bytes + header_bytes.sum::<usize>() > SEARCHED_UNDER_LOCK
            || needle.field_of(job).is_some()
    }
}

struct Candidate {
    envelope: Envelope,
    reason: Option<String>,
    news: News,
}

impl From<Recorded> for Candidate {
    fn from(Recorded { event, .. }: Recorded) -> Self {
        Self {
            envelope: event.envelope,
            reason: event.reason,
            news: News::Event(event.kind),
        }
    }
}

impl From<Placed> for Candidate {
    fn from(placed: Placed) -> Self {
        Self {
            envelope: placed.envelope,
            reason: match &placed.place {
                Place::Dead { reason } => Some(reason.clone()),
                _ => None,
            },
            news: News::Place(placed.place),
        }
    }
}
