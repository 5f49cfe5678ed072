//! Work that must not stop when its caller does.

use std::pin::Pin;
use std::task::{Context, Poll};

use async_rs::AsyncGlobalExecutor;
use async_rs::traits::Executor;
use futures::FutureExt;
use futures::future::BoxFuture;

/// Starts `task` on the executor that lapin runs on. Dropping the handle does not stop it.
pub(super) fn spawn<T: Send + 'static>(
    task: impl Future<Output = T> + Send + 'static,
) -> impl Future<Output = T> + Send + 'static {
    AsyncGlobalExecutor.spawn(task)
}

/// Starts `task`, and forgets it.
pub(super) fn detach<T>(task: impl Future<Output = T> + Send + 'static) {
    drop(spawn(async move { drop(task.await) }));
}

/// Runs `work` in the caller's task, which saves two thread switches, and moves it to the
/// background if the caller is dropped.
pub(super) async fn run_to_end<T: 'static>(work: impl Future<Output = T> + Send + 'static) -> T {
    RunToEnd(Some(work.boxed())).await
}

struct RunToEnd<T: 'static>(Option<BoxFuture<'static, T>>);

impl<T> Future for RunToEnd<T> {
    type Output = T;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<T> {
        // Taken out, so that work that has panicked is not polled again.
        let mut work = self.0.take().expect("polled after its end");
        let polled = work.poll_unpin(cx);
        if polled.is_pending() {
            self.0 = Some(work);
        }
        polled
    }
}

impl<T> Drop for RunToEnd<T> {
    fn drop(&mut self) {
        if let Some(work) = self.0.take() {
            detach(work);
        }
    }
}
