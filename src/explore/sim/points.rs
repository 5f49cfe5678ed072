//! Counts the points of one run. Says which have a mishap, and which are only more of the same.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Instant;

use super::outcome::Offer;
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

pub(super) struct Reached {
    pub planned: Option<Planned>,
    /// It looks like an idle round. It is still to be offered if it brings news.
    pub withheld: Option<Offer>,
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
    pub last_mishap_ends: Option<Instant>,
}

impl Points {
    pub fn new(schedule: &[Planned]) -> Self {
        Self {
            unreached: schedule.to_vec(),
            ..Self::default()
        }
    }

    pub fn reach(
        &mut self,
        site: SiteId,
        exposure: Exposure,
        job: Option<Uuid>,
        round: Round,
    ) -> Reached {
        let now = round.now;
        let point = self.count(site, now);
        if !self.unreached.is_empty() {
            return Reached {
                planned: self.take_planned(point, job, now),
                withheld: None,
            };
        }
        let offer = Offer {
            point,
            exposure,
            has_a_job: job.is_some(),
            is_on_same_job: job.is_some() && job == self.job,
            is_during_last_mishap: Some(now) < self.last_mishap_ends,
        };
        let repeat = self.repeats.judge(site, round);
        match repeat {
            Some(Repeat::Doomed) => {}
            Some(Repeat::Poll) => drop(self.cut_off.insert(site)),
            None => self.offers.push(offer),
        }
        Reached {
            planned: None,
            withheld: repeat.map(|_| offer),
        }
    }

    pub fn count(&mut self, site: SiteId, now: Instant) -> Point {
        let visits = site.slot(&mut self.visits);
        visits.count += 1;
        if let Some(latest) = visits.latest.replace(now) {
            let has_slept = latest != now;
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
        now: Instant,
    ) -> Option<Planned> {
        let index = self.unreached.iter().position(|next| next.point == point)?;
        let planned = self.unreached.remove(index);
        self.job = job.filter(|_| self.mishaps == 0 || job == self.job);
        self.mishaps += 1;
        self.last_mishap_ends = Some(now + planned.length);
        for visits in &mut self.visits {
            visits.latest = None;
        }
        Some(planned)
    }

    /// The site that has been visited most often since the clock last moved, and how often.
    pub fn busiest(&self, now: Instant) -> Option<Point> {
        let visits = SiteId::all()
            .zip(&self.visits)
            .filter(|(_, it)| it.latest == Some(now));
        let points = visits.map(|(site, visits)| Point {
            site,
            count: visits.at_this_instant + 1,
        });
        points.max_by_key(|point| point.count)
    }

    pub fn visits_at_this_instant(&self, site: SiteId) -> u32 {
        self.visits[site.index()].at_this_instant
    }
}

/// The first few rounds stand for all the rest.
const ROUNDS_OFFERED: u32 = 3;

/// Is the same at two visits to a site if nothing new has happened in between.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Epoch {
    News(usize),
    /// While its calls are bound to fail, the retries of a job are no news.
    FailingJob(Option<Uuid>),
}

#[derive(Clone, Copy)]
pub(super) struct Round {
    pub now: Instant,
    pub epoch: Epoch,
    /// The job that the call is made for, as far as that is known.
    pub job: Option<Uuid>,
    pub is_for_a_job: bool,
    /// It is made in vain, because of a lasting mishap.
    pub is_doomed: bool,
}

/// Why a point gets no mishap.
#[derive(Clone, Copy, PartialEq)]
enum Repeat {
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

    fn judge(&mut self, site: SiteId, round: Round) -> Option<Repeat> {
        if let Some(job) = round.job.filter(|_| round.is_doomed) {
            self.doomed_jobs.entry(job).or_default().has_met_one = true;
        }
        let rounds = site.slot(&mut self.rounds);
        if let Some(latest) = rounds.latest.replace(round) {
            rounds.idle = match round.epoch == latest.epoch {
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
