//! The tasks of a process, or of the test: polled together, so that they can be stopped together.

use std::any::Any;
use std::future::poll_fn;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::Pin;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex, MutexGuard, Weak};
use std::task::{Context, Poll};

use futures::future::BoxFuture;
use futures::stream::FuturesUnordered;
use futures::task::AtomicWaker;
use futures::{FutureExt, StreamExt};

use crate::runtime::Hold;
use crate::runtime::group::{self, Group};
use crate::support::locking::lock;
use crate::support::text::panic_message;

/// The side of a [`TaskGroup`] that its own tasks can reach.
pub(super) struct GroupHandle {
    /// Whose tasks they are.
    owner: Weak<dyn Any + Send + Sync>,
    /// Shared by all the groups of a run.
    has_held: Arc<AtomicBool>,
    is_stopped: AtomicBool,
    waker: AtomicWaker,
    lists: Mutex<Lists>,
}

#[derive(Default)]
struct Lists {
    spawned: Vec<BoxFuture<'static, ()>>,
    holds: Vec<Weak<Hold>>,
    on_stop: Vec<Box<dyn FnOnce() + Send>>,
}

impl GroupHandle {
    /// The first group of a run.
    pub fn new(owner: Weak<dyn Any + Send + Sync>) -> Arc<Self> {
        Self::with(owner, Arc::default())
    }

    /// Another group of the same run.
    pub fn beside(&self, owner: Weak<dyn Any + Send + Sync>) -> Arc<Self> {
        Self::with(owner, Arc::clone(&self.has_held))
    }

    fn with(owner: Weak<dyn Any + Send + Sync>, has_held: Arc<AtomicBool>) -> Arc<Self> {
        Arc::new(Self {
            owner,
            has_held,
            is_stopped: AtomicBool::new(false),
            waker: AtomicWaker::new(),
            lists: Mutex::default(),
        })
    }

    /// The owner of the task that is being polled.
    pub fn current_owner() -> Option<Arc<dyn Any + Send + Sync>> {
        group::current()?
            .as_any()
            .downcast_ref::<Self>()?
            .owner
            .upgrade()
    }

    /// Whether any task of the run has used a `hold`.
    pub fn has_held(&self) -> bool {
        self.has_held.load(SeqCst)
    }

    pub fn wake(&self) {
        self.waker.wake();
    }

    fn lock(&self) -> MutexGuard<'_, Lists> {
        lock(&self.lists)
    }

    pub fn is_stopped(&self) -> bool {
        self.is_stopped.load(SeqCst)
    }

    /// None of the tasks is polled again, and none keeps the clock still.
    pub fn stop(&self) {
        self.is_stopped.store(true, SeqCst);
        let holds = std::mem::take(&mut self.lock().holds);
        for hold in holds.iter().filter_map(Weak::upgrade) {
            hold.lift();
        }
        let on_stop = std::mem::take(&mut self.lock().on_stop);
        on_stop.into_iter().for_each(|act| act());
        self.waker.wake();
    }

    /// Does nothing if the group has stopped already.
    #[cfg(feature = "proxy")]
    pub fn on_stop(&self, act: Box<dyn FnOnce() + Send>) {
        if !self.is_stopped() {
            self.lock().on_stop.push(act);
        }
    }
}

impl Group for GroupHandle {
    fn spawn(&self, task: BoxFuture<'static, ()>) {
        self.lock().spawned.push(task);
        self.waker.wake();
    }

    fn own(&self, hold: &Arc<Hold>) {
        if self.is_stopped() {
            return hold.lift();
        }
        self.has_held.store(true, SeqCst);
        let holds = &mut self.lock().holds;
        holds.retain(|hold| hold.strong_count() > 0);
        holds.push(Arc::downgrade(hold));
    }

    fn as_any(&self) -> &dyn Any {
        self
    }
}

pub(super) enum Ending<T> {
    Returned(T),
    /// The main future did, or one of the tasks.
    Panicked(String),
    Stopped,
}

pub(super) struct TaskGroup {
    handle: Arc<GroupHandle>,
    tasks: FuturesUnordered<BoxFuture<'static, ()>>,
}

impl TaskGroup {
    pub fn new(handle: Arc<GroupHandle>) -> Self {
        let tasks = FuturesUnordered::new();
        Self { handle, tasks }
    }

    /// Polls `main`, and then the tasks that have been woken.
    pub fn poll<F: Future + ?Sized>(
        &mut self,
        main: Pin<&mut F>,
        cx: &mut Context<'_>,
    ) -> Poll<Ending<F::Output>> {
        self.handle.waker.register(cx.waker());
        if self.handle.is_stopped() {
            return Poll::Ready(Ending::Stopped);
        }
        let _entered = group::enter(Some(self.handle.clone()));
        let outcome = catch_unwind(AssertUnwindSafe(|| {
            let outcome = main.poll(cx);
            if outcome.is_pending() {
                self.poll_tasks(cx);
            }
            outcome
        }));
        match outcome {
            _ if self.handle.is_stopped() => Poll::Ready(Ending::Stopped),
            Ok(outcome) => outcome.map(Ending::Returned),
            Err(panic) => Poll::Ready(Ending::Panicked(panic_message(&*panic))),
        }
    }

    fn poll_tasks(&mut self, cx: &mut Context<'_>) {
        let spawned = std::mem::take(&mut self.handle.lock().spawned);
        for mut task in spawned {
            let handle = Arc::clone(&self.handle);
            self.tasks
                .push(Box::pin(poll_fn(move |cx| match handle.is_stopped() {
                    true => Poll::Pending,
                    false => task.poll_unpin(cx),
                })));
        }
        while !self.tasks.is_empty() && self.tasks.poll_next_unpin(cx).is_ready() {}
    }
}

impl Drop for TaskGroup {
    fn drop(&mut self) {
        // What a destructor spawns is dropped too.
        let _entered = group::enter(Some(self.handle.clone()));
        loop {
            let spawned = std::mem::take(&mut self.handle.lock().spawned);
            if spawned.is_empty() && self.tasks.is_empty() {
                break;
            }
            // A process that ends runs no task's destructor, so a panic in one proves nothing.
            let _ = catch_unwind(AssertUnwindSafe(|| {
                drop(spawned);
                self.tasks.clear();
            }));
        }
        self.handle.stop();
    }
}
