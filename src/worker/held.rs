//! A delivery in a worker's hands: how it is described to the policy, and how a verdict is carried out.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use futures::FutureExt;
use futures::future::BoxFuture;

use super::guarded::{Failure, catch};
use super::log;
use super::policy::{Arrival, JobKey, Reason, Verdict};
use super::settings::Settings;
use crate::admin::INTERRUPTIONS_HEADER;
use crate::cooperation::progress::Progress;
use crate::queue::MAX_BROKER_DELAY;
use crate::support::text::{Span, counted, shortened};
use crate::{Delivery, Envelope, JobError, JobErrorKind, Result};

/// A broker may have to fit the reason into one frame, beside the job's own headers.
const LONGEST_REASON_BYTES: usize = 4_096;
const LONGEST_HOOK_FAILURE_BYTES: usize = 1_024;

pub(super) struct Held {
    delivery: Box<dyn Delivery>,
    /// `None` unless its handler is running.
    pub started: Option<Instant>,
    /// What its handler's error says, and later why it is given up on.
    cause: String,
}

impl Held {
    pub fn new(delivery: Box<dyn Delivery>) -> Self {
        Self {
            delivery,
            started: None,
            cause: String::new(),
        }
    }

    pub fn arrival(&self) -> Arrival {
        let job = self.delivery.envelope();
        let count = job.headers.get(INTERRUPTIONS_HEADER);
        let others = (job.headers.iter()).filter(|(name, _)| *name != INTERRUPTIONS_HEADER);
        let headers_hash = others.fold(0, |so_far, header| {
            let mut hasher = DefaultHasher::new();
            (so_far, header).hash(&mut hasher);
            hasher.finish()
        });
        Arrival {
            id: job.id,
            attempt: job.attempt,
            deferrals: job.deferrals,
            priority: job.priority,
            payload: job.payload.clone(),
            headers_hash,
            interruptions: count.and_then(|count| count.parse().ok()).unwrap_or(0),
            redelivered: self.delivery.redelivered(),
        }
    }

    /// Takes the run's old delivery in exchange.
    pub fn hand_delivery_to(&mut self, run: &mut Self) {
        self.inform("a job came back while it was running, and is left to that run");
        self.delivery.note_progress(Progress::TookOver);
        std::mem::swap(&mut self.delivery, &mut run.delivery);
    }

    /// The job without its count, as the user's code sees it and as a retry sends it.
    pub fn uncounted(&self) -> Envelope {
        let mut job = self.delivery.envelope().clone();
        job.headers.remove(INTERRUPTIONS_HEADER);
        job
    }

    fn log(&self, what: &str, cause: &str) {
        log::job(self.delivery.envelope(), what, cause);
    }

    pub fn note_start(&mut self) {
        self.delivery.note_progress(Progress::Started);
    }

    fn inform(&self, what: &str) {
        log::recovery(self.delivery.envelope(), what);
    }

    pub fn note_failure(&mut self, failure: &Failure) {
        self.tell_backend(failure.error());
        self.cause.clone_from(&failure.text);
    }

    /// For a panic that changes nothing for the job. The fake still fails the test with it.
    pub fn note_panic(&mut self, what: &str, message: &str) {
        self.log(what, message);
        let cause = format!("{what}: {message}");
        self.tell_backend(&JobError::new(JobErrorKind::Panicked, cause));
    }

    fn tell_backend(&mut self, error: &JobError) {
        // The backend formats the error again, which may panic.
        let _ = catch(|| self.delivery.note_failure(error));
    }

    pub fn note_dropped_work(&self) {
        let what = match self.started {
            Some(_) => "a handler was dropped, and its job goes back",
            None => "`on_dead_letter` was dropped, and its job goes back",
        };
        self.log(what, "the grace period is over");
    }

    /// Gives the reason in words.
    pub fn give_up(&mut self, reason: Reason, settings: &Settings) -> &str {
        let interrupted = |times: u32| {
            format!(
                "interrupted {} in a row: it may be killing its process, or outlasting the \
                 broker's ack time-out",
                counted(times as usize, "time")
            )
        };
        let words = match reason {
            Reason::Failed => std::mem::take(&mut self.cause),
            Reason::DeferredTooOften => format!(
                "deferred too often: the limit is {} deferrals",
                settings.limits.max_deferrals
            ),
            Reason::Interrupted { times } => interrupted(times),
            Reason::HookSkipped { times } => format!(
                "{}; `on_dead_letter` was skipped, since it may be killing the process too",
                interrupted(times)
            ),
            Reason::Unsendable(problem) => {
                format!("it could not be sent back to the broker: {problem}")
            }
        };
        self.cause = shortened(&words, LONGEST_REASON_BYTES).into_owned();
        self.log("giving up on a job", &self.cause);
        &self.cause
    }

    pub fn note_hook_failure(&mut self, failure: &Failure) {
        self.log("`on_dead_letter` failed", &failure.text);
        if failure.error().kind() == JobErrorKind::Panicked {
            self.tell_backend(failure.error());
        }
        let ending = format!("; `on_dead_letter` failed too: {}", failure.text);
        let ending = shortened(&ending, LONGEST_HOOK_FAILURE_BYTES);
        let room = LONGEST_REASON_BYTES - ending.len();
        self.cause = format!("{}{ending}", shortened(&self.cause, room));
    }

    /// For a job that has been given up on.
    pub fn store_dead_letter(self, job: JobKey) -> Settling {
        let call = Box::pin(async move { self.delivery.dead_letter(&self.cause).await });
        Settling { job, call }
    }

    pub fn settle(mut self, job: JobKey, verdict: Verdict, settings: &Settings) -> Settling {
        let call = match verdict {
            Verdict::Ack => self.delivery.ack(),
            Verdict::AckAgain => {
                self.inform("a job came back after it had succeeded, and is acked");
                self.delivery.ack()
            }
            Verdict::Retry { default_delay } => {
                self.log("a job failed, and will be retried", &self.cause);
                let delay = self.chosen_backoff(settings).unwrap_or(default_delay);
                let next = self.uncounted().next_attempt();
                self.delivery.retry(next, delay.min(MAX_BROKER_DELAY))
            }
            Verdict::Defer(delay) => {
                let next = self.uncounted().next_deferral(u8::MAX);
                self.delivery.defer(next, delay)
            }
            Verdict::Throttle(delay) => {
                self.log("the queue is throttled", &self.cause);
                let next = self.uncounted();
                self.delivery.defer(next, delay)
            }
            Verdict::Count { times, delay } => {
                self.log_count(times, delay, settings);
                let next = (self.uncounted()).with_header(INTERRUPTIONS_HEADER, times.to_string());
                self.delivery.retry(next, delay)
            }
            Verdict::GiveBack => {
                let next = self.delivery.envelope().clone();
                self.delivery.retry(next, Duration::ZERO)
            }
            Verdict::Requeue => self.delivery.requeue(),
            Verdict::DeadLetter(reason) => {
                self.give_up(reason, settings);
                return self.store_dead_letter(job);
            }
        };
        Settling { job, call }
    }

    /// The first interruptions are routine, and have no delay.
    fn log_count(&self, times: u32, delay: Duration, settings: &Settings) {
        let what = "a job came back unsettled";
        if delay.is_zero() && times <= settings.limits.max_interruptions {
            self.inform(&format!("{what}, which is interruption {times}"));
        } else {
            self.log(
                what,
                &format!("interruption {times}, so it waits {}", Span(delay)),
            );
        }
    }

    /// A panic, such as an overflow at a late attempt, would end each worker that got the job.
    fn chosen_backoff(&mut self, settings: &Settings) -> Option<Duration> {
        let backoff = settings.backoff.as_ref()?;
        catch(|| backoff(self.delivery.envelope().attempt))
            .map_err(|panic| {
                self.note_panic("`backoff` panicked, so the default delay is used", &panic)
            })
            .ok()
    }
}

/// A settle on its way.
pub(super) struct Settling {
    job: JobKey,
    call: BoxFuture<'static, Result<()>>,
}

pub(super) struct Settled {
    pub job: JobKey,
    pub result: Result<()>,
}

impl Future for Settling {
    type Output = Settled;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Settled> {
        let job = self.job;
        (self.call.poll_unpin(cx)).map(|result| Settled { job, result })
    }
}
