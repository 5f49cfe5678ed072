//! Runs the user's code so that a panic anywhere in it costs one job, and not the worker.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use futures::FutureExt;
use futures::future::Either;

use super::log::{self, Span};
use super::policy::JobKey;
use crate::runtime::job::{JobMark, marked};
use crate::support::text::panic_message;
use crate::{Envelope, JobError, JobErrorKind, runtime};

pub(super) type Outcome = Result<(), JobError>;

/// Gives the message if `code` panics.
pub(super) fn catch<T>(code: impl FnOnce() -> T) -> Result<T, String> {
    catch_unwind(AssertUnwindSafe(code)).map_err(|panic| panic_message(&*panic))
}

/// An error from the user's code, which can panic when it is shown or dropped.
pub(super) struct Failure {
    pub text: String,
    /// `None` only during the drop.
    error: Option<JobError>,
}

impl Failure {
    fn new(error: JobError) -> Box<Self> {
        let (shown, error) = (catch(|| error.to_string()), Some(error));
        match shown {
            Ok(text) => Box::new(Self { text, error }),
            Err(panic) => {
                let _ = catch(|| drop(error));
                Self::of_panic("its error", &panic)
            }
        }
    }

    fn of_panic(who: &str, message: &str) -> Box<Self> {
        let cause = format!("{who} panicked: {message}");
        Self::new(JobError::new(JobErrorKind::Panicked, cause))
    }

    pub fn error(&self) -> &JobError {
        self.error.as_ref().expect("it has not been dropped")
    }
}

impl Drop for Failure {
    fn drop(&mut self) {
        let _ = catch(|| self.error = None);
    }
}

/// Makes a failure of running for longer than `limit`.
pub(super) fn limited<F: Future<Output = Outcome>>(
    who: &'static str,
    limit: Option<Duration>,
    work: F,
) -> impl Future<Output = Outcome> + Unpin + use<F> {
    let Some(limit) = limit else {
        return Either::Left(Box::pin(work));
    };
    let timed_out = move |late| JobError::new(JobErrorKind::TimedOut, format!("{who} {late}"));
    let work = runtime::timeout(limit, work).map(move |ended| ended.map_err(timed_out)?);
    Either::Right(Box::pin(work))
}

/// A handler or a hook that is running, in its job's span.
pub(super) struct Guarded<F> {
    job: JobKey,
    /// What a reason calls it.
    who: &'static str,
    mark: JobMark,
    span: Span,
    work: Option<F>,
}

pub(super) struct Ended {
    pub job: JobKey,
    pub failure: Option<Box<Failure>>,
    pub span: Span,
}

impl Ended {
    pub fn result(&self) -> Result<(), &JobError> {
        (self.failure.as_ref()).map_or(Ok(()), |failure| Err(failure.error()))
    }
}

impl<F> Guarded<F> {
    /// Ends at once if `call` panics before it has made its future.
    pub fn call(
        job: JobKey,
        who: &'static str,
        envelope: Envelope,
        call: impl FnOnce(Envelope) -> F,
    ) -> Result<Self, Ended> {
        let (mark, span) = (JobMark::from(&envelope), log::span(&envelope));
        match span.in_scope(|| catch(|| call(envelope))) {
            Ok(work) => Ok(Self {
                job,
                who,
                mark,
                span,
                work: Some(work),
            }),
            Err(panic) => {
                let failure = Some(Failure::of_panic(who, &panic));
                Err(Ended { job, failure, span })
            }
        }
    }

    fn drop_work(&mut self) -> Result<(), String> {
        let work = self.work.take();
        self.span.in_scope(|| catch(|| drop(work)))
    }
}

impl<F: Future<Output = Outcome> + Unpin> Future for Guarded<F> {
    type Output = Ended;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Ended> {
        let this = self.get_mut();
        let mut work = marked(this.mark, this.work.as_mut().expect("polled after its end"));
        let returned = match this.span.in_scope(|| catch(move || work.poll_unpin(cx))) {
            Ok(Poll::Pending) => return Poll::Pending,
            Ok(Poll::Ready(outcome)) => Ok(outcome.err().map(Failure::new)),
            Err(panic) => Err(panic),
        };
        let failure = match (returned, this.drop_work()) {
            (Ok(failure), Ok(())) => failure,
            (Err(panic), _) | (_, Err(panic)) => Some(Failure::of_panic(this.who, &panic)),
        };
        Poll::Ready(Ended {
            job: this.job,
            failure,
            span: std::mem::replace(&mut this.span, Span::none()),
        })
    }
}

impl<F> Drop for Guarded<F> {
    fn drop(&mut self) {
        if self.work.is_some() {
            // The panic hook has reported it, and the job goes back all the same.
            let _ = self.drop_work();
        }
    }
}
