//! Finding jobs, in the history and in the queues.
//!
//! Messages are only copied under the lock. They are read after it has been released.

mod fold;
mod needle;

use std::collections::{HashMap, HashSet};

pub(super) use self::needle::{Field, Match, Needle};
use crate::memory::Window;
use crate::state::{Glance, Place, Placed, Recorded};
use crate::{Bytes, Envelope, EventKind, Uuid};

pub(super) struct Hit {
    pub envelope: Envelope,
    pub standing: Standing,
    pub found: Match,
}

/// The present state of a message.
pub(super) enum Standing {
    Listed(Place),
    /// No section lists it, and this is the last that befell it.
    Gone(EventKind),
}

/// What the attempts of a job have in common.
type JobKey = (Uuid, Bytes);

fn key(job: &Envelope) -> JobKey {
    (job.id, job.payload.clone())
}

/// The present messages of the first `most` jobs that match, with the latest news first.
pub(super) fn hits(needle: &Needle, window: Window<'_>, most: usize) -> Vec<Hit> {
    let jobs = matching_jobs(needle, window, most);
    let ids: HashSet<_> = jobs.iter().map(|job| job.envelope.id).collect();
    let is_found = |job: Glance<'_>| ids.contains(&job.id());
    let summary = window.summary();

    let mut places: HashMap<_, _> = (jobs.iter())
        .map(|job| (key(&job.envelope), Vec::new()))
        .collect();
    // A message that moves during the scan is met twice.
    let mut seen = HashSet::new();
    for placed in window.messages(&summary.queues, is_found) {
        let own = places.get_mut(&key(&placed.envelope));
        if let Some(own) = own.filter(|own| own.len() < most && seen.insert(placed.serial.0)) {
            own.push(placed);
        }
    }
    let mut endings = HashMap::new();
    if places.values().any(Vec::is_empty) {
        for Recorded { event, .. } in window.events(summary.kept_events, is_found) {
            endings.entry(key(&event.envelope)).or_insert(event.kind);
        }
    }

    let mut hits = Vec::new();
    for mut job in jobs {
        let key = key(&job.envelope);
        match places.remove(&key).filter(|places| !places.is_empty()) {
            Some(places) => hits.extend(present_messages(needle, places, &job.found)),
            None => {
                job.standing = endings.remove(&key).map_or(job.standing, Standing::Gone);
                hits.push(job);
            }
        }
    }
    hits
}

/// Each once, as it stood where it matched.
fn matching_jobs(needle: &Needle, window: Window<'_>, most: usize) -> Vec<Hit> {
    let summary = window.summary();
    let is_new = |job: Glance<'_>| !job.is_repeat(summary.kept_events.end);
    let events = window.events(summary.kept_events.clone(), |job| {
        is_new(job) || job.has_reason()
    });
    let in_history = events.filter_map(|Recorded { event, .. }| {
        let found = needle.find(&event.envelope, event.reason.as_deref())?;
        Some(Hit {
            envelope: event.envelope,
            standing: Standing::Gone(event.kind),
            found,
        })
    });
    let in_queues = window
        .messages(&summary.queues, is_new)
        .filter_map(|placed| {
            let found = needle.find(&placed.envelope, placed.place.reason())?;
            Some(listed(placed, found))
        });
    let mut seen = HashSet::new();
    let jobs = in_history
        .chain(in_queues)
        .filter(|job| seen.insert(key(&job.envelope)));
    jobs.take(most).collect()
}

/// Those of a job's messages that match. If none does, the job matched in its past, and all count.
fn present_messages(needle: &Needle, places: Vec<Placed>, past: &Match) -> Vec<Hit> {
    let find = |placed: &Placed| needle.find(&placed.envelope, placed.place.reason());
    let mut matches = Vec::from_iter(places.iter().map(find));
    if matches.iter().all(Option::is_none) {
        matches.fill(Some(past.clone()));
    }
    let messages = places.into_iter().zip(matches);
    Vec::from_iter(messages.filter_map(|(placed, found)| Some(listed(placed, found?))))
}

fn listed(placed: Placed, found: Match) -> Hit {
    Hit {
        envelope: placed.envelope,
        standing: Standing::Listed(placed.place),
        found,
    }
}
