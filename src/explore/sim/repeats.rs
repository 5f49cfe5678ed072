//! Tells the calls that are only more of the same, and so need no mishaps of their own.

use std::collections::BTreeMap;
use std::time::Instant;

use crate::Uuid;
use crate::explore::site::SiteId;

/// The first few rounds stand for all the rest.
const ROUNDS_OFFERED: u32 = 3;

/// Is the same at two visits to a site if nothing new has happened in between.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum News {
    BrokerEvents(usize),
    /// While its calls are bound to fail, the retries of a job are no news.
    FailingJob(Option<Uuid>),
}

#[derive(Clone, Copy)]
pub(super) struct Round {
    pub now: Instant,
    pub news: News,
    /// The job that the call is made for, as far as that is known.
    pub job: Option<Uuid>,
    pub is_for_a_job: bool,
    /// It is made in vain, because of a lasting mishap.
    pub is_doomed: bool,
}

/// Why a point gets no mishap.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Repeat {
    Doomed,
    /// Nothing is bound to fail, so something may be missed.
    Poll,
}

#[derive(Clone, Default)]
struct Rounds {
    latest: Option<Round>,
    /// Visits in a row that came after a sleep, with no news.
    idle: u32,
}

/// A job that comes again and again, only to meet a call that is bound to fail.
#[derive(Default)]
struct DoomedJob {
    /// Its deliveries in a row that have met one, before the present delivery.
    in_vain: u32,
    has_met_one: bool,
}

#[derive(Default)]
pub(super) struct Repeats {
    /// By site.
    rounds: Vec<Rounds>,
    doomed_jobs: BTreeMap<Uuid, DoomedJob>,
}

impl Repeats {
    pub fn note_delivery(&mut self, job: Uuid) {
        if let Some(job) = self.doomed_jobs.get_mut(&job) {
            let has_met_one = std::mem::take(&mut job.has_met_one);
            job.in_vain = if has_met_one { job.in_vain + 1 } else { 0 };
        }
    }

    pub fn judge(&mut self, site: SiteId, round: Round) -> Option<Repeat> {
        if let Some(job) = round.job.filter(|_| round.is_doomed) {
            self.doomed_jobs.entry(job).or_default().has_met_one = true;
        }
        let rounds = site.slot(&mut self.rounds);
        if let Some(latest) = rounds.latest.replace(round) {
            rounds.idle = match round.news == latest.news {
                true => rounds.idle + u32::from(round.now != latest.now),
                false => 0,
            };
        }
        let job = round.job.and_then(|job| self.doomed_jobs.get(&job));
        if rounds.idle < ROUNDS_OFFERED {
            None
        } else if round.is_doomed || job.is_some_and(|job| job.in_vain >= ROUNDS_OFFERED) {
            Some(Repeat::Doomed)
        } else {
            (!round.is_for_a_job).then_some(Repeat::Poll)
        }
    }

    /// A lasting mishap has ended, so the next delivery of each job may work.
    pub fn forget_doomed_jobs(&mut self) {
        self.doomed_jobs.clear();
    }
}
