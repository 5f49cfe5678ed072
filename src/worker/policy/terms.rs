//! What the policy is told, and what it answers.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::{Duration, Instant};

use crate::{Bytes, Uuid};

slotmap::new_key_type! {
    /// Names a delivery, from its arrival until its settle has ended.
    pub(in crate::worker) struct JobKey;
}

/// What a [`Worker`](crate::Worker)'s methods have chosen, apart from its closures.
#[derive(Clone, Copy, Debug)]
pub(in crate::worker) struct Limits {
    pub max_attempts: u32,
    pub max_deferrals: u32,
    pub max_interruptions: u32,
    pub grace: Option<Duration>,
    pub rate: Option<Rate>,
    pub has_hook: bool,
}

/// Neither is zero.
#[derive(Clone, Copy, Debug)]
pub(in crate::worker) struct Rate {
    pub jobs: u32,
    pub per: Duration,
}

/// All that the policy knows of a delivery.
#[derive(Clone, Debug)]
pub(in crate::worker) struct Arrival {
    pub id: Uuid,
    pub attempt: u32,
    pub deferrals: u32,
    pub priority: u8,
    pub payload: Bytes,
    /// Of all headers but the count.
    pub headers_hash: u64,
    /// The count in its header.
    pub interruptions: u32,
    pub redelivered: bool,
}

impl Arrival {
    /// Whether it may be a job that this worker has lost. One that another worker has counted since
    /// comes as a copy, which is not `redelivered`.
    pub fn may_be_a_return(&self) -> bool {
        self.redelivered || self.interruptions > 0
    }

    pub fn fingerprint(&self) -> Fingerprint {
        let mut hasher = DefaultHasher::new();
        (self.attempt, self.deferrals, self.priority).hash(&mut hasher);
        (&self.payload, self.headers_hash).hash(&mut hasher);
        Fingerprint(hasher.finish())
    }
}

/// Tells envelopes with one id apart. The count is no part of it.
#[derive(PartialEq)]
pub(in crate::worker) struct Fingerprint(u64);

/// Where a delivery goes.
pub(in crate::worker) struct Received {
    pub job: JobKey,
    /// A run of the same job, which is to settle this delivery. `job` gets the run's old one instead.
    pub run: Option<JobKey>,
}

/// What the loop is to do, and which of the policy's methods then wants to hear of it.
#[derive(Debug)]
pub(in crate::worker) enum Step {
    /// Then `received` for each job, and perhaps `lost`.
    Subscribe {
        prefetch: u16,
    },
    /// Then `received` for each job that can be had within `patience`, and `unsubscribed` or `lost`.
    Unsubscribe {
        patience: Duration,
    },
    /// Run the handler. Then `handled`.
    Start(JobKey),
    /// Run the dead-letter hook. Then `hook_ended`.
    Hook(JobKey, Reason),
    /// Then `settled` or `settle_failed`.
    Settle(JobKey, Verdict),
    /// Drop the delivery, which the broker has taken back.
    Forget(JobKey),
    /// Drop every handler and hook. These are their jobs.
    DropWork(Vec<JobKey>),
    /// Until something happens, or until this time.
    Wait(Option<Instant>),
    Return,
}

/// A way to settle.
#[derive(Clone, Debug)]
pub(in crate::worker) enum Verdict {
    Ack,
    /// Ack it without a run, since an earlier run has succeeded.
    AckAgain,
    /// Spend an attempt. The user's `backoff` may choose another delay.
    Retry {
        default_delay: Duration,
    },
    /// Spend a deferral.
    Defer(Duration),
    /// Defer it at no cost.
    Throttle(Duration),
    /// Send it round with this count of interruptions.
    Count {
        times: u32,
        delay: Duration,
    },
    /// Send an unchanged copy. Unlike a job that is put back, that does not come as `redelivered`.
    GiveBack,
    Requeue,
    DeadLetter(Reason),
}

/// Why a job becomes a dead letter.
#[derive(Clone, Debug, PartialEq)]
pub(in crate::worker) enum Reason {
    /// Its handler's error says why.
    Failed,
    DeferredTooOften,
    Interrupted {
        times: u32,
    },
    /// As `Interrupted`, and the hook may be killing the process too.
    HookSkipped {
        times: u32,
    },
    /// The broker will not take a copy of it, and says this.
    Unsendable(String),
}

/// What the policy makes of a call that failed.
#[derive(Clone, Copy, Debug)]
pub(in crate::worker) enum Reaction {
    /// The job, or the next subscription, waits this long.
    Pause(Duration),
    /// The worker ends with this error.
    End,
}
