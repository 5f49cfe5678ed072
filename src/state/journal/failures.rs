//! The attempts on a queue since its last success.

use std::sync::Arc;
use std::time::Duration;

use crate::state::ids::Mark;

/// How an attempt ended that did not succeed, with the reason if one was given.
#[derive(Clone)]
pub(crate) enum FailedAttempt {
    Retried(Option<Arc<str>>),
    Deferred(Duration),
    PutBack(Option<Arc<str>>),
    DeadLettered(Arc<str>),
}

/// Attempts in a row of which none has succeeded.
#[derive(Clone)]
pub(crate) struct Failures {
    pub count: usize,
    pub dead_lettered: usize,
    pub began: Mark,
    /// A deferral only if they all were, since it says less than an error does.
    pub latest: FailedAttempt,
}

impl Failures {
    pub(super) fn add(so_far: &mut Option<Self>, attempt: FailedAttempt, mark: Mark) {
        let failures = so_far.get_or_insert_with(|| Self {
            count: 0,
            dead_lettered: 0,
            began: mark,
            latest: attempt.clone(),
        });
        failures.count += 1;
        failures.dead_lettered += usize::from(matches!(attempt, FailedAttempt::DeadLettered(_)));
        if !attempt.is_deferral() || failures.latest.is_deferral() {
            failures.latest = attempt;
        }
    }
}

impl FailedAttempt {
    pub fn is_deferral(&self) -> bool {
        matches!(self, Self::Deferred(_))
    }
}
