//! Waiting for the backend to reach a condition.
//!
//! A wait listens for a change, then checks, then sleeps on the listener. A change is announced
//! after it is made, so either the check sees it or the listener hears of it.

use std::sync::Arc;

use futures::future::{Either, select};
use futures_timer::Delay;

use super::budget::yield_now;
use super::report::{self, Ending, Goal, Wait};
use super::shared::Core;
use super::{MemoryBackend, Shared, Stuck};
use crate::state::{Progress, Scope, WatchId};

/// # Waits
///
/// No wait can hang. Each gives [`Stuck`] after the
/// [`wait_timeout`](super::MemoryBackendBuilder::wait_timeout) of real time, or as soon as one
/// message has been retried, deferred or put back 10,000 times while it waited.
///
/// A wait knows only of messages that the backend has accepted, so publish before you wait.
/// Dropping a wait's future is safe.
impl MemoryBackend {
    /// Waits until no queue has anything pending or in flight. Scheduled messages may remain.
    ///
    /// ```
    /// use futures::StreamExt;
    /// use membroker::{Backend, Envelope, MemoryBackend, QueueConfig};
    ///
    /// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// let backend = MemoryBackend::new();
    /// let mut jobs = backend.consume(&QueueConfig::new("emails")).await?;
    /// tokio::spawn(async move {
    ///     while let Some(Ok(job)) = jobs.next().await {
    ///         job.ack().await.unwrap();
    ///     }
    /// });
    ///
    /// backend.publish(&Envelope::new("emails", "welcome"), None).await?;
    /// backend.wait_idle().await?;
    /// assert_eq!(backend.succeeded("emails").len(), 1);
    /// # Ok(()) }
    /// ```
    pub fn wait_idle(&self) -> impl Future<Output = Result<(), Stuck>> + Send + use<> {
        self.clone().wait_for(Progress::Idle, Scope::All)
    }

    /// Like [`wait_idle`](Self::wait_idle), for these queues, all at one instant.
    ///
    /// # Panics
    ///
    /// On a strict backend, if one of them has not been declared.
    #[track_caller]
    pub fn wait_idle_on(
        &self,
        queues: &[&str],
    ) -> impl Future<Output = Result<(), Stuck>> + Send + use<> {
        self.clone().wait_for(Progress::Idle, self.scope(queues))
    }

    /// Waits until no queue has anything pending, in flight or scheduled.
    ///
    /// A [manual clock](super::MemoryBackendBuilder::manual_clock) jumps to the next deadline
    /// whenever the awaited queues, and all queues with a consumer, are idle. Paused tokio jumps by
    /// itself. On a real clock the delays take their real time.
    pub fn wait_drained(&self) -> impl Future<Output = Result<(), Stuck>> + Send + use<> {
        self.clone().wait_for(Progress::Drained, Scope::All)
    }

    /// Like [`wait_drained`](Self::wait_drained), for these queues, all at one instant.
    ///
    /// # Panics
    ///
    /// On a strict backend, if one of them has not been declared.
    #[track_caller]
    pub fn wait_drained_on(
        &self,
        queues: &[&str],
    ) -> impl Future<Output = Result<(), Stuck>> + Send + use<> {
        self.clone().wait_for(Progress::Drained, self.scope(queues))
    }

    /// Waits until `condition` is true. It does not move a manual clock.
    ///
    /// The condition is checked now and after changes to the backend, not after each one. So it
    /// must read the backend, and stay true once it is true: write `>= 3`, not `== 3`.
    ///
    /// ```
    /// # async fn example(backend: membroker::MemoryBackend) -> Result<(), membroker::Stuck> {
    /// backend.wait_until(|backend| backend.stats("emails").succeeded >= 3).await
    /// # }
    /// ```
    pub fn wait_until<F>(
        &self,
        mut condition: F,
    ) -> impl Future<Output = Result<(), Stuck>> + use<F>
    where
        F: FnMut(&MemoryBackend) -> bool,
    {
        let backend = self.clone();
        async move { (backend.wait(Goal::Condition, &Scope::All, || condition(&backend))).await }
    }

    #[track_caller]
    fn scope(&self, queues: &[&str]) -> Scope {
        for queue in queues {
            // For its panic: a misspelt queue is always idle.
            self.stats(queue);
        }
        Scope::Named(queues.iter().map(|&queue| queue.to_owned()).collect())
    }

    async fn wait_for(self, target: Progress, scope: Scope) -> Result<(), Stuck> {
        let may_jump = self.shared.timing.is_manual();
        let check = |core: &mut Core| {
            let progress = core.state.progress(&scope);
            if progress >= target {
                return true;
            }
            if may_jump && progress == Progress::Idle && core.state.consumers_are_idle() {
                jump_to_next_deadline(core);
            }
            false
        };
        let goal = match target {
            Progress::Drained => Goal::Drained,
            Progress::Idle | Progress::Busy => Goal::Idle,
        };
        (self.wait(goal, &scope, || self.shared.call_with_clock(check))).await
    }

    async fn wait(
        &self,
        goal: Goal,
        scope: &Scope,
        mut reached: impl FnMut() -> bool,
    ) -> Result<(), Stuck> {
        let shared = &self.shared;
        shared.budget.spend().await;
        let watch = Watch::begin(shared);
        // Made on first need, because it starts the timer thread of `futures-timer`.
        let mut timeout = None;
        let mut timed_out = false;

        let ending = loop {
            let changed = shared.changed.listen();
            if reached() {
                return Ok(());
            }
            if let Some(comebacks) = shared.lock().state.runaway(watch.id) {
                break Ending::Runaway(comebacks);
            }
            if timed_out {
                let state = &shared.lock().state;
                break Ending::TimedOut {
                    timeout: shared.wait_timeout,
                    finished: state.finished(watch.id),
                    most_comebacks: state.most_comebacks(watch.id),
                };
            }
            let timeout = timeout.get_or_insert_with(|| Delay::new(shared.wait_timeout));
            timed_out = matches!(select(timeout, changed).await, Either::Left(_));
            yield_now().await;
        };

        let wait = Wait {
            goal,
            scope,
            manual_clock: shared.timing.is_manual(),
        };
        Err(report::stuck(
            &wait,
            &ending,
            &shared.call(|state| state.snapshot()),
        ))
    }
}

fn jump_to_next_deadline(core: &mut Core) {
    if let Some(deadline) = core.state.next_deadline() {
        core.skip(deadline - core.state.now());
    }
}

/// Tells the state machine that a wait is in progress, for as long as it is.
struct Watch<'a> {
    shared: &'a Arc<Shared>,
    id: WatchId,
}

impl<'a> Watch<'a> {
    fn begin(shared: &'a Arc<Shared>) -> Self {
        let id = shared.call(|state| state.begin_watch());
        Self { shared, id }
    }
}

impl Drop for Watch<'_> {
    fn drop(&mut self) {
        self.shared.lock().state.end_watch(self.id);
    }
}
