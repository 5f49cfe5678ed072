//! One delivery, from its handler to its settle.

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind};

use futures::FutureExt;

use super::job_error::JobError;
use super::policy::{Retries, Verdict};
use crate::admin::INTERRUPTIONS_HEADER;
use crate::text::panic_message;
use crate::{Delivery, Envelope, Error, runtime};

pub(super) enum Plan {
    Handle,
    Settle(Box<Verdict>),
}

/// A settle that failed. The job has been put back, unless only the confirmation was lost.
pub(super) struct Unsettled {
    pub error: Error,
    pub was_dead_letter: bool,
}

/// A plan, with its handler called.
pub(super) enum Begun<F> {
    Handling(F),
    Panicked(Box<dyn Any + Send>),
    Settle(Box<Verdict>),
}

impl Plan {
    /// This is apart from [`perform`] so that no future borrows the handler, which then need not
    /// be `Sync`.
    pub fn begin<F>(self, delivery: &dyn Delivery, handler: impl Fn(Envelope) -> F) -> Begun<F> {
        let call = AssertUnwindSafe(|| handler(uninterrupted(delivery.envelope())));
        match self {
            Self::Handle => catch_unwind(call).map_or_else(Begun::Panicked, Begun::Handling),
            Self::Settle(verdict) => Begun::Settle(verdict),
        }
    }
}

pub(super) async fn perform<F>(
    delivery: Box<dyn Delivery>,
    begun: Begun<F>,
    retries: &Retries,
) -> Result<(), Unsettled>
where
    F: Future<Output = Result<(), JobError>>,
{
    let failed = |error| retries.judge(uninterrupted(delivery.envelope()), &error);
    let panicked = |panic: Box<dyn Any + Send>| {
        failed(format!("the handler panicked: {}", panic_message(&*panic)).into())
    };
    let verdict = match begun {
        Begun::Settle(verdict) => *verdict,
        Begun::Panicked(panic) => panicked(panic),
        Begun::Handling(work) => {
            let limited = AssertUnwindSafe(async move {
                let Some(limit) = retries.policy.timeout else {
                    return work.await;
                };
                let outcome = runtime::timeout(limit, work).await;
                outcome.unwrap_or_else(|late| Err(format!("the handler {late}").into()))
            });
            match limited.catch_unwind().await {
                Ok(Ok(())) => Verdict::Ack,
                Ok(Err(error)) => failed(error),
                Err(panic) => panicked(panic),
            }
        }
    };
    let was_dead_letter = matches!(verdict, Verdict::DeadLetter(_));
    let settled = match verdict {
        Verdict::Ack => delivery.ack().await,
        Verdict::Retry(next, delay) => delivery.retry(next, delay).await,
        Verdict::Defer(next, delay) => delivery.defer(next, delay).await,
        Verdict::DeadLetter(reason) => delivery.dead_letter(&reason).await,
        Verdict::Requeue => delivery.requeue().await,
    };
    settled.map_err(|error| Unsettled {
        error,
        was_dead_letter,
    })
}

/// The count of interruptions is the worker's own, and a handler that returns clears it.
fn uninterrupted(job: &Envelope) -> Envelope {
    let mut job = job.clone();
    job.headers.remove(INTERRUPTIONS_HEADER);
    job
}
