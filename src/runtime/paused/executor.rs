//! Polls a paused runtime's tasks.

use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll, Wake, Waker, ready};

use futures::future::BoxFuture;
use slotmap::{Key, SlotMap};

use super::context;
use super::deferrals::{Deferrals, without_budget};
use super::scheduler::{Owner, Runnable, Scheduler, Step, TaskId};
use crate::runtime::group;

/// The outer executor gets a turn after this many steps: some tens of microseconds.
const STEPS_PER_YIELD: u32 = 256;

struct Signal {
    task: TaskId,
    is_queued: AtomicBool,
    scheduler: Arc<Scheduler>,
}

impl Signal {
    fn new(task: TaskId, scheduler: &Arc<Scheduler>) -> Arc<Self> {
        Arc::new(Self {
            task,
            is_queued: AtomicBool::new(false),
            scheduler: Arc::clone(scheduler),
        })
    }

    fn poll<F: Future + ?Sized>(self: &Arc<Self>, future: Pin<&mut F>) -> Poll<F::Output> {
        self.is_queued.swap(false, Ordering::AcqRel);
        future.poll(&mut Context::from_waker(&Arc::clone(self).into()))
    }
}

impl Wake for Signal {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        self.scheduler.wake(self.task, &self.is_queued);
    }
}

struct Task {
    future: BoxFuture<'static, ()>,
    signal: Arc<Signal>,
    owner: Owner,
}

pub(super) struct Executor {
    scheduler: Arc<Scheduler>,
    /// For the future that `paused` was given, whose id is the null one.
    main: Arc<Signal>,
    tasks: SlotMap<TaskId, Task>,
    deferrals: Deferrals,
}

impl Executor {
    pub fn new() -> Self {
        let scheduler = Scheduler::new();
        let main = Signal::new(TaskId::null(), &scheduler);
        main.wake_by_ref();
        Self {
            scheduler,
            main,
            tasks: SlotMap::default(),
            deferrals: Deferrals::default(),
        }
    }

    pub fn poll<F: Future>(
        &mut self,
        mut main: Pin<&mut F>,
        cx: &mut Context<'_>,
    ) -> Poll<F::Output> {
        let _entered = (context::enter(&self.scheduler), group::enter(None));
        without_budget(cx, |cx| {
            ready!(self.deferrals.poll_begin(cx));
            for _ in 0..STEPS_PER_YIELD {
                match self.scheduler.next_step(cx.waker()) {
                    Step::Park => return Poll::Pending,
                    Step::Wake(waker) => {
                        Waker::wake(waker);
                        continue;
                    }
                    Step::Run(Runnable::Woken(task)) if task.is_null() => {
                        if let Poll::Ready(output) = self.main.poll(main.as_mut()) {
                            return Poll::Ready(output);
                        }
                    }
                    Step::Run(Runnable::Woken(task)) => self.run(task),
                    Step::Run(Runnable::Spawned(future, owner)) => {
                        let task = self.add(future, owner);
                        self.run(task);
                    }
                }
                ready!(self.deferrals.poll_none(cx));
            }
            cx.waker().wake_by_ref();
            Poll::Pending
        })
    }

    fn add(&mut self, future: BoxFuture<'static, ()>, owner: Owner) -> TaskId {
        self.tasks.insert_with_key(|id| Task {
            future,
            signal: Signal::new(id, &self.scheduler),
            owner,
        })
    }

    fn run(&mut self, id: TaskId) {
        let Some(task) = self.tasks.get_mut(id) else {
            return;
        };
        if task.signal.poll(task.future.as_mut()).is_ready() {
            self.tasks.remove(id);
        }
    }
}

impl Drop for Executor {
    fn drop(&mut self) {
        let _entered = (context::enter(&self.scheduler), group::enter(None));
        // Twice, for what the first round's destructors spawn. Any more is dropped as it comes.
        for _ in 0..2 {
            for runnable in self.scheduler.take_runnable() {
                if let Runnable::Spawned(future, owner) = runnable {
                    self.add(future, owner);
                }
            }
            self.tasks.retain(|_, task| task.owner == Owner::Backend);
        }
        self.scheduler.end();
        self.tasks.clear();
    }
}
