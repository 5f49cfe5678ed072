use std::time::{Duration, Instant};

use futures::future::BoxFuture;

use super::Runtime;

/// Real time on async-std's global executor.
///
/// ```
/// use membroker::{MemoryBackend, runtime::AsyncStd};
///
/// let backend = MemoryBackend::builder().strict().runtime(AsyncStd).build();
/// ```
#[derive(Clone, Copy, Debug, Default)]
pub struct AsyncStd;

impl Runtime for AsyncStd {
    fn now(&self) -> Instant {
        Instant::now()
    }

    fn sleep(&self, duration: Duration) -> BoxFuture<'static, ()> {
        // async-std would count from the first poll.
        let start = Instant::now();
        Box::pin(
            async move { async_std::task::sleep(duration.saturating_sub(start.elapsed())).await },
        )
    }

    fn spawn(&self, task: BoxFuture<'static, ()>) {
        async_std::task::spawn(task);
    }
}
