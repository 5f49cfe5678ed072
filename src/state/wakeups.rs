//! How the backend wakes its streams, its waits and its timer task.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::Pin;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, OnceLock};
use std::task::{Context, Poll, Waker};

use event_listener::{Event, EventListener};

/// A task to wake once the lock is released.
pub(crate) enum Wakeup {
    Stream(Waker),
    Listener(Arc<Signal>),
}

impl Wakeup {
    /// A waker's panic is its own task's trouble. It must not cost the others their wake-ups, nor
    /// end the call that happened to run it.
    pub fn wake(self) {
        match self {
            Self::Stream(waker) => drop(catch_unwind(AssertUnwindSafe(|| waker.wake()))),
            Self::Listener(signal) => {
                signal.is_sent.store(true, SeqCst);
                if catch_unwind(|| signal.event.notify(1)).is_err() {
                    // The event has lost count, and would panic again as its listener is dropped.
                    std::mem::forget(signal);
                }
            }
        }
    }
}

/// Ends one sleep of a wait or of the timer task.
///
/// An `Event` holds its own lock while it runs a waker, and an executor that has shut down drops its
/// task right there. So once the signal is sent, the task leaves its listener alone, to be dropped
/// with the signal.
#[derive(Default)]
pub(crate) struct Signal {
    event: Event,
    is_sent: AtomicBool,
    left_behind: OnceLock<EventListener>,
}

impl Signal {
    pub fn listen(self: &Arc<Self>) -> Listener {
        let (signal, inner) = (Arc::clone(self), Some(self.event.listen()));
        Listener { signal, inner }
    }
}

pub(crate) struct Listener {
    signal: Arc<Signal>,
    inner: Option<EventListener>,
}

impl Future for Listener {
    type Output = ();

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        let is_sent = self.signal.is_sent.load(SeqCst);
        let inner = self.inner.as_mut().filter(|_| !is_sent);
        inner.map_or(Poll::Ready(()), |inner| Pin::new(inner).poll(cx))
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        if let Some(inner) = self.inner.take_if(|_| self.signal.is_sent.load(SeqCst)) {
            let _ = self.signal.left_behind.set(inner);
        }
    }
}
