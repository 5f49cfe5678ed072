//! Clocks, timers and spawning for [`MemoryBackend`](crate::MemoryBackend).
//!
//! A backend picks an adapter by itself: the tokio runtime it is called from, or else async-std if
//! that feature is on, or else [`Portable`]. To choose one, pass it to
//! [`runtime`](crate::MemoryBackendBuilder::runtime).

use std::time::{Duration, Instant};

use futures::future::BoxFuture;

pub(crate) mod ambient;
#[cfg(feature = "async-std")]
mod async_std;
mod portable;
#[cfg(feature = "tokio")]
mod tokio;

#[cfg(feature = "async-std")]
#[cfg_attr(docsrs, doc(cfg(feature = "async-std")))]
pub use self::async_std::AsyncStd;
pub use self::portable::Portable;
#[cfg(feature = "tokio")]
#[cfg_attr(docsrs, doc(cfg(feature = "tokio")))]
pub use self::tokio::Tokio;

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
/// let backend = MemoryBackend::builder().runtime(Smol).build();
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

/// Lets the executor run its other tasks.
pub(crate) async fn yield_now() {
    let mut yielded = false;
    std::future::poll_fn(|cx| {
        if std::mem::replace(&mut yielded, true) {
            return std::task::Poll::Ready(());
        }
        cx.waker().wake_by_ref();
        std::task::Poll::Pending
    })
    .await;
}
