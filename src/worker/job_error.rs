use std::fmt;
use std::time::Duration;

use crate::BoxedError;
use crate::text::Span;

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
///         429 => Err(JobError::defer(Duration::from_secs(30))),
///         _ => Err(format!("status {status}").into()),
///     }
/// }
/// ```
#[derive(Debug)]
pub struct JobError(pub(super) Kind);

#[derive(Debug)]
pub(super) enum Kind {
    Retry(BoxedError),
    Permanent(BoxedError),
    Defer(Duration),
}

impl JobError {
    /// No retry can help: dead-letter the job, with `cause` as the reason.
    pub fn permanent(cause: impl Into<BoxedError>) -> Self {
        Self(Kind::Permanent(cause.into()))
    }

    /// Not now: bring the job back after `delay`, without spending an attempt. It comes back at
    /// priority 255, ahead of even urgent new jobs. The delay is capped at 365 days.
    pub fn defer(delay: Duration) -> Self {
        Self(Kind::Defer(delay))
    }
}

impl<E: Into<BoxedError>> From<E> for JobError {
    fn from(cause: E) -> Self {
        Self(Kind::Retry(cause.into()))
    }
}

/// The cause, followed by each of its sources that it does not quote itself.
impl fmt::Display for JobError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let cause = match &self.0 {
            Kind::Retry(cause) | Kind::Permanent(cause) => cause,
            Kind::Defer(delay) => return write!(f, "deferred for {}", Span(*delay)),
        };
        let mut text = cause.to_string();
        for source in std::iter::successors(cause.source(), |error| error.source()) {
            let source = source.to_string();
            if !text.contains(&source) {
                text = format!("{text}: {source}");
            }
        }
        f.write_str(&text)
    }
}
