//! Finds the job that keeps killing its process, and spares those that were merely beside it.
//!
//! Classic queues count no deliveries. So a redelivered job is first sent round again with a count
//! in a header, which makes it a suspect. Suspects run one at a time while the others wait in the
//! broker, so that each further death raises the count of one suspect alone.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use super::log;
use super::policy::{Jitter, Verdict};
use crate::admin::INTERRUPTIONS_HEADER;
use crate::{Delivery, Envelope, Uuid, runtime};

const MOST_INTERRUPTIONS: u32 = 5;
/// From this count on, a suspect starts only after [`GRACE`].
const GRACE_FROM: u32 = 2;
/// Time for the suspects that were sent with it to arrive, and to be sent back.
const GRACE: Duration = Duration::from_millis(100);
/// From this count on, the worker unsubscribes while the suspect runs. A handler that blocks before
/// it dies would otherwise let the other suspects gather unread, and take them with it.
const ALONE_FROM: u32 = 3;
/// A suspect whose turn has not come waits this long, and up to as long again.
const POSTPONEMENT: Duration = Duration::from_secs(2);
/// While suspects keep waiting, the spread grows with the time that they have waited, up to this.
/// Otherwise slow jobs would each go round thousands of times.
const WIDEST_SPREAD: Duration = Duration::from_secs(300);
/// Only the latest failed settles matter, since their jobs come back at once.
const FAILURES_REMEMBERED: usize = 1_024;
/// A job whose settle can never work, as when it always outlasts the broker's ack time-out, must
/// still come to an end.
const MOST_EXCUSES: usize = 10;

/// What is known of a job whose settle failed, for when it comes back.
pub(super) enum Note {
    /// Its handler returned.
    Handled,
    /// It was only waiting for its turn.
    NeverStarted,
    /// The broker will not take a copy of it, for this reason.
    Unsendable(String),
}

pub(super) struct Suspicion {
    pub grace: Option<Duration>,
    pub runs_alone: bool,
}

pub(super) enum Triage {
    Ordinary,
    Suspect(Suspicion),
    Settle(Verdict),
}

struct FailedSettle {
    id: Uuid,
    /// `None` once a job that was handled has come back. The entry stays, to count its excuses.
    note: Option<Note>,
}

/// A stretch of time in which there has always been a postponed suspect.
#[derive(Clone, Copy)]
struct Crowd {
    since: Instant,
    until: Instant,
}

#[derive(Default)]
pub(super) struct Interruptions {
    crowd: Option<Crowd>,
    failures: VecDeque<FailedSettle>,
    jitter: Jitter,
}

impl Interruptions {
    pub fn triage(&mut self, delivery: &dyn Delivery) -> Triage {
        let job = delivery.envelope();
        let count = count_of(job);
        if delivery.redelivered() {
            match self.take_note(job.id) {
                None => return Triage::Settle(interrupted(job, count)),
                Some(Note::Unsendable(reason)) => {
                    return Triage::Settle(Verdict::dead_letter(job, reason));
                }
                Some(Note::Handled | Note::NeverStarted) => {}
            }
        }
        match count {
            0 => Triage::Ordinary,
            _ => Triage::Suspect(Suspicion {
                grace: (count >= GRACE_FROM).then_some(GRACE),
                runs_alone: count >= ALONE_FROM,
            }),
        }
    }

    /// For a suspect that must wait while another runs.
    pub fn postpone(&mut self, job: &Envelope) -> Verdict {
        let now = runtime::now();
        let crowd = self.crowd.filter(|crowd| now <= crowd.until + POSTPONEMENT);
        let Crowd { since, until } = crowd.unwrap_or(Crowd {
            since: now,
            until: now,
        });
        let spread = (now.duration_since(since) / 2).clamp(POSTPONEMENT, WIDEST_SPREAD);
        let delay = POSTPONEMENT + self.jitter.up_to(spread);
        self.crowd = Some(Crowd {
            since,
            until: until.max(now + delay),
        });
        Verdict::Retry(job.clone(), delay)
    }

    pub fn remember(&mut self, id: Uuid, note: Note) {
        let earlier = self.failures.iter().filter(|failure| failure.id == id);
        if matches!(note, Note::Handled) && earlier.count() >= MOST_EXCUSES {
            return;
        }
        if self.failures.len() == FAILURES_REMEMBERED {
            self.failures.pop_front();
        }
        self.failures.push_back(FailedSettle {
            id,
            note: Some(note),
        });
    }

    fn take_note(&mut self, id: Uuid) -> Option<Note> {
        let index = (self.failures.iter())
            .rposition(|failure| failure.id == id && failure.note.is_some())?;
        match self.failures[index].note {
            Some(Note::Handled) => self.failures[index].note.take(),
            _ => self.failures.remove(index)?.note,
        }
    }
}

fn count_of(job: &Envelope) -> u32 {
    let header = job.headers.get(INTERRUPTIONS_HEADER);
    header.and_then(|count| count.parse().ok()).unwrap_or(0)
}

/// For a job that a stopping worker has not started. Putting a suspect back would raise its count.
pub(super) fn hand_back(delivery: &dyn Delivery) -> Verdict {
    match delivery.envelope() {
        job if count_of(job) > 0 && !delivery.redelivered() => {
            Verdict::Retry(job.clone(), Duration::ZERO)
        }
        _ => Verdict::Requeue,
    }
}

fn interrupted(job: &Envelope, earlier: u32) -> Verdict {
    let count = earlier.saturating_add(1);
    if count > MOST_INTERRUPTIONS {
        let reason = format!("interrupted {count} times in a row: it may be killing its process");
        return Verdict::dead_letter(job, reason);
    }
    log::job(
        job,
        "a job came back unsettled",
        &format_args!("interruption {count}"),
    );
    let marked = job
        .clone()
        .with_header(INTERRUPTIONS_HEADER, count.to_string());
    Verdict::Retry(marked, Duration::ZERO)
}
