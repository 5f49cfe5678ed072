use std::panic::{AssertUnwindSafe, catch_unwind};
use std::task::Waker;

/// Wakes a wait or the timer task. Each sleep has its own, which is notified once, so a waker that
/// calls back into the backend never meets the one that is running it.
pub(crate) type Signal = event_listener::Event;

/// A task to wake once the lock is released.
pub(crate) enum Wakeup {
    Stream(Waker),
    Listener(Signal),
}

impl Wakeup {
    /// A waker's panic is its own task's trouble. It must not cost the others their wake-ups, nor
    /// end the call that happened to run it.
    pub fn wake(self) {
        let _ = catch_unwind(AssertUnwindSafe(|| match self {
            Self::Stream(waker) => waker.wake(),
            Self::Listener(signal) => drop(signal.notify(1)),
        }));
    }
}
