use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;

use crate::{Envelope, JobError};

type Backoff = dyn Fn(u32) -> Duration + Send + Sync;
type DeadLetterHook =
    dyn Fn(Envelope, String) -> BoxFuture<'static, Result<(), JobError>> + Send + Sync;

/// What a [`Worker`](crate::Worker)'s methods have chosen.
#[derive(Clone)]
pub(super) struct Settings {
    pub max_attempts: u32,
    pub max_deferrals: u32,
    pub max_interruptions: u32,
    pub backoff: Option<Arc<Backoff>>,
    pub timeout: Option<Duration>,
    pub grace: Option<Duration>,
    /// The least time between two starts. It is never zero.
    pub start_interval: Option<Duration>,
    pub on_dead_letter: Option<Arc<DeadLetterHook>>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            max_attempts: 20,
            max_deferrals: 100,
            max_interruptions: 5,
            backoff: None,
            timeout: None,
            grace: None,
            start_interval: None,
            on_dead_letter: None,
        }
    }
}
