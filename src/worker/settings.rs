use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;

use super::policy::Limits;
use crate::{Envelope, JobError};

type Backoff = dyn Fn(u32) -> Duration + Send + Sync;
type DeadLetterHook = dyn Fn(Envelope, String) -> HookFuture + Send + Sync;
type Observer = dyn Fn(&Envelope, Result<(), &JobError>, Duration) + Send + Sync;
pub(super) type HookFuture = BoxFuture<'static, Result<(), JobError>>;

/// What a [`Worker`](crate::Worker)'s methods have chosen.
#[derive(Clone)]
pub(super) struct Settings {
    pub limits: Limits,
    pub timeout: Option<Duration>,
    pub backoff: Option<Arc<Backoff>>,
    pub on_dead_letter: Option<Arc<DeadLetterHook>>,
    pub on_outcome: Option<Arc<Observer>>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            limits: Limits {
                max_attempts: 20,
                max_deferrals: 100,
                max_interruptions: 12,
                grace: None,
                rate: None,
                has_hook: false,
            },
            timeout: None,
            backoff: None,
            on_dead_letter: None,
            on_outcome: None,
        }
    }
}
