//! Waiting for the backend to reach a condition.
//!
//! A wait looks, and under the same lock starts to listen. The state machine notifies it when a
//! change concerns it, so no change can fall between the look and the sleep.

use std::future::pending;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures::future::{Either, OptionFuture, select};

use super::patience::{Patience, Stall};
use super::report::{self, Ending, Time, Wait};
use super::shared::Shared;
use super::{MemoryBackend, Stuck};
use crate::runtime::ambient::{self, is_paused};
use crate::state::{Goal, Look, Mark, Scope, Survey, Target, WatchId};
use crate::support::yielding::yield_now;

/// # Waits
///
/// No wait can hang. Each [gives up](crate::guide::testing#why-is-my-test-stuck) with [`Stuck`] once
/// its queues stop making progress, or a [`Worker`](crate::Worker)'s handler has panicked.
///
/// A wait for idle or drained queues also fails, when it would have passed, if one of them has an
/// [abandoned](Self::abandoned) job, or if a [`Fault`](crate::Fault) that has not fired names a queue
/// that does not exist. Each such job or fault fails one wait only, so a test can expect it and go on.
///
/// A wait knows only of messages that the backend has accepted, so publish before you wait.
/// Waits are cancel safe.
impl MemoryBackend {
    /// Waits until no queue has anything pending or in flight. Scheduled messages may remain.
    ///
    /// ```
    /// use membroker::{Backend, Envelope, MemoryBackend, QueueConfig, Worker};
    ///
    /// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// let backend = MemoryBackend::builder().strict().build();
    /// backend.declare(&[QueueConfig::new("emails")]).await?;
    /// let worker = Worker::new(backend.clone(), QueueConfig::new("emails"));
    /// tokio::spawn(worker.run(async |_job| Ok(())));
    ///
    /// backend.publish(&Envelope::new("emails", "welcome"), None).await?;
    /// backend.wait_idle().await?;
    /// assert_eq!(backend.succeeded("emails").len(), 1);
    /// # Ok(()) }
    /// ```
    pub fn wait_idle(&self) -> impl Future<Output = Result<(), Stuck>> + Send + use<> {
        self.clone().wait_for(Goal::Idle, Scope::All)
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
        self.clone().wait_for(Goal::Idle, self.scope(queues))
    }

    /// Waits until no queue has anything pending, in flight or scheduled.
    ///
    /// A [manual clock](super::MemoryBackendBuilder::manual_clock) jumps to the next deadline
    /// whenever the awaited queues, and all queues with a consumer, are idle. Paused tokio jumps by
    /// itself. On a real clock the delays take their real time.
    pub fn wait_drained(&self) -> impl Future<Output = Result<(), Stuck>> + Send + use<> {
        self.clone().wait_for(self.drained(), Scope::All)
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
        self.clone().wait_for(self.drained(), self.scope(queues))
    }

    /// Waits until `condition` is true. It does not move a manual clock.
    ///
    /// The condition is checked now and after changes to the backend, not after each one. So it
    /// must read the backend, and stay true once it is true: write `>= 3`, not `== 3`. Count with
    /// [`stats`](Self::stats), since a list such as `succeeded` is copied whole at each check.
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
        let timeout = Some(self.shared.wait_timeout);
        async move { (backend.wait(Goal::Condition, Scope::All, timeout, || condition(&backend))).await }
    }

    /// `wait_drained` without its time-out, for a caller who watches [`Self::stalled`].
    pub(crate) async fn drained_however_long(&self, queues: Option<&[&str]>) -> Result<(), Stuck> {
        let scope = queues.map_or(Scope::All, |queues| self.scope(queues));
        self.wait(self.drained(), scope, None, || false).await
    }

    /// Ready when a wait on every queue would give up. It neither releases anything nor counts as a
    /// call, so the moment at which it starts cannot change a run.
    ///
    /// `other_progress` is a count that rises with progress which the backend cannot see.
    pub(crate) async fn stalled(&self, other_progress: impl Fn() -> usize) -> Stuck {
        let target = Arc::new(Target {
            goal: Goal::Never,
            scope: Scope::All,
        });
        let id = self.shared.lock().state.begin_watch(Arc::clone(&target));
        let watch = Watch {
            shared: &self.shared,
            id,
        };
        let survey = || {
            let mut survey = watch.survey();
            survey.steps += other_progress();
            survey
        };
        let mut patience = Patience::new(self.shared.wait_timeout, survey());
        let ending = loop {
            let look = self.shared.lock().state.look(id);
            let changed = match look {
                Look::Runaway(comebacks) => break Ending::Runaway(*comebacks),
                Look::Panicked(panic) => break Ending::Panicked(*panic),
                Look::Sleep(changed) => changed,
                Look::Reached | Look::Flawed(_) | Look::Jump(_) => {
                    unreachable!("this wait has no goal")
                }
            };
            if let Either::Left((stall, _)) = select(pin!(patience.run_out(survey)), changed).await
            {
                break watch.timed_out(stall);
            }
        };
        self.stuck(&target, &ending)
    }

    #[track_caller]
    fn scope(&self, queues: &[&str]) -> Scope {
        for queue in queues {
            // For its panic: a misspelt queue is always idle.
            self.stats(queue);
        }
        Scope::Named(queues.iter().map(|&queue| queue.to_owned()).collect())
    }

    fn drained(&self) -> Goal {
        match self.shared.timing.is_manual() {
            true => Goal::DrainedByJumps,
            false => Goal::Drained,
        }
    }

    async fn wait_for(self, goal: Goal, scope: Scope) -> Result<(), Stuck> {
        self.wait(goal, scope, Some(self.shared.wait_timeout), || false)
            .await
    }

    async fn wait(
        &self,
        goal: Goal,
        scope: Scope,
        timeout: Option<Duration>,
        mut condition: impl FnMut() -> bool,
    ) -> Result<(), Stuck> {
        if let Some(turn) = self.shared.budget.spend() {
            turn.await;
        }
        let target = Arc::new(Target { goal, scope });
        let watch = Watch::begin(&self.shared, Arc::clone(&target));
        let mut patience: Option<Patience> = None;
        let mut stall = None;

        let ending = loop {
            let changed = match watch.look() {
                Look::Panicked(panic) => break Ending::Panicked(*panic),
                Look::Reached => return Ok(()),
                Look::Flawed(flaws) => break Ending::Flawed(flaws),
                _ if condition() => return Ok(()),
                Look::Runaway(comebacks) => break Ending::Runaway(*comebacks),
                Look::Jump(_) => None,
                Look::Sleep(changed) => Some(changed),
            };
            if let Some(stall) = stall {
                break watch.timed_out(stall);
            }
            // Made on first need, because it starts the timer thread of `futures-timer`.
            patience = patience.or_else(|| Some(Patience::new(timeout?, watch.survey())));
            let run_out = pin!(async {
                match &mut patience {
                    Some(patience) => patience.run_out(|| watch.survey()).await,
                    None => pending().await,
                }
            });
            if let Either::Left((ran_out, _)) = select(run_out, OptionFuture::from(changed)).await {
                stall = Some(ran_out);
            }
            yield_now().await;
        };
        Err(self.stuck(&target, &ending))
    }

    fn stuck(&self, target: &Target, ending: &Ending) -> Stuck {
        let stalled_before = match ending {
            Ending::TimedOut {
                stall: Stall { halfway, .. },
                ..
            } => *halfway,
            Ending::Runaway(_) | Ending::Panicked(_) | Ending::Flawed(_) => Mark::END,
        };
        let snapshot = self.shared.call(|state| state.snapshot(stalled_before));
        report::stuck(
            &Wait {
                target,
                time: self.time(),
                pauses: self.shared.pauses(),
            },
            ending,
            &snapshot,
        )
    }

    fn time(&self) -> Time {
        let followed = self.shared.lock().clock.followed().cloned();
        match (followed, is_paused(&*ambient::adapter())) {
            (None, true) => Time::ManualInPaused,
            (None, false) => Time::Manual,
            (Some(followed), _) if is_paused(&*followed.runtime) => Time::Paused,
            (Some(_), true) => Time::RealInPaused,
            (Some(_), false) => Time::Real,
        }
    }
}

/// Tells the state machine that a wait is in progress, for as long as it is.
struct Watch<'a> {
    shared: &'a Arc<Shared>,
    id: WatchId,
}

impl<'a> Watch<'a> {
    fn begin(shared: &'a Arc<Shared>, target: Arc<Target>) -> Self {
        let id = shared.call(|state| state.begin_watch(target));
        Self { shared, id }
    }

    fn look(&self) -> Look {
        self.shared.call_with_clock(|core| {
            let look = core.state.look(self.id);
            if let Look::Jump(duration) = look {
                core.skip(duration);
            }
            look
        })
    }

    fn timed_out(&self, stall: Stall) -> Ending {
        let most_comebacks = self.shared.lock().state.most_comebacks(self.id);
        Ending::TimedOut {
            stall,
            most_comebacks,
        }
    }

    fn survey(&self) -> Survey {
        self.shared.lock().state.survey(self.id)
    }
}

impl Drop for Watch<'_> {
    fn drop(&mut self) {
        self.shared.lock().state.end_watch(self.id);
    }
}
