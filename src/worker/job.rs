//! One delivery, from its handler to its settle.

use std::panic::AssertUnwindSafe;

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

pub(super) async fn perform<F>(
    delivery: Box<dyn Delivery>,
    plan: Plan,
    retries: &Retries,
    handler: &impl Fn(Envelope) -> F,
) -> Result<(), Unsettled>
where
    F: Future<Output = Result<(), JobError>>,
{
    let verdict = match plan {
        Plan::Settle(verdict) => *verdict,
        Plan::Handle => {
            let handled = AssertUnwindSafe(async {
                let work = handler(uninterrupted(delivery.envelope()));
                let Some(limit) = retries.policy.timeout else {
                    return work.await;
                };
                let outcome = runtime::timeout(limit, work).await;
                outcome.unwrap_or_else(|late| Err(format!("the handler {late}").into()))
            });
            let outcome = handled.catch_unwind().await.unwrap_or_else(|panic| {
                Err(format!("the handler panicked: {}", panic_message(&*panic)).into())
            });
            match outcome {
                Ok(()) => Verdict::Ack,
                Err(error) => retries.judge(uninterrupted(delivery.envelope()), &error),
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
