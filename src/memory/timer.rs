//! The one task that wakes a backend at its next deadline.
//!
//! The task decides nothing. Every call releases what is due, so the task only has to make sure
//! that a call happens. The alarm is written under the lock, and `rearm` is notified after it; the
//! task listens before it reads the alarm, so it cannot miss a change.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use event_listener::Event;
use futures::future::{Either, select};

use super::Shared;
use super::clock::Clock;
use crate::runtime::Runtime;

#[derive(Default)]
pub(super) struct Timer {
    /// Tells the current task from one left behind on an earlier runtime.
    generation: u64,
    task: Task,
    /// When to wake, on the runtime's clock.
    alarm: Option<Instant>,
}

#[derive(Default, PartialEq)]
enum Task {
    #[default]
    None,
    Running,
    /// Running on an earlier runtime, and not yet told to stop.
    Disowned,
}

/// What must be done about the timer once the lock is released.
pub(super) enum TimerWork {
    Notify,
    Spawn {
        runtime: Arc<dyn Runtime>,
        generation: u64,
    },
}

impl Timer {
    pub fn disown_task(&mut self) {
        self.generation += 1;
        self.task = Task::Disowned;
    }

    #[inline]
    pub fn is_at_rest(&self) -> bool {
        self.alarm.is_none() && self.task != Task::Disowned
    }

    fn order(&self, generation: u64) -> Order {
        if generation != self.generation {
            return Order::Stop;
        }
        self.alarm.map_or(Order::Park, Order::SleepUntil)
    }

    pub fn set(&mut self, deadline: Option<Duration>, clock: &Clock) -> Option<TimerWork> {
        let alarm = deadline.and_then(|deadline| clock.instant_of(deadline));
        if alarm == self.alarm && self.task != Task::Disowned {
            return None;
        }
        self.alarm = alarm;
        if self.task == Task::Running {
            return Some(TimerWork::Notify);
        }
        if alarm.is_none() {
            self.task = Task::None;
            return Some(TimerWork::Notify);
        }
        self.task = Task::Running;
        Some(TimerWork::Spawn {
            runtime: Arc::clone(clock.runtime()?),
            generation: self.generation,
        })
    }
}

impl TimerWork {
    pub fn perform(self, shared: &Arc<Shared>) {
        // Before a spawn too, to stop any earlier task.
        shared.rearm.notify(usize::MAX);
        if let Self::Spawn {
            runtime,
            generation,
        } = self
        {
            let task = TimerTask {
                shared: Arc::downgrade(shared),
                rearm: Arc::clone(&shared.rearm),
                runtime: Arc::clone(&runtime),
                generation,
            };
            runtime.spawn(Box::pin(task.run()));
        }
    }
}

struct TimerTask {
    /// Weak, so that the task does not keep the backend alive.
    shared: Weak<Shared>,
    rearm: Arc<Event>,
    runtime: Arc<dyn Runtime>,
    generation: u64,
}

enum Order {
    SleepUntil(Instant),
    Park,
    Stop,
}

impl TimerTask {
    async fn run(self) {
        loop {
            let mut rearmed = self.rearm.listen();
            let mut order = self.order();
            // Until it is notified, the task follows the orders of its own rings.
            loop {
                let alarm = match order {
                    Order::Stop => return,
                    Order::Park => break rearmed.await,
                    Order::SleepUntil(alarm) => alarm,
                };
                let nap = alarm.saturating_duration_since(self.runtime.now());
                match select(&mut rearmed, self.runtime.sleep(nap)).await {
                    Either::Left(_) => break,
                    Either::Right(_) => order = self.ring(),
                }
            }
        }
    }

    fn order(&self) -> Order {
        (self.shared.upgrade()).map_or(Order::Stop, |shared| {
            shared.lock().timer.order(self.generation)
        })
    }

    /// Makes the call that releases what is due. Setting the next alarm within it saves the task
    /// from being notified of its own doing.
    fn ring(&self) -> Order {
        let Some(shared) = self.shared.upgrade() else {
            return Order::Stop;
        };
        shared.housekeep(|core| {
            if core.timer.generation == self.generation {
                core.timer.set(core.state.next_deadline(), &core.clock);
            }
            core.timer.order(self.generation)
        })
    }
}

/// If the current task is dropped while its backend lives, then its runtime has shut down or has
/// no time driver. Another must take over, or the delays would never wake anyone.
impl Drop for TimerTask {
    fn drop(&mut self) {
        if let Order::Stop = self.order() {
            return;
        }
        let Some(shared) = self.shared.upgrade() else {
            return;
        };
        // Starting the replacement can fail, and this may be running in a panic already.
        let _ = catch_unwind(AssertUnwindSafe(|| {
            shared.housekeep(|core| {
                if core.timer.generation == self.generation && core.clock.fall_back() {
                    core.timer.disown_task();
                }
            });
        }));
    }
}
