use std::pin::Pin;
use std::task::{Context, Poll};

use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};

use super::budget;

/// Futures that run side by side.
pub(super) struct Concurrent<F>(FuturesUnordered<Member<F>>);

impl<F> Default for Concurrent<F> {
    fn default() -> Self {
        Self(FuturesUnordered::new())
    }
}

impl<F: Future + Unpin> Concurrent<F> {
    /// Polls it at once, so that a quick job's outcome is known before the next job starts.
    pub fn begin(&mut self, mut future: F, cx: &mut Context<'_>) -> Option<F::Output> {
        if let Poll::Ready(output) = future.poll_unpin(cx) {
            return Some(output);
        }
        self.0.push(Member(Some(future)));
        None
    }

    pub fn poll_next(&mut self, cx: &mut Context<'_>) -> Poll<F::Output> {
        match self.0.poll_next_unpin(cx) {
            Poll::Ready(Some(Exit::Ended(output))) => return Poll::Ready(output),
            Poll::Ready(Some(Exit::UsedUpBudget(future))) => {
                self.0.push(Member(Some(future)));
                cx.waker().wake_by_ref();
            }
            Poll::Ready(None) | Poll::Pending => {}
        }
        Poll::Pending
    }
}

/// A future that uses up tokio's budget moves to the back of the set. If it kept its place, it would
/// use up each new budget too, and starve the others.
struct Member<F>(Option<F>);

enum Exit<F: Future> {
    Ended(F::Output),
    UsedUpBudget(F),
}

impl<F: Future + Unpin> Future for Member<F> {
    type Output = Exit<F>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Exit<F>> {
        let future = self.0.as_mut().expect("polled after its end");
        if let Poll::Ready(output) = future.poll_unpin(cx) {
            return Poll::Ready(Exit::Ended(output));
        }
        let greedy = self.0.take_if(|_| budget::is_used_up());
        greedy.map_or(Poll::Pending, |it| Poll::Ready(Exit::UsedUpBudget(it)))
    }
}
