//! A worker's calls for one job: to the user's code, and to the broker.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use futures::FutureExt;
use futures::future::BoxFuture;

use super::log;
use super::policy::{Settlement, Ticket, Verdict, uncounted};
use super::settings::Settings;
use crate::runtime::job::marked;
use crate::text::{panic_message, shortened};
use crate::{Delivery, JobError, JobErrorKind, Result, runtime};

/// A broker may have to fit the reason into one frame, beside the job's own headers.
const LONGEST_REASON_BYTES: usize = 4_096;
const LONGEST_HOOK_FAILURE_BYTES: usize = 1_024;

/// Turns a panic or a time-out of the user's code into an error. `called` is what came of calling it.
pub(super) async fn guarded(
    what: &'static str,
    limit: Option<Duration>,
    called: std::thread::Result<impl Future<Output = Result<(), JobError>>>,
) -> Result<(), JobError> {
    let timed_out = |late| {
        Err(JobError::new(
            JobErrorKind::TimedOut,
            format!("{what} {late}"),
        ))
    };
    let outcome = match (called, limit) {
        (Err(panic), _) => Err(panic),
        (Ok(work), None) => AssertUnwindSafe(work).catch_unwind().await,
        (Ok(work), Some(limit)) => {
            // Boxed, since its size would otherwise slow every job that has no time-out.
            let limited = Box::pin(async move { runtime::timeout(limit, work).await });
            let caught = AssertUnwindSafe(limited).catch_unwind().await;
            caught.map(|outcome| outcome.unwrap_or_else(timed_out))
        }
    };
    outcome.unwrap_or_else(|panic| {
        let cause = format!("{what} panicked: {}", panic_message(&*panic));
        Err(JobError::new(JobErrorKind::Panicked, cause))
    })
}

pub(super) struct Settled {
    pub ticket: Ticket,
    pub result: Result<()>,
}

/// A settle on its way.
pub(super) struct Settling<'a> {
    ticket: Ticket,
    call: BoxFuture<'a, Result<()>>,
}

impl Future for Settling<'_> {
    type Output = Settled;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Settled> {
        let ticket = self.ticket;
        (self.call.poll_unpin(cx)).map(|result| Settled { ticket, result })
    }
}

pub(super) fn settle(settlement: Settlement, settings: &Settings) -> Settling<'_> {
    let Settlement {
        delivery,
        verdict,
        ticket,
    } = settlement;
    let call = match verdict {
        Verdict::Ack => delivery.ack(),
        Verdict::Retry(next, delay) => delivery.retry(*next, delay),
        Verdict::Defer(next, delay) => delivery.defer(*next, delay),
        Verdict::DeadLetter(reason) => Box::pin(dead_letter(delivery, reason, settings)),
        Verdict::Requeue => delivery.requeue(),
    };
    Settling { ticket, call }
}

async fn dead_letter(
    mut delivery: Box<dyn Delivery>,
    reason: String,
    settings: &Settings,
) -> Result<()> {
    let mut reason = shortened(&reason, LONGEST_REASON_BYTES).into_owned();
    log::job(delivery.envelope(), "giving up on a job", &reason);
    if let Some(hook) = &settings.on_dead_letter {
        let call = || hook(uncounted(delivery.envelope()), reason.clone());
        let called = catch_unwind(AssertUnwindSafe(call));
        let work = Box::pin(guarded("it", settings.timeout, called));
        if let Err(error) = marked(delivery.envelope().into(), work).await {
            log::job(delivery.envelope(), "`on_dead_letter` failed", &error);
            if error.kind() == JobErrorKind::Panicked {
                delivery.note_failure(&error);
            }
            let failure = format!("; `on_dead_letter` failed too: {error}");
            let failure = shortened(&failure, LONGEST_HOOK_FAILURE_BYTES);
            let room = LONGEST_REASON_BYTES - failure.len();
            reason = format!("{}{failure}", shortened(&reason, room));
        }
    }
    delivery.dead_letter(&reason).await
}
