use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::future::BoxFuture;

/// What a backend needs from an executor in order to end delays.
///
/// The methods may be called from any thread, and from a `Drop`, so they should not panic.
/// `BoxFuture<'static, ()>` is `Pin<Box<dyn Future<Output = ()> + Send>>`.
///
/// ```
/// use std::time::{Duration, Instant};
/// use futures::future::BoxFuture;
/// use membroker::{MemoryBackend, runtime::Runtime};
///
/// struct Smol;
///
/// impl Runtime for Smol {
///     fn now(&self) -> Instant {
///         Instant::now()
///     }
///     fn sleep(&self, duration: Duration) -> BoxFuture<'static, ()> {
///         Box::pin(async move { smol::Timer::after(duration).await; })
///     }
///     fn spawn(&self, task: BoxFuture<'static, ()>) {
///         smol::spawn(task).detach();
///     }
/// }
///
/// let backend = MemoryBackend::builder().strict().runtime(Smol).build();
/// ```
pub trait Runtime: Send + Sync + 'static {
    /// The time on the clock that [`sleep`](Self::sleep) follows.
    fn now(&self) -> Instant;

    /// A future that is ready once `duration` has passed.
    fn sleep(&self, duration: Duration) -> BoxFuture<'static, ()>;

    /// Runs `task` in the background. Dropping it unfinished tells the backend that this runtime
    /// is gone, and the backend carries on in real time.
    fn spawn(&self, task: BoxFuture<'static, ()>);
}

impl<R: Runtime + ?Sized> Runtime for Arc<R> {
    fn now(&self) -> Instant {
        (**self).now()
    }

    fn sleep(&self, duration: Duration) -> BoxFuture<'static, ()> {
        (**self).sleep(duration)
    }

    fn spawn(&self, task: BoxFuture<'static, ()>) {
        (**self).spawn(task);
    }
}
