//! Counts the points of one run, and says which of them have a mishap.

use std::time::Instant;

use super::outcome::Offer;
use crate::Uuid;
use crate::explore::action::Exposure;
use crate::explore::schedule::{Planned, Point};
use crate::explore::site::SiteId;

/// A poller's first few rounds stand for all the rest.
const ROUNDS_OFFERED: u32 = 3;

/// Is the same at two visits to a site if nothing new has happened in between.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum News {
    BrokerEvents(usize),
    /// While its calls are bound to fail, the retries of a job are no news.
    FailingJob(Option<Uuid>),
}

#[derive(Clone, Copy)]
pub(super) struct Moment {
    pub now: Instant,
    pub news: News,
}

#[derive(Clone, Default)]
struct Visits {
    count: u32,
    latest: Option<Moment>,
    /// Visits in a row that came after a sleep, with no news.
    idle_rounds: u32,
    /// Visits in a row between which the clock stood still.
    at_this_instant: u32,
}

impl Visits {
    fn note(&mut self, moment: Moment) {
        let Some(latest) = self.latest.replace(moment) else {
            return;
        };
        let has_slept = moment.now != latest.now;
        self.at_this_instant = if has_slept {
            0
        } else {
            self.at_this_instant + 1
        };
        self.idle_rounds = match moment.news == latest.news {
            true => self.idle_rounds + u32::from(has_slept),
            false => 0,
        };
    }
}

#[derive(Default)]
pub(super) struct Points {
    /// By site.
    visits: Vec<Visits>,
    pub unreached: Vec<Planned>,
    pub offers: Vec<Offer>,
    pub skipped_repeats: bool,
    pub mishaps: usize,
    /// The job that every mishap so far has concerned.
    job: Option<Uuid>,
}

impl Points {
    pub fn new(schedule: &[Planned]) -> Self {
        Self {
            unreached: schedule.to_vec(),
            ..Self::default()
        }
    }

    /// Gives the mishap that is planned here. Pollers are noticed only if `moment` is given.
    pub fn reach(
        &mut self,
        site: SiteId,
        exposure: Exposure,
        job: Option<Uuid>,
        moment: Option<Moment>,
    ) -> Option<Planned> {
        if self.visits.len() <= site.index() {
            self.visits.resize(site.index() + 1, Visits::default());
        }
        let visits = &mut self.visits[site.index()];
        visits.count += 1;
        if let Some(moment) = moment {
            visits.note(moment);
        }
        let count = visits.count;
        let point = Point { site, count };

        if self.unreached.is_empty() {
            if visits.idle_rounds < ROUNDS_OFFERED {
                self.offers.push(Offer {
                    point,
                    exposure,
                    has_a_job: job.is_some(),
                    is_on_same_job: job.is_some() && job == self.job,
                });
            } else {
                self.skipped_repeats = true;
            }
            return None;
        }
        let index = self.unreached.iter().position(|next| next.point == point)?;
        self.job = job.filter(|_| self.mishaps == 0 || job == self.job);
        self.mishaps += 1;
        // A mishap is news too: what a poller does next may differ from what it did before.
        for visits in &mut self.visits {
            (visits.latest, visits.idle_rounds) = (None, 0);
        }
        Some(self.unreached.remove(index))
    }

    pub fn visits_at_this_instant(&self, site: SiteId) -> u32 {
        self.visits[site.index()].at_this_instant
    }
}
