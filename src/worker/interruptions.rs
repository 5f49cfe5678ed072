//! Finds the job that keeps killing its process, and spares those that were merely beside it.
//!
//! Classic queues count no deliveries. So a redelivered job is first sent round again with a count
//! in a header, which makes it a suspect. Suspects run one at a time while the others wait in the
//! broker, so that each further death raises the count of one suspect alone.

use std::collections::VecDeque;
use std::time::Duration;

use super::log;
use super::policy::{Jitter, Verdict};
use crate::admin::INTERRUPTIONS_HEADER;
use crate::{Delivery, Envelope, Uuid};

const MOST_INTERRUPTIONS: u32 = 5;
/// From this count on, a suspect starts only after [`GRACE`].
const GRACE_FROM: u32 = 2;
/// Time for the suspects that were sent with it to arrive, and to be sent back.
const GRACE: Duration = Duration::from_millis(100);
/// From this count on, the worker unsubscribes while the suspect runs. A handler that blocks before
/// it dies would otherwise let the other suspects gather unread, and take them with it.
const ALONE_FROM: u32 = 3;
/// A suspect whose turn has not come waits for between one and two of these.
const POSTPONEMENT: Duration = Duration::from_secs(2);
/// Only the latest failed settles matter, since their jobs come back at once.
const FAILURES_REMEMBERED: usize = 1_024;
/// A job whose settle can never work, as when it always outlasts the broker's ack time-out, must
/// still come to an end.
const MOST_EXCUSES: usize = 10;

/// What is known of a job whose settle failed, for when it comes back.
pub(super) enum Note {
    /// It did not kill anything.
    Excused,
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
    /// `None` once the job has come back.
    note: Option<Note>,
}

#[derive(Default)]
pub(super) struct Interruptions {
    failures: VecDeque<FailedSettle>,
    jitter: Jitter,
}

impl Interruptions {
    pub fn triage(&mut self, delivery: &dyn Delivery) -> Triage {
        let job = delivery.envelope();
        let header = job.headers.get(INTERRUPTIONS_HEADER);
        let count = header.and_then(|count| count.parse().ok()).unwrap_or(0);
        if delivery.redelivered() {
            match self.take_note(job.id) {
                None => return Triage::Settle(interrupted(job, count)),
                Some(Note::Unsendable(reason)) => {
                    return Triage::Settle(Verdict::dead_letter(job, reason));
                }
                Some(Note::Excused) => {}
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
    pub fn postpone(&self, job: &Envelope) -> Verdict {
        Verdict::Retry(job.clone(), POSTPONEMENT + self.jitter.up_to(POSTPONEMENT))
    }

    pub fn remember(&mut self, id: Uuid, note: Note) {
        let earlier = self.failures.iter().filter(|failure| failure.id == id);
        if matches!(note, Note::Excused) && earlier.count() >= MOST_EXCUSES {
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
        let mut own = self
            .failures
            .iter_mut()
            .rev()
            .filter(|failure| failure.id == id);
        own.find_map(|failure| failure.note.take())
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
