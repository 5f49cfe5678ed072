use std::fmt;
use std::future::{pending, poll_fn};
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};
use std::task::{Context, Poll};
use std::time::Duration;

use async_trait::async_trait;
use futures::FutureExt;

use super::crew::Roster;
use super::delivery::ProcessStream;
use super::mishap::{Action, Mishap, SETBACK};
use super::world::World;
use crate::runtime::{Lifted, Sleep};
use crate::state::{Mode, Purpose, Submission};
use crate::text::{QueueName, excerpt};
use crate::yielding::yield_now;
use crate::{Backend, Connection, DeliveryStream, Envelope, Error, QueueConfig, Result};

/// A loop of steps must leave the rest of the run its turns, as a loop of calls does.
const STEPS_PER_YIELD: u32 = 128;

/// One life of a process: a [`Backend`] with a connection of its own, to which mishaps happen.
///
/// Each of its calls but `close`, each settle of its deliveries, and each job's arrival is a point
/// where one can. Once the process has died, none of them ever returns.
///
/// Its calls are as cancel safe as those of [`MemoryBackend`](crate::MemoryBackend).
#[derive(Clone)]
pub struct Process(Arc<Life>);

/// The second that a mishap costs. It passes even inside a `hold`, where a sleep would never end.
pub(super) struct Setback {
    sleep: Sleep,
    _holds: Lifted,
}

impl Future for Setback {
    type Output = ();

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        self.sleep.poll_unpin(cx)
    }
}

struct Life {
    name: Arc<str>,
    world: Arc<World>,
    roster: Arc<Roster>,
    connection: Connection,
    is_closed: AtomicBool,
    steps: AtomicU32,
}

impl Process {
    pub(super) fn new(name: Arc<str>, world: Arc<World>, roster: Arc<Roster>) -> Self {
        Self(Arc::new(Life {
            connection: world.backend.connect(),
            name,
            world,
            roster,
            is_closed: AtomicBool::new(false),
            steps: AtomicU32::new(0),
        }))
    }

    /// A point between two of your own effects, where the process can crash, stall or lose its
    /// connection. Put one before each effect of a test double. It is cancel safe.
    ///
    /// ```
    /// # use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
    /// async fn charge(process: &membroker::explore::Process, charges: &AtomicU32) {
    ///     process.step("charge").await;
    ///     charges.fetch_add(1, SeqCst);
    /// }
    /// ```
    pub async fn step(&self, name: &str) {
        if self.0.steps.fetch_add(1, Relaxed) % STEPS_PER_YIELD == STEPS_PER_YIELD - 1 {
            yield_now().await;
        }
        self.if_alive().await;
        if let Some(setback) = self.pause_point(Action::Step, name) {
            setback.await;
        }
        self.if_alive().await;
        self.tell(|| format!("does step {}", QueueName(name)));
    }

    /// For a test double: whether the dependency called `name` fails this time. It cannot wait, so
    /// it does not stop a process that has died: put a [`step`](Self::step) before it.
    ///
    /// ```
    /// fn send_email(process: &membroker::explore::Process) -> Result<(), &'static str> {
    ///     if process.fails("smtp") { Err("421 try again later") } else { Ok(()) }
    /// }
    /// ```
    pub fn fails(&self, name: &str) -> bool {
        !self.0.roster.is_stopped() && self.reach(Action::Fails, name).is_some()
    }

    fn reach(&self, action: Action, subject: &str) -> Option<Mishap> {
        let Life { world, name, .. } = &*self.0;
        Some(world.announce(world.reach(name, action, subject)?))
    }

    pub(super) fn tell(&self, what: impl FnOnce() -> String) {
        self.0.world.tell(&self.0.name, what);
    }

    pub(super) fn tell_failure(&self, what: &str, error: &Error) {
        self.tell(|| format!("sees its {what} fail: {}", excerpt(error.to_string(), 60)));
    }

    pub(super) fn attribute<T>(&self, act: impl FnOnce() -> T) -> T {
        self.0.world.attribute(&self.0.name, act)
    }

    pub(super) fn poll_alive(&self, cx: &Context<'_>) -> Poll<()> {
        if self.0.roster.is_stopped() {
            self.0.world.strand(cx.waker());
            return Poll::Pending;
        }
        Poll::Ready(())
    }

    async fn if_alive(&self) {
        poll_fn(|cx| self.poll_alive(cx)).await;
    }

    /// Closes the connection, so that not even another executor's task can use it.
    pub(super) fn disconnect(&self) {
        self.0.is_closed.store(true, Relaxed);
        self.0.connection.calls().close();
    }

    fn crash(&self) {
        self.0.roster.stop();
        self.0.connection.cut();
        self.disconnect();
    }

    /// A step, or a job's arrival. The caller waits for what this gives, and then sees whether the
    /// process is still alive.
    pub(super) fn pause_point(&self, action: Action, subject: &str) -> Option<Setback> {
        match self.reach(action, subject)? {
            Mishap::CrashBefore => {
                self.crash();
                return None;
            }
            Mishap::Cut => self.0.connection.cut(),
            _ => {}
        }
        Some(Setback {
            sleep: Sleep::new(SETBACK),
            _holds: Lifted::enclosing_holds(),
        })
    }

    /// A call or a settle. `make` is given the fault that the broker is to inject.
    pub(super) async fn call<T, F: Future<Output = Result<T>>>(
        &self,
        action: Action,
        queue: &str,
        make: impl FnOnce(Option<Mode>) -> F,
    ) -> Result<T> {
        self.if_alive().await;
        let is_open = !self.0.is_closed.load(Relaxed);
        let world = &self.0.world;
        let mut struck = is_open
            .then(|| world.reach(&self.0.name, action, queue))
            .flatten();
        let crash_after = struck.take_if(|struck| struck.mishap == Mishap::CrashAfter);
        let mishap = struck.map(|struck| world.announce(struck));
        let fault = match mishap {
            Some(Mishap::Refused) => Some(Mode::NoEffect),
            Some(Mishap::Unconfirmed) => Some(Mode::AfterEffect),
            Some(Mishap::HalfDone) => Some(Mode::BeforeAck),
            Some(Mishap::Cut) => {
                self.0.connection.cut();
                return Err(Error::Disconnected);
            }
            Some(Mishap::CrashBefore) => {
                self.crash();
                self.if_alive().await;
                pending().await
            }
            _ => None,
        };
        let mut call = pin!(make(fault));
        let outcome = poll_fn(|cx| self.attribute(|| call.as_mut().poll(cx))).await;
        if let Some(struck) = crash_after {
            world.announce(struck);
            self.crash();
        }
        self.if_alive().await;
        if let (Err(error), None) = (&outcome, mishap) {
            self.tell_failure(action.name(), error);
        }
        outcome
    }

    async fn submit(&self, action: Action, submission: Submission<'_>) -> Result<()> {
        let submit = |fault| {
            self.0
                .connection
                .calls()
                .with_fault(fault)
                .submit(submission)
        };
        self.call(action, &submission.envelope.queue, submit).await
    }
}

#[async_trait]
impl Backend for Process {
    async fn declare(&self, queues: &[QueueConfig]) -> Result<()> {
        let first = queues.first().map_or("", |queue| &queue.name);
        let declare = |fault| self.0.connection.calls().with_fault(fault).declare(queues);
        self.call(Action::Declare, first, declare).await
    }

    async fn publish(&self, envelope: &Envelope, delay: Option<Duration>) -> Result<()> {
        self.submit(Action::Publish, Submission::publish(envelope, delay))
            .await
    }

    async fn defer(&self, envelope: &Envelope, delay: Duration) -> Result<()> {
        let submission = Submission::after(envelope, delay, Purpose::Deferral);
        self.submit(Action::PublishDeferred, submission).await
    }

    async fn consume(&self, queue: &QueueConfig) -> Result<DeliveryStream> {
        let consume = |fault| self.0.connection.calls().with_fault(fault).consume(queue);
        let stream = self.call(Action::Consume, &queue.name, consume).await?;
        Ok(Box::pin(ProcessStream::new(self.clone(), stream)))
    }

    async fn close(&self) -> Result<()> {
        self.if_alive().await;
        self.tell(|| "closes its connection".to_owned());
        self.disconnect();
        Ok(())
    }

    fn jitter_seed(&self) -> u64 {
        self.0.connection.jitter_seed()
    }
}

impl fmt::Debug for Process {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Process")
            .field("name", &self.0.name)
            .finish_non_exhaustive()
    }
}
