//! What a worker tells the fake, so that a report can tell a job that hangs from one that waits.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Weak};

/// What a worker has done with a delivery.
#[derive(Clone, Copy, Debug)]
pub enum Progress<'a> {
    /// This worker has it, and has started nothing for it.
    Received(&'a WorkerStatus),
    /// Its handler or its hook is about to be called.
    Started,
    /// It has been given to a run of its job whose own delivery was lost.
    TookOver,
}

/// Lives as long as its worker runs.
#[derive(Debug, Default)]
pub struct WorkerStatus {
    has_unsubscribed: Arc<AtomicBool>,
}

impl WorkerStatus {
    /// A lost connection does not count, since that is not the worker's choice.
    pub(crate) fn set_unsubscribed(&self, has_unsubscribed: bool) {
        self.has_unsubscribed.store(has_unsubscribed, Relaxed);
    }

    pub(crate) fn downgrade(&self) -> WeakStatus {
        WeakStatus(Arc::downgrade(&self.has_unsubscribed))
    }
}

/// The status of a worker that may have ended.
#[derive(Clone)]
pub(crate) struct WeakStatus(Weak<AtomicBool>);

impl WeakStatus {
    pub fn has_ended(&self) -> bool {
        self.0.strong_count() == 0
    }

    /// False once it has ended.
    pub fn has_unsubscribed(&self) -> bool {
        self.0.upgrade().is_some_and(|flag| flag.load(Relaxed))
    }
}

impl PartialEq for WeakStatus {
    fn eq(&self, other: &Self) -> bool {
        self.0.ptr_eq(&other.0)
    }
}
