//! Counts the points of one run, and says which of them have a mishap.

use std::collections::BTreeSet;
use std::time::Instant;

use super::outcome::Offer;
use super::repeats::{Repeat, Repeats, Round};
use crate::Uuid;
use crate::explore::action::Exposure;
use crate::explore::schedule::{Planned, Point};
use crate::explore::site::SiteId;

#[derive(Clone, Default)]
struct Visits {
    count: u32,
    latest: Option<Instant>,
    /// Visits in a row between which the clock stood still.
    at_this_instant: u32,
}

#[derive(Default)]
pub(super) struct Points {
    /// By site.
    visits: Vec<Visits>,
    pub repeats: Repeats,
    pub unreached: Vec<Planned>,
    pub offers: Vec<Offer>,
    /// The sites of pollers, some of whose points are left out of `offers`.
    pub cut_off: BTreeSet<SiteId>,
    pub mishaps: usize,
    /// The job that every mishap so far has concerned.
    job: Option<Uuid>,
    last_mishap_ends: Option<Instant>,
}

impl Points {
    pub fn new(schedule: &[Planned]) -> Self {
        Self {
            unreached: schedule.to_vec(),
            ..Self::default()
        }
    }

    /// Gives the mishap that is planned here. Repeats are noticed only if `round` is given.
    pub fn reach(
        &mut self,
        site: SiteId,
        exposure: Exposure,
        job: Option<Uuid>,
        round: Option<Round>,
    ) -> Option<Planned> {
        let now = round.map(|round| round.now);
        let point = self.count(site, now);
        if !self.unreached.is_empty() {
            return self.take_planned(point, job, now);
        }
        match round.and_then(|round| self.repeats.judge(site, round)) {
            Some(Repeat::Doomed) => {}
            Some(Repeat::Poll) => drop(self.cut_off.insert(site)),
            None => self.offers.push(Offer {
                point,
                exposure,
                has_a_job: job.is_some(),
                is_on_same_job: job.is_some() && job == self.job,
                is_during_last_mishap: now < self.last_mishap_ends,
            }),
        }
        None
    }

    pub fn count(&mut self, site: SiteId, now: Option<Instant>) -> Point {
        let visits = site.slot(&mut self.visits);
        visits.count += 1;
        if let Some(latest) = std::mem::replace(&mut visits.latest, now) {
            let has_slept = Some(latest) != now;
            visits.at_this_instant = if has_slept {
                0
            } else {
                visits.at_this_instant + 1
            };
        }
        let count = visits.count;
        Point { site, count }
    }

    pub fn take_planned(
        &mut self,
        point: Point,
        job: Option<Uuid>,
        now: Option<Instant>,
    ) -> Option<Planned> {
        let index = self.unreached.iter().position(|next| next.point == point)?;
        let planned = self.unreached.remove(index);
        self.job = job.filter(|_| self.mishaps == 0 || job == self.job);
        self.mishaps += 1;
        self.last_mishap_ends = now.map(|now| now + planned.length);
        for visits in &mut self.visits {
            visits.latest = None;
        }
        Some(planned)
    }

    pub fn visits_at_this_instant(&self, site: SiteId) -> u32 {
        self.visits[site.index()].at_this_instant
    }
}
