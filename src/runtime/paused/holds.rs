//! What keeps a paused clock still.

use std::cell::RefCell;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use super::scheduler::Scheduler;

thread_local! {
    /// The holds around the future that is being polled.
    static ENCLOSING: RefCell<Vec<Arc<Hold>>> = const { RefCell::new(Vec::new()) };
}

/// Keeps the clock still until it is dropped, unless it is lifted.
pub(crate) struct Hold {
    scheduler: Arc<Scheduler>,
    lifts: AtomicUsize,
}

impl Hold {
    pub(super) fn new(scheduler: Arc<Scheduler>) -> Arc<Self> {
        scheduler.begin_hold();
        Arc::new(Self {
            scheduler,
            lifts: AtomicUsize::new(0),
        })
    }

    /// For good, unless a [`Lifted`] undoes it.
    pub fn lift(&self) {
        if self.lifts.fetch_add(1, SeqCst) == 0 {
            self.scheduler.end_hold();
        }
    }

    /// Counts among the enclosing holds until the guard is dropped.
    pub(super) fn enclose(self: &Arc<Self>) -> impl Drop + use<> {
        struct Leave;

        impl Drop for Leave {
            fn drop(&mut self) {
                let _ = ENCLOSING.try_with(|holds| holds.borrow_mut().pop());
            }
        }

        let _ = ENCLOSING.try_with(|holds| holds.borrow_mut().push(Arc::clone(self)));
        Leave
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        self.lift();
    }
}

/// Lets time pass within the caller's own holds, until it is dropped. Others' holds still count.
pub(crate) struct Lifted(Vec<Arc<Hold>>);

impl Lifted {
    pub fn enclosing_holds() -> Self {
        let holds = ENCLOSING
            .try_with(|holds| holds.borrow().clone())
            .unwrap_or_default();
        holds.iter().for_each(|hold| hold.lift());
        Self(holds)
    }
}

impl Drop for Lifted {
    fn drop(&mut self) {
        for hold in &self.0 {
            if hold.lifts.fetch_sub(1, SeqCst) == 1 {
                hold.scheduler.begin_hold();
            }
        }
    }
}
