//! Decides what may start and how a job is settled. It holds no delivery, does no I/O and calls no
//! code of the user's, and time is an argument.
//!
//! The loop tells the policy what has happened, through the methods in `events`, and asks what to do
//! next, through [`Policy::next_step`]. Those two files join the parts, which know nothing of it.

mod events;
mod interruptions;
mod jitter;
mod jobs;
#[cfg(test)]
mod model;
mod pace;
mod pauses;
mod rate;
mod row;
mod steps;
mod subscription;
mod suspects;
mod terms;
mod verdicts;
mod waiting;

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use self::interruptions::Interruptions;
use self::jitter::Jitter;
use self::jobs::Jobs;
use self::pace::Pace;
use self::pauses::{JobPauses, SubscriptionPause};
use self::subscription::{Subscription, SubscriptionId};
use self::suspects::Suspects;
pub(super) use self::terms::{Arrival, JobKey, Limits, Rate, Reaction, Reason, Step, Verdict};
use self::waiting::Waiting;
use crate::QueueConfig;
use crate::cooperation::turns::Seat;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    Working,
    /// It starts nothing, and is about to give its jobs back.
    LettingGo {
        since: Instant,
    },
    /// It has ended its subscription, and fetches no job until it can start one.
    Resting,
    /// A suspect's handler is running, so it starts and fetches nothing.
    Isolating,
    Ending {
        grace_ends: Option<Instant>,
    },
}

/// What is to be done with a job instead of running it.
struct Errand {
    job: JobKey,
    task: Task,
}

enum Task {
    Count(u32),
    GiveBack { delay: Duration },
    GiveUp(Reason),
    Forget,
}

pub(super) struct Policy<'a> {
    limits: Limits,
    max_priority: u8,
    phase: Phase,
    /// Whether a call has failed with an error that is not transient.
    is_broken: bool,
    subscription: Option<Subscription>,
    latest_subscription: SubscriptionId,
    subscription_pause: SubscriptionPause,
    jobs: Jobs,
    // A job that has not started is in exactly one of these four.
    waiting: Waiting,
    suspects: Suspects<'a>,
    job_pauses: JobPauses,
    errands: VecDeque<Errand>,
    pace: Pace,
    interruptions: Interruptions,
    jitter: Jitter,
}

impl<'a> Policy<'a> {
    pub fn new(queue: &QueueConfig, limits: Limits, seed: u64, seat: Seat<'a>) -> Self {
        Self {
            limits,
            max_priority: queue.max_priority,
            phase: Phase::Working,
            is_broken: false,
            subscription: None,
            latest_subscription: SubscriptionId::default(),
            subscription_pause: SubscriptionPause::new(seed),
            jobs: Jobs::default(),
            waiting: Waiting::default(),
            suspects: Suspects::new(seat),
            job_pauses: JobPauses::new(seed),
            errands: VecDeque::new(),
            pace: Pace::new(queue.prefetch, limits.rate),
            interruptions: Interruptions::new(queue.prefetch, &limits),
            jitter: Jitter::new(seed),
        }
    }
}

fn earliest<const N: usize>(times: [Option<Instant>; N]) -> Option<Instant> {
    times.into_iter().flatten().min()
}
