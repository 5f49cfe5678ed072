use std::fmt;
use std::panic::{AssertUnwindSafe, resume_unwind};
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use futures::FutureExt;
use futures::channel::oneshot;

use super::{ambient, group, paused};

/// Runs `future` in the background.
///
/// Inside [`paused`](super::paused()) a panic comes out of that. Elsewhere it comes out of
/// awaiting the [`Task`]. On [`Portable`](super::Portable) each task is a thread of its own, so
/// spawn few there: one for a worker, and not one for a job.
///
/// ```
/// let sum = membroker::runtime::spawn(async { 1 + 1 });
/// assert_eq!(futures::executor::block_on(sum), 2);
/// ```
pub fn spawn<F>(future: F) -> Task<F::Output>
where
    F: Future<Output: Send> + Send + 'static,
{
    let (sender, outcome) = oneshot::channel();
    if let Some(group) = group::current() {
        group.spawn(Box::pin(future.map(|output| drop(sender.send(Ok(output))))));
    } else if let Some(scheduler) = paused::current() {
        scheduler.spawn_user_task(Box::pin(future.map(|output| drop(sender.send(Ok(output))))));
    } else {
        let caught = AssertUnwindSafe(future).catch_unwind();
        ambient::adapter().spawn(Box::pin(caught.map(|outcome| drop(sender.send(outcome)))));
    }
    Task { outcome }
}

/// A future of what a [`spawn`]ed task returns. Dropping it lets the task run on.
///
/// # Panics
///
/// When polled, if the task panicked or its runtime ended first.
pub struct Task<T> {
    outcome: oneshot::Receiver<std::thread::Result<T>>,
}

impl<T> Future for Task<T> {
    type Output = T;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<T> {
        match ready!(self.outcome.poll_unpin(cx)) {
            Ok(Ok(output)) => Poll::Ready(output),
            Ok(Err(panic)) => resume_unwind(panic),
            Err(oneshot::Canceled) => {
                panic!("the task was dropped unfinished, as its runtime ended")
            }
        }
    }
}

impl<T> fmt::Debug for Task<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Task").finish_non_exhaustive()
    }
}
