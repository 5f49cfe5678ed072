use std::task::{Context, Poll};

use futures::StreamExt;
use futures::future::poll_immediate;
use futures::stream::FuturesUnordered;

/// Futures that run side by side.
pub(super) struct Concurrent<F>(FuturesUnordered<F>);

impl<F> Default for Concurrent<F> {
    fn default() -> Self {
        Self(FuturesUnordered::new())
    }
}

impl<F: Future + Unpin> Concurrent<F> {
    /// Gives the output if the first poll does. So one job's outcome is known before the next starts.
    pub async fn begin(&mut self, mut future: F) -> Option<F::Output> {
        let output = poll_immediate(&mut future).await;
        if output.is_none() {
            self.0.push(future);
        }
        output
    }

    pub fn poll_next(&mut self, cx: &mut Context<'_>) -> Poll<F::Output> {
        match self.0.poll_next_unpin(cx) {
            Poll::Ready(Some(output)) => Poll::Ready(output),
            Poll::Ready(None) | Poll::Pending => Poll::Pending,
        }
    }
}
