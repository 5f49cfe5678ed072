//! Counts the runs of a job that ended without a settle, to find one that kills its process.
//!
//! Classic queues count no deliveries. So a redelivered job is sent round once with a count in a
//! header, before it runs.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use super::row::Row;
use super::terms::MOST_IDS_REMEMBERED;
use super::terms::{Arrival, Limits, Reason};
use crate::Uuid;

/// Most interruptions are no job's fault, so a job is a suspect only for this many last runs.
const CHANCES_ALONE: u32 = 3;
/// The hook of a job that is past its limit can kill the process too. One death may be chance.
const CHANCES_FOR_HOOK: u32 = 2;
/// After a count has failed, no other is tried for this long. A broker that refuses publishes needs
/// its queues emptied more than it needs them counted.
const AMNESTY: Duration = Duration::from_secs(60);

/// Why a job's next redelivery is no interruption.
pub(super) enum Excuse {
    NeverRan,
    /// Its handler has returned, which also clears it of suspicion.
    Returned,
    /// All that is left is to store it.
    GivenUp(Reason),
}

/// What is to be done with a job that has arrived.
pub(super) enum Triage {
    Run,
    /// Run its handler apart from other suspects, or its hook if it has this reason to.
    Isolate(Option<Reason>),
    Count(u32),
    GiveUp(Reason),
}

pub(super) struct Interruptions {
    most: u32,
    has_hook: bool,
    row: Row,
    amnesty_until: Option<Instant>,
    excuses: BTreeMap<Uuid, Excuse>,
}

impl Interruptions {
    pub fn new(prefetch: u16, limits: &Limits) -> Self {
        Self {
            most: limits.max_interruptions,
            has_hook: limits.has_hook,
            row: Row::new(prefetch),
            amnesty_until: None,
            excuses: BTreeMap::new(),
        }
    }

    pub fn note_arrival(&mut self, job: &Arrival) {
        self.row.note_arrival(job.redelivered);
    }

    pub fn triage(&mut self, job: &Arrival, now: Instant) -> Triage {
        match self
            .excuses
            .remove(&job.id)
            .filter(|_| job.may_be_a_return())
        {
            Some(Excuse::GivenUp(reason)) => Triage::GiveUp(reason),
            Some(Excuse::Returned) => {
                // It holds until the job starts, in case that is given back first.
                self.excuse(job.id, Excuse::Returned);
                Triage::Run
            }
            None if self.was_interrupted(job) => self.raise(job.interruptions, now),
            Some(Excuse::NeverRan) | None => self.at_count(job.interruptions),
        }
    }

    fn was_interrupted(&mut self, job: &Arrival) -> bool {
        job.redelivered
            && self.most < u32::MAX
            && (self.is_suspect(job.interruptions) || self.row.judges(job.id))
    }

    fn raise(&self, count: u32, now: Instant) -> Triage {
        let times = count.saturating_add(1);
        let is_past_limit = times > self.most;
        if self.has_hook && times > self.most.saturating_add(CHANCES_FOR_HOOK) {
            Triage::GiveUp(Reason::HookSkipped { times })
        } else if self.amnesty_until.is_some_and(|until| now < until) {
            self.at_count(if is_past_limit { times } else { count })
        } else if is_past_limit && !self.has_hook {
            self.at_count(times)
        } else {
            Triage::Count(times)
        }
    }

    fn at_count(&self, times: u32) -> Triage {
        let reason = (times > self.most).then_some(Reason::Interrupted { times });
        match reason {
            Some(reason) if !self.has_hook => Triage::GiveUp(reason),
            _ if self.is_suspect(times) => Triage::Isolate(reason),
            _ => Triage::Run,
        }
    }

    pub fn is_suspect(&self, count: u32) -> bool {
        self.most < u32::MAX && count > self.most.saturating_sub(CHANCES_ALONE)
    }

    pub fn excuse(&mut self, id: Uuid, excuse: Excuse) {
        if self.excuses.len() == MOST_IDS_REMEMBERED {
            self.excuses.clear();
        }
        // That it has not run again since takes nothing from an earlier excuse.
        if !(matches!(excuse, Excuse::NeverRan) && self.excuses.contains_key(&id)) {
            self.excuses.insert(id, excuse);
        }
    }

    pub fn note_start(&mut self, id: Uuid) {
        self.excuses.remove(&id);
    }

    pub fn note_failed_count(&mut self, now: Instant) {
        self.amnesty_until = Some(now + AMNESTY);
    }

    pub fn note_lost_connection(&mut self) {
        self.row.end();
    }
}
