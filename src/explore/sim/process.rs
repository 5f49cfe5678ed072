//! What a process's own code is given.

use std::fmt;
use std::future::poll_fn;
use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use async_trait::async_trait;
use futures::FutureExt;
use futures::future::BoxFuture;

use super::delivery::ProcessStream;
use super::instance::{Answer, Injection, Instance};
use crate::explore::action::{Action, Exposure};
use crate::memory::Calls;
use crate::runtime::job;
use crate::state::{Purpose, Submission};
use crate::support::locking::lock;
use crate::{Admin, Backend, DeliveryStream, Depth, Envelope, Error, QueueConfig, Result, Select};

/// One life of a process: a [`Backend`] with a connection of its own, to which mishaps happen. It is
/// an [`Admin`](crate::Admin) too.
///
/// Each of its calls but `close`, each settle of its deliveries, and each job's arrival is a point
/// where one can. Once the process has died, none of them ever returns.
///
/// Its calls are as cancel safe as those of [`MemoryBackend`](crate::MemoryBackend).
#[derive(Clone)]
pub struct Process(pub(super) Arc<Instance>);

impl Process {
    /// A point between two of your own effects, where the process can crash, stall or lose its
    /// connection. [`effect`](crate::explore::effect()) makes one for you. It is cancel safe.
    ///
    /// ```
    /// # use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
    /// async fn charge(process: &membroker::explore::Process, charges: &AtomicU32) {
    ///     process.step("charge").await;
    ///     charges.fetch_add(1, SeqCst);
    /// }
    /// ```
    pub async fn step(&self, name: &str) {
        self.0.step(name, Exposure::default()).await;
    }

    /// For a test double: whether the dependency called `name` fails this time. It cannot wait, so
    /// it does not stop a process that has died: put a [`step`](Self::step) before it.
    /// [`try_effect`](crate::explore::try_effect) does both, and also loses the answer to a call that worked.
    ///
    /// ```
    /// fn send_email(process: &membroker::explore::Process) -> Result<(), &'static str> {
    ///     if process.fails("smtp") { Err("421 try again later") } else { Ok(()) }
    /// }
    /// ```
    pub fn fails(&self, name: &str) -> bool {
        if self.0.tasks.is_stopped() {
            return false;
        }
        match self.0.ask(name, Exposure::default()) {
            Answer::Works => false,
            Answer::Fails | Answer::IsDown => true,
            Answer::IsLost(struck) => {
                self.0.simulation.begin(struck);
                true
            }
        }
    }

    /// Stands for `SIGTERM`: ready once a [`Deploy`](crate::explore::Mishap::Deploy) has asked this process
    /// to stop. Only a process that has called this is ever asked.
    ///
    /// The future can be polled again after it has been ready, and is cancel safe.
    ///
    /// ```
    /// use membroker::{QueueConfig, Worker, explore::Run};
    ///
    /// fn start_mailer(run: &Run) {
    ///     run.spawn("mailer", |process| {
    ///         let stop = process.stopping();
    ///         Worker::new(process, QueueConfig::new("emails")).run_until(stop, async |_| Ok(()))
    ///     });
    /// }
    /// ```
    pub fn stopping(&self) -> impl Future<Output = ()> + Clone + Send + Unpin + use<> {
        self.0.program.note_that_it_awaits_a_stop();
        self.0.stop_signal.subscribe()
    }

    fn calls(&self, injection: Injection) -> Calls<'_> {
        self.0.connection.calls().with_fault(injection.fault)
    }

    async fn submit(&self, action: Action, submission: Submission<'_>) -> Result<()> {
        let submit = |injection| self.calls(injection).submit(submission);
        (self
            .0
            .call(action, &submission.envelope.queue, job::current(), submit))
        .await
    }

    async fn administer<T>(&self, what: &str, mut call: BoxFuture<'_, Result<T>>) -> Result<T> {
        let instance = &self.0;
        // What stops a declare stops these calls.
        let outcome = match instance.is_refused(Action::Declare, "").await {
            true => Err(Error::Disconnected),
            false => poll_fn(|cx| instance.attribute(|| call.poll_unpin(cx))).await,
        };
        instance.if_alive().await;
        instance.note_input();
        outcome.inspect_err(|error| instance.tell_failure(None, what, error))
    }
}

#[async_trait]
impl Backend for Process {
    async fn declare(&self, queues: &[QueueConfig]) -> Result<()> {
        let first = queues.first().map_or("", |queue| &queue.name);
        let declare = |injection| self.calls(injection).declare(queues);
        self.0
            .call(Action::Declare, first, job::current(), declare)
            .await
    }

    async fn publish(&self, envelope: &Envelope, delay: Option<Duration>) -> Result<()> {
        (self.submit(Action::Publish, Submission::publish(envelope, delay))).await
    }

    async fn defer(&self, envelope: &Envelope, delay: Duration) -> Result<()> {
        let submission = Submission::after(envelope, delay, Purpose::Deferral);
        self.submit(Action::PublishDeferred, submission).await
    }

    async fn consume(&self, queue: &QueueConfig) -> Result<DeliveryStream> {
        self.0.check_that_it_is_on_the_runs_clock();
        let queue = &queue
            .clone()
            .with_prefetch(self.0.program.prefetch(queue.prefetch));
        let consume = |injection| self.calls(injection).consume(queue);
        let stream = self
            .0
            .call(Action::Consume, &queue.name, job::current(), consume)
            .await?;
        Ok(Box::pin(ProcessStream::new(Arc::clone(&self.0), stream)))
    }

    async fn close(&self) -> Result<()> {
        self.0.if_alive().await;
        self.0.tell(None, || "closes its connection".to_owned());
        self.0.disconnect();
        Ok(())
    }

    fn jitter_seed(&self) -> u64 {
        self.0.connection.jitter_seed()
    }
}

/// These calls are no points, so no mishap strikes at one. They fail during an
/// [`Outage`](crate::explore::Mishap::Outage), and once the process has died they never return.
#[async_trait]
impl Admin for Process {
    async fn depth(&self, queue: &str) -> Result<Depth> {
        self.administer("depth", self.0.connection.depth(queue))
            .await
    }

    async fn list_dead_letters(
        &self,
        queue: &str,
        limit: usize,
    ) -> Result<Vec<(Envelope, String)>> {
        let list = self.0.connection.list_dead_letters(queue, limit);
        self.administer("list of dead letters", list).await
    }

    async fn redrive(&self, queue: &str, which: Select) -> Result<usize> {
        self.administer("redrive", self.0.connection.redrive(queue, which))
            .await
    }

    async fn discard(&self, queue: &str, which: Select) -> Result<usize> {
        self.administer("discard", self.0.connection.discard(queue, which))
            .await
    }

    async fn purge(&self, queue: &str) -> Result<usize> {
        self.administer("purge", self.0.connection.purge(queue))
            .await
    }

    async fn delete_queue(&self, queue: &str) -> Result<()> {
        self.administer("delete", self.0.connection.delete_queue(queue))
            .await
    }
}

impl fmt::Debug for Process {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Process")
            .field("name", self.0.name())
            .finish_non_exhaustive()
    }
}

#[derive(Default)]
enum StopState {
    /// The process has not asked for the signal, so a deploy would be just a crash.
    #[default]
    Ignored,
    Awaited(Vec<Waker>),
    Sent,
}

/// The signal with which a deploy asks a process to stop. It is ready once it has been sent, and then
/// at every poll, so it can be checked in a loop.
#[derive(Clone, Default)]
pub(super) struct StopSignal(Arc<Mutex<StopState>>);

impl StopSignal {
    pub fn subscribe(&self) -> Self {
        let mut state = lock(&self.0);
        if let StopState::Ignored = *state {
            *state = StopState::Awaited(Vec::new());
        }
        self.clone()
    }

    pub fn is_awaited(&self) -> bool {
        matches!(*lock(&self.0), StopState::Awaited(_))
    }

    pub fn is_sent(&self) -> bool {
        matches!(*lock(&self.0), StopState::Sent)
    }

    pub fn send(&self) {
        let before = std::mem::replace(&mut *lock(&self.0), StopState::Sent);
        if let StopState::Awaited(wakers) = before {
            wakers.into_iter().for_each(Waker::wake);
        }
    }
}

impl Future for StopSignal {
    type Output = ();

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        let StopState::Awaited(wakers) = &mut *lock(&self.0) else {
            return Poll::Ready(());
        };
        if !wakers.iter().any(|waker| waker.will_wake(cx.waker())) {
            wakers.push(cx.waker().clone());
        }
        Poll::Pending
    }
}
