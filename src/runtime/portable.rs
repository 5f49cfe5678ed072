use std::time::{Duration, Instant};

use futures::future::BoxFuture;

use super::Runtime;

/// Real time under any executor, or none: timers come from `futures-timer`, and each task gets a
/// thread. A backend starts one task, at its first delay.
///
/// ```
/// use membroker::{MemoryBackend, runtime::Portable};
///
/// let backend = MemoryBackend::builder().strict().runtime(Portable).build();
/// ```
#[derive(Clone, Copy, Debug, Default)]
pub struct Portable;

impl Runtime for Portable {
    fn now(&self) -> Instant {
        Instant::now()
    }

    fn sleep(&self, duration: Duration) -> BoxFuture<'static, ()> {
        Box::pin(futures_timer::Delay::new(duration))
    }

    fn spawn(&self, task: BoxFuture<'static, ()>) {
        std::thread::Builder::new()
            .name("membroker-task".into())
            .spawn(move || futures::executor::block_on(task))
            .expect("membroker could not start a thread for a task");
    }
}
