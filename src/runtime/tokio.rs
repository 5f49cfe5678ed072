use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::{Duration, Instant};

use futures::future::BoxFuture;
use tokio::runtime::Handle;

use super::Runtime;

/// One tokio runtime's clock and timers, so `tokio::time::pause` and `advance` apply.
///
/// A backend finds the runtime it is called from by itself. Choose this adapter to tie it to one
/// runtime whoever calls.
///
/// ```
/// use membroker::{MemoryBackend, runtime::Tokio};
///
/// let runtime = tokio::runtime::Runtime::new()?;
/// let backend = MemoryBackend::builder().strict().runtime(Tokio::from(runtime.handle().clone())).build();
/// # Ok::<(), std::io::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Tokio {
    handle: Handle,
    /// Stands in when the clock cannot be read. The real time would not do: it may be ahead of a
    /// paused clock, and would end delays early.
    created: Instant,
}

impl Tokio {
    /// The runtime that the caller is in.
    ///
    /// # Panics
    ///
    /// Outside a tokio runtime.
    #[track_caller]
    pub fn current() -> Self {
        Handle::current().into()
    }
}

impl From<Handle> for Tokio {
    fn from(handle: Handle) -> Self {
        let created = read_clock(&handle).unwrap_or_else(Instant::now);
        Self { handle, created }
    }
}

fn read_clock(handle: &Handle) -> Option<Instant> {
    let now = || tokio::time::Instant::now().into_std();
    match Handle::try_current() {
        Ok(current) if current.id() == handle.id() => Some(now()),
        Err(error) if error.is_thread_local_destroyed() => None,
        // `enter` panics in one case that cannot be seen coming: another runtime is shutting down,
        // and drops a future inside the `tokio::spawn` call that was given it.
        _ => catch_unwind(AssertUnwindSafe(|| {
            let _entered = handle.enter();
            now()
        }))
        .ok(),
    }
}

impl Runtime for Tokio {
    fn now(&self) -> Instant {
        read_clock(&self.handle).unwrap_or(self.created)
    }

    fn sleep(&self, duration: Duration) -> BoxFuture<'static, ()> {
        let _entered = self.handle.enter();
        Box::pin(tokio::time::sleep(duration))
    }

    fn spawn(&self, task: BoxFuture<'static, ()>) {
        self.handle.spawn(task);
    }
}
