//! What a paused runtime shares with its wakers, sleeps and holds: who runs next, and the clock.

use std::collections::{BTreeMap, VecDeque};
use std::pin::Pin;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, PoisonError};
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};

use futures::future::BoxFuture;

use crate::runtime::Runtime;
use crate::support::sync::{Mutex, MutexGuard};
use crate::support::time::ENDLESS;

slotmap::new_key_type! {
    pub(super) struct TaskId;
}

/// Whose task it is. A backend's timer is dropped last: if the backend were still alive then, it
/// would start a thread to carry on in real time.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Owner {
    User,
    Backend,
}

pub(super) enum Runnable {
    Woken(TaskId),
    Spawned(BoxFuture<'static, ()>, Owner),
}

/// What the executor is to do next.
pub(super) enum Step {
    Run(Runnable),
    /// A sleep has ended.
    Wake(Waker),
    Park,
}

/// Sorts by deadline, then in call order.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Due {
    deadline: Duration,
    serial: u64,
}

#[derive(Default)]
struct Schedule {
    runnable: VecDeque<Runnable>,
    sleeps: BTreeMap<Due, Waker>,
    /// The last sleep to end. Its deadline is the time now, and all before it have ended too.
    reached: Due,
    serial: u64,
    holds: usize,
    /// The outer executor's waker, while the runtime is parked.
    parked: Option<Waker>,
    ended: bool,
}

pub(crate) struct Scheduler {
    pub number: u64,
    pub seeds: AtomicU64,
    origin: Instant,
    schedule: Mutex<Schedule>,
}

impl Scheduler {
    pub(super) fn new() -> Arc<Self> {
        // 0 stands for an adapter that the user chose.
        static NEXT_NUMBER: AtomicU64 = AtomicU64::new(1);
        Arc::new(Self {
            number: NEXT_NUMBER.fetch_add(1, Ordering::Relaxed),
            seeds: AtomicU64::new(0),
            origin: Instant::now(),
            schedule: Mutex::default(),
        })
    }

    fn lock(&self) -> MutexGuard<'_, Schedule> {
        self.schedule.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Unlocks after a change that may give a parked runtime something to do.
    fn unpark(mut schedule: MutexGuard<'_, Schedule>) {
        let parked = schedule.parked.take();
        drop(schedule);
        parked.into_iter().for_each(Waker::wake);
    }

    pub fn time(&self) -> Instant {
        self.origin + self.lock().reached.deadline
    }

    pub fn spawn_user_task(&self, task: BoxFuture<'static, ()>) {
        self.push(Runnable::Spawned(task, Owner::User));
    }

    /// The flag is set under the lock. Otherwise a second wake-up could find it set before the task
    /// is queued, and the clock would jump past that task.
    pub(super) fn wake(&self, task: TaskId, is_queued: &AtomicBool) {
        let mut schedule = self.lock();
        if !schedule.ended && !is_queued.swap(true, Ordering::AcqRel) {
            schedule.runnable.push_back(Runnable::Woken(task));
            Self::unpark(schedule);
        }
    }

    /// After the end, a task is dropped at once.
    fn push(&self, runnable: Runnable) {
        let mut schedule = self.lock();
        if schedule.ended {
            drop(schedule);
            return drop(runnable);
        }
        schedule.runnable.push_back(runnable);
        Self::unpark(schedule);
    }

    pub(super) fn next_step(&self, outer: &Waker) -> Step {
        let mut guard = self.lock();
        let schedule = &mut *guard;
        if let Some(runnable) = schedule.runnable.pop_front() {
            return Step::Run(runnable);
        }
        let may_end = |due: &Due| schedule.holds == 0 || due.deadline == schedule.reached.deadline;
        if let Some(first) = schedule
            .sleeps
            .first_entry()
            .filter(|first| may_end(first.key()))
        {
            let (due, waker) = first.remove_entry();
            schedule.reached = due;
            return Step::Wake(waker);
        }
        let replaced = schedule.parked.replace(outer.clone());
        drop(guard);
        drop(replaced);
        Step::Park
    }

    pub(super) fn begin_hold(&self) {
        self.lock().holds += 1;
    }

    pub(super) fn end_hold(&self) {
        let mut schedule = self.lock();
        schedule.holds -= 1;
        Self::unpark(schedule);
    }

    pub(super) fn take_runnable(&self) -> VecDeque<Runnable> {
        std::mem::take(&mut self.lock().runnable)
    }

    /// Lets go of every waker, since each refers back to this.
    pub(super) fn end(&self) {
        let mut schedule = self.lock();
        let ended = Schedule {
            reached: schedule.reached,
            serial: schedule.serial,
            holds: schedule.holds,
            ended: true,
            ..Schedule::default()
        };
        let rest = std::mem::replace(&mut *schedule, ended);
        drop(schedule);
        drop(rest);
    }

    pub fn adapter(self: Arc<Self>) -> Arc<dyn Runtime> {
        Arc::new(Adapter(self))
    }
}

struct Adapter(Arc<Scheduler>);

impl Runtime for Adapter {
    fn now(&self) -> Instant {
        self.0.time()
    }

    fn sleep(&self, duration: Duration) -> BoxFuture<'static, ()> {
        match duration {
            duration if duration >= ENDLESS => Box::pin(std::future::pending()),
            _ => Box::pin(PausedSleep::new(Arc::clone(&self.0), duration)),
        }
    }

    fn spawn(&self, task: BoxFuture<'static, ()>) {
        self.0.push(Runnable::Spawned(task, Owner::Backend));
    }
}

/// The clock jumps to it only once it has been polled.
pub(crate) struct PausedSleep {
    scheduler: Arc<Scheduler>,
    due: Due,
    is_listed: bool,
}

impl PausedSleep {
    pub fn new(scheduler: Arc<Scheduler>, duration: Duration) -> Self {
        let mut schedule = scheduler.lock();
        schedule.serial += 1;
        let due = Due {
            deadline: schedule.reached.deadline + duration,
            serial: schedule.serial,
        };
        drop(schedule);
        Self {
            scheduler,
            due,
            is_listed: false,
        }
    }
}

impl Future for PausedSleep {
    type Output = ();

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        let this = self.get_mut();
        let mut schedule = this.scheduler.lock();
        this.is_listed = this.due > schedule.reached;
        if !this.is_listed {
            return Poll::Ready(());
        }
        let replaced = schedule.sleeps.insert(this.due, cx.waker().clone());
        Scheduler::unpark(schedule);
        drop(replaced);
        Poll::Pending
    }
}

impl Drop for PausedSleep {
    fn drop(&mut self) {
        if self.is_listed {
            let _dropped_outside_the_lock = self.scheduler.lock().sleeps.remove(&self.due);
        }
    }
}
