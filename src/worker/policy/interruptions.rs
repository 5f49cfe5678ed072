//! Counts the runs of a job that ended without a settle, to find one that kills its process.
//!
//! Classic queues count no deliveries. So a redelivered job is sent round once with a count in a
//! header, before it runs.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use crate::admin::INTERRUPTIONS_HEADER;
use crate::text::counted;
use crate::worker::log;
use crate::{Delivery, Envelope, Uuid};

/// Most interruptions are no job's fault, so a job is a suspect only for this many last runs.
const CHANCES_ALONE: u32 = 3;
/// After a count has failed, no other is tried for this long. A broker that refuses publishes needs
/// its queues emptied more than it needs them counted.
const AMNESTY: Duration = Duration::from_secs(60);
/// An excuse is never used up if another worker gets the job, so they must be forgotten some time.
const MOST_EXCUSES: usize = 65_536;

/// Why a job's next redelivery is no interruption.
pub(super) enum Excuse {
    /// The broker refused its settle, or it was never started.
    NotItsFault,
    /// The broker will not take a copy of it, for this reason.
    Unsendable(String),
}

/// What is to be done with a job that has arrived.
pub(super) enum Triage {
    Run,
    RunAlone,
    /// Send this copy round.
    Count(Envelope),
    DeadLetter(String),
}

pub(super) struct Interruptions {
    most: u32,
    amnesty_until: Option<Instant>,
    excuses: BTreeMap<Uuid, Excuse>,
}

impl Interruptions {
    pub fn new(most: u32) -> Self {
        Self {
            most,
            amnesty_until: None,
            excuses: BTreeMap::new(),
        }
    }

    pub fn triage(&mut self, delivery: &dyn Delivery, now: Instant) -> Triage {
        let job = delivery.envelope();
        match (delivery.redelivered(), self.excuses.remove(&job.id)) {
            (true, Some(Excuse::Unsendable(reason))) => return Triage::DeadLetter(reason),
            (true, None) if self.most < u32::MAX => {
                let count = count_of(job).saturating_add(1);
                if count > self.most {
                    return Triage::DeadLetter(format!(
                        "interrupted {} in a row: it may be killing its process, or outlasting \
                         the broker's ack time-out",
                        counted(count as usize, "time")
                    ));
                }
                if self.amnesty_until.is_none_or(|until| until <= now) {
                    let cause = format!("interruption {count}");
                    log::job(job, "a job came back unsettled", &cause);
                    let count = count.to_string();
                    return Triage::Count(job.clone().with_header(INTERRUPTIONS_HEADER, count));
                }
            }
            _ => {}
        }
        match self.is_suspect(job) {
            true => Triage::RunAlone,
            false => Triage::Run,
        }
    }

    pub fn is_suspect(&self, job: &Envelope) -> bool {
        self.most < u32::MAX && count_of(job) > self.most.saturating_sub(CHANCES_ALONE)
    }

    pub fn excuse(&mut self, id: Uuid, excuse: Excuse) {
        if self.excuses.len() == MOST_EXCUSES {
            self.excuses.clear();
        }
        self.excuses.insert(id, excuse);
    }

    pub fn note_failed_count(&mut self, now: Instant) {
        self.amnesty_until = Some(now + AMNESTY);
    }
}

fn count_of(job: &Envelope) -> u32 {
    let header = job.headers.get(INTERRUPTIONS_HEADER);
    header.and_then(|count| count.parse().ok()).unwrap_or(0)
}

/// The count is the worker's own, so no handler sees it, and a handler that returns clears it.
pub(in crate::worker) fn uncounted(job: &Envelope) -> Envelope {
    let mut job = job.clone();
    job.headers.remove(INTERRUPTIONS_HEADER);
    job
}
