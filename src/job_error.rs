use std::fmt;
use std::time::Duration;

use crate::BoxedError;
use crate::support::text::{Span, with_sources};

/// Why a [`Worker`](crate::Worker)'s handler did not finish its job.
///
/// Any error converts into one that means "retry", so that is what `?` does. For that to be
/// possible, this is no `std::error::Error` itself.
///
/// ```
/// use std::time::Duration;
/// use membroker::JobError;
///
/// fn judge(status: u16) -> Result<(), JobError> {
///     match status {
///         200 => Ok(()),
///         404 => Err(JobError::permanent("no such customer")),
///         409 => Err(JobError::defer(Duration::from_secs(30))),
///         429 => Err(JobError::throttled(Duration::from_secs(30))),
///         _ => Err(format!("status {status}").into()),
///     }
/// }
/// ```
#[derive(Debug)]
pub struct JobError {
    kind: JobErrorKind,
    cause: BoxedError,
}

/// What a [`JobError`] asks for, or how it came about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum JobErrorKind {
    /// The handler returned an ordinary error.
    Retry,
    /// See [`JobError::permanent`].
    Permanent,
    /// See [`JobError::defer`].
    Deferred(Duration),
    /// See [`JobError::throttled`].
    Throttled(Duration),
    /// The handler panicked. The job is retried.
    Panicked,
    /// The handler outlasted the worker's [`timeout`](crate::Worker::timeout). The job is retried.
    TimedOut,
}

impl JobError {
    pub(crate) fn new(kind: JobErrorKind, cause: impl Into<BoxedError>) -> Self {
        let cause = cause.into();
        Self { kind, cause }
    }

    /// No retry can help: dead-letter the job, with `cause` as the reason.
    pub fn permanent(cause: impl Into<BoxedError>) -> Self {
        Self::new(JobErrorKind::Permanent, cause)
    }

    /// This job must wait: bring it back after `delay`, without spending an attempt. It comes back
    /// at priority 255, which sorts as the queue's highest. The delay is capped at 365 days.
    pub fn defer(delay: Duration) -> Self {
        let cause = format!("deferred for {}", Span(delay));
        Self::new(JobErrorKind::Deferred(delay), cause)
    }

    /// The whole queue must wait, as when an API answers 429.
    ///
    /// The worker starts nothing for `delay`. Then it starts one job, and runs one more at a time
    /// for each that succeeds, or after 10 s without a start. This job comes back after `delay`,
    /// behind the others of its priority. It spends no attempt or deferral, so it can be throttled
    /// for ever. The delay is capped at 365 days. If it is under 1 ms, the worker waits 100 ms.
    pub fn throttled(delay: Duration) -> Self {
        let cause = format!("throttled for {}", Span(delay));
        Self::new(JobErrorKind::Throttled(delay), cause)
    }

    /// Which kind of error this is, for a test of a handler or for metrics.
    ///
    /// ```
    /// use membroker::{JobError, JobErrorKind};
    ///
    /// assert_eq!(JobError::from("busy").kind(), JobErrorKind::Retry);
    /// assert_eq!(JobError::permanent("no such card").kind(), JobErrorKind::Permanent);
    /// ```
    pub fn kind(&self) -> JobErrorKind {
        self.kind
    }

    /// The error that this was made from. Downcast it to get your own type back.
    ///
    /// ```
    /// use std::num::ParseIntError;
    /// use membroker::JobError;
    ///
    /// let error = JobError::permanent("seven".parse::<u32>().unwrap_err());
    /// assert!(error.cause().is::<ParseIntError>());
    /// ```
    pub fn cause(&self) -> &(dyn std::error::Error + Send + Sync + 'static) {
        &*self.cause
    }
}

impl<E: Into<BoxedError>> From<E> for JobError {
    fn from(cause: E) -> Self {
        Self::new(JobErrorKind::Retry, cause)
    }
}

/// The cause, followed by each of its sources that it does not quote itself.
impl fmt::Display for JobError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&with_sources(&*self.cause))
    }
}
