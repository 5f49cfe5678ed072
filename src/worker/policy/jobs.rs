//! The jobs in a worker's hands, and how far each has got.

use std::collections::BTreeSet;
use std::time::Instant;

use slotmap::SlotMap;

use super::pace::Started;
use super::subscription::SubscriptionId;
use super::terms::{Arrival, JobKey, Reason, Verdict};
use crate::Uuid;

pub(super) struct Job {
    pub arrival: Arrival,
    pub subscription: SubscriptionId,
    /// Counts up with each arrival.
    pub serial: u64,
    /// Whether it is a suspect, or will be once it has been counted.
    pub is_suspect: bool,
    stage: Stage,
}

enum Stage {
    Held,
    Running(Started),
    InHook(Purpose),
    Settling(Purpose),
}

/// Why a job is being settled.
pub(super) enum Purpose {
    /// Its handler has returned, and it is acked, retried or deferred.
    Finish,
    /// Its handler has returned, and it becomes a dead letter.
    GiveUp,
    /// It becomes a dead letter without running.
    Refuse(Reason),
    Count,
    GiveBack,
}

impl Purpose {
    /// The others only spare a job an interruption, so a stopping worker does not wait long for them.
    pub fn records_an_outcome(&self) -> bool {
        !matches!(self, Self::Count | Self::GiveBack)
    }
}

/// The settles that are on their way.
#[derive(Default)]
pub(super) struct Settling {
    pub all: usize,
    pub outcomes: usize,
    counts: usize,
    /// When one last began or ended.
    pub moved: Option<Instant>,
}

#[derive(Default)]
pub(super) struct Jobs {
    jobs: SlotMap<JobKey, Job>,
    arrivals: u64,
    suspects: usize,
    settling: Settling,
    /// The jobs that are being replaced by a copy, which can arrive before its original is acked.
    copied: BTreeSet<Uuid>,
}

impl Jobs {
    pub fn add(
        &mut self,
        arrival: Arrival,
        subscription: SubscriptionId,
        is_suspect: bool,
    ) -> JobKey {
        self.arrivals += 1;
        self.suspects += usize::from(is_suspect);
        self.jobs.insert(Job {
            arrival,
            subscription,
            serial: self.arrivals,
            is_suspect,
            stage: Stage::Held,
        })
    }

    pub fn get(&self, key: JobKey) -> &Job {
        &self.jobs[key]
    }

    pub fn remove(&mut self, key: JobKey) -> Job {
        let job = self.jobs.remove(key).expect("a job is removed once");
        self.suspects -= usize::from(job.is_suspect);
        job
    }

    pub fn has_suspect(&self) -> bool {
        self.suspects > 0
    }

    pub fn settling(&self) -> &Settling {
        &self.settling
    }

    /// Whether the job must let a settle end before it starts, in case it kills the process.
    pub fn awaits_a_settle(&self, key: JobKey) -> bool {
        let job = &self.jobs[key].arrival;
        // Both it and its original would come back.
        let is_ahead_of_its_original = self.copied.contains(&job.id);
        // The same jobs would come before it in every row, so it would never be counted itself.
        let is_ahead_of_counts = job.redelivered && self.settling.counts > 0;
        is_ahead_of_its_original || is_ahead_of_counts
    }

    pub fn begin_run(&mut self, key: JobKey, started: Started) {
        self.jobs[key].stage = Stage::Running(started);
    }

    pub fn end_run(&mut self, key: JobKey) -> Started {
        match std::mem::replace(&mut self.jobs[key].stage, Stage::Held) {
            Stage::Running(started) => started,
            _ => unreachable!("only a handler that has started can end"),
        }
    }

    pub fn begin_hook(&mut self, key: JobKey, purpose: Purpose) {
        self.jobs[key].stage = Stage::InHook(purpose);
    }

    pub fn end_hook(&mut self, key: JobKey) -> Purpose {
        match std::mem::replace(&mut self.jobs[key].stage, Stage::Held) {
            Stage::InHook(purpose) => purpose,
            _ => unreachable!("only a hook that has started can end"),
        }
    }

    /// Ends every handler and hook, and gives their jobs in the order of arrival.
    pub fn end_all_work(&mut self) -> Vec<JobKey> {
        let mut keys = Vec::new();
        for (key, job) in &mut self.jobs {
            if matches!(job.stage, Stage::Running(_) | Stage::InHook(_)) {
                job.stage = Stage::Held;
                keys.push(key);
            }
        }
        keys.sort_by_key(|&key| self.jobs[key].serial);
        keys
    }

    pub fn note_verdict(&mut self, key: JobKey, verdict: &Verdict) {
        if !matches!(
            verdict,
            Verdict::Ack | Verdict::Requeue | Verdict::DeadLetter(_)
        ) {
            self.copied.insert(self.jobs[key].arrival.id);
        }
    }

    pub fn begin_settle(&mut self, key: JobKey, purpose: Purpose, now: Instant) {
        self.settling.all += 1;
        self.settling.outcomes += usize::from(purpose.records_an_outcome());
        self.settling.counts += usize::from(matches!(purpose, Purpose::Count));
        self.settling.moved = Some(now);
        self.jobs[key].stage = Stage::Settling(purpose);
    }

    pub fn end_settle(&mut self, key: JobKey, now: Instant) -> Settled {
        let Job { arrival, stage, .. } = self.remove(key);
        let Stage::Settling(purpose) = stage else {
            unreachable!("only a settle that has begun can end");
        };
        self.settling.all -= 1;
        self.settling.outcomes -= usize::from(purpose.records_an_outcome());
        self.settling.counts -= usize::from(matches!(purpose, Purpose::Count));
        self.settling.moved = Some(now);
        self.copied.remove(&arrival.id);
        let id = arrival.id;
        Settled { id, purpose }
    }
}

pub(super) struct Settled {
    pub id: Uuid,
    pub purpose: Purpose,
}
