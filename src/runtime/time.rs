use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use futures::FutureExt;
use futures::future::BoxFuture;

use super::ambient;
use super::paused::{self, PausedSleep, without_budget};
use crate::support::text::Span;
use crate::support::time::ENDLESS;

/// The time on the current runtime's clock.
///
/// Subtract two of these. `Instant::elapsed` reads the real clock, even where this one is paused.
///
/// ```
/// use membroker::runtime::now;
///
/// let start = now();
/// println!("took {:?}", now() - start);
/// ```
pub fn now() -> Instant {
    ambient::read().now
}

/// Waits until `duration` after this call. One of 30 years or more never ends. It is cancel safe.
///
/// ```
/// # futures::executor::block_on(async {
/// membroker::runtime::sleep(std::time::Duration::from_millis(1)).await;
/// # });
/// ```
///
/// # Panics
///
/// In a tokio runtime that has no time driver.
pub fn sleep(duration: Duration) -> impl Future<Output = ()> + Send + Unpin + 'static {
    Sleep::new(duration)
}

/// Gives `future` until `duration` after this call, and then drops it. If both are ready, the
/// future wins. It is as cancel safe as `future`.
///
/// ```
/// use std::time::Duration;
/// use membroker::runtime::timeout;
///
/// # futures::executor::block_on(async {
/// let never = std::future::pending::<()>();
/// assert!(timeout(Duration::from_millis(1), never).await.is_err());
/// # });
/// ```
pub fn timeout<F: Future>(
    duration: Duration,
    future: F,
) -> impl Future<Output = Result<F::Output, TimedOut>> {
    let mut limit = Sleep::new(duration);
    async move {
        let (mut future, mut has_waited) = (pin!(future), false);
        poll_fn(|cx| {
            if let Poll::Ready(output) = future.as_mut().poll(cx) {
                return Poll::Ready(Ok(output));
            }
            // On tokio a busy future leaves the sleep none of the task's budget. The first poll
            // still spends some, so that a loop of time-outs that are over at once must yield.
            let slept = match std::mem::replace(&mut has_waited, true) {
                true => without_budget(cx, |cx| limit.poll_unpin(cx)),
                false => limit.poll_unpin(cx),
            };
            slept.map(|()| Err(TimedOut(duration)))
        })
        .await
    }
}

/// The error of [`timeout`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("timed out after {}", Span(*.0))]
pub struct TimedOut(Duration);

pub(crate) enum Sleep {
    Endless,
    Paused(PausedSleep),
    Other {
        sleep: BoxFuture<'static, ()>,
        /// `Some` until it is first polled.
        duration: Option<Duration>,
    },
}

impl Sleep {
    pub fn new(duration: Duration) -> Self {
        if duration >= ENDLESS {
            return Self::Endless;
        }
        match paused::current() {
            Some(scheduler) => Self::Paused(PausedSleep::new(scheduler, duration)),
            None => Self::Other {
                sleep: ambient::adapter().sleep(duration),
                duration: Some(duration),
            },
        }
    }
}

impl Future for Sleep {
    type Output = ();

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        if let Self::Other { duration, .. } = &mut *self {
            // In `paused(sleep(..))` the call comes before the paused clock that it is meant for.
            if let Some(duration) = duration.take().filter(|_| paused::current().is_some()) {
                *self = Self::new(duration);
            }
        }
        match &mut *self {
            Self::Endless => Poll::Pending,
            Self::Paused(sleep) => sleep.poll_unpin(cx),
            Self::Other { sleep, .. } => sleep.poll_unpin(cx),
        }
    }
}
