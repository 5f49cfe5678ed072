use std::fmt;
use std::future::poll_fn;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use futures::FutureExt;
use futures::channel::oneshot;
use futures::future::{Either, select};

use super::crew::{Crew, Ending, Roster};
use super::mishap::SETBACK;
use super::process::Process;
use super::world::{Failure, World};
use crate::runtime::group::{self, Group};
use crate::runtime::sleep;
use crate::text::{excerpt, panic_message};
use crate::{BoxedError, MemoryBackend, Stuck};

/// Long enough for a restart, a reconnection or a short pause between two of a worker's calls.
const QUIET: Duration = Duration::from_secs(60);

/// One run of a scenario: its broker, and the way to start its processes.
#[derive(Clone)]
pub struct Run {
    pub(super) world: Arc<World>,
    pub(super) roster: Arc<Roster>,
}

#[derive(Clone, Copy, PartialEq)]
enum OnFailure {
    FailRun,
    StartAgain,
}

impl Run {
    /// The test's own handle on the run's broker. No mishap befalls it.
    pub fn backend(&self) -> &MemoryBackend {
        &self.world.backend
    }

    /// Starts a process. After a crash, `start` is called again 1 s later. An `Err` or a panic
    /// fails the run.
    ///
    /// When it returns, its tasks are dropped and its connection is closed. Give each process its
    /// own name: those that share one are counted as one in a schedule.
    ///
    /// ```
    /// use membroker::{Backend, Envelope, Error, explore::Run};
    ///
    /// async fn place_an_order(run: &Run) {
    ///     let shop = run.spawn("shop", |process| async move {
    ///         while process.publish(&Envelope::new("orders", "42"), None).await.is_err() {}
    ///         Ok::<_, Error>(())
    ///     });
    ///     shop.await;
    /// }
    /// ```
    pub fn spawn<F, E>(
        &self,
        name: impl Into<String>,
        start: impl FnMut(Process) -> F + Send + 'static,
    ) -> Exit
    where
        F: Future<Output = Result<(), E>> + Send + 'static,
        E: Into<BoxedError>,
    {
        self.launch(name.into(), OnFailure::FailRun, start)
    }

    /// Like [`spawn`](Self::spawn), but after an `Err` or a panic too the process is started again
    /// 1 s later, as systemd or Kubernetes would do. After an `Ok` it is not.
    pub fn supervise<F, E>(
        &self,
        name: impl Into<String>,
        start: impl FnMut(Process) -> F + Send + 'static,
    ) -> Exit
    where
        F: Future<Output = Result<(), E>> + Send + 'static,
        E: Into<BoxedError>,
    {
        self.launch(name.into(), OnFailure::StartAgain, start)
    }

    /// Waits until the broker is drained, and nothing more has happened on it for a minute of
    /// paused time. Check the outcome after this. It is cancel safe.
    ///
    /// # Errors
    ///
    /// [`Stuck`] if that does not come about, as for [`MemoryBackend::wait_drained`].
    pub async fn finish(&self) -> Result<(), Stuck> {
        let backend = self.backend();
        let quiet = pin!(async {
            loop {
                backend.drained_however_long().await?;
                let events = backend.total_events();
                sleep(QUIET).await;
                if backend.total_events() == events {
                    return Ok(());
                }
            }
        });
        match select(quiet, self.world.on_stuck()).await {
            Either::Left((outcome, _)) => outcome,
            Either::Right((Ok(stuck), _)) => Err(stuck),
            Either::Right((Err(oneshot::Canceled), quiet)) => quiet.await,
        }
    }

    fn launch<F, E>(
        &self,
        name: String,
        on_failure: OnFailure,
        mut start: impl FnMut(Process) -> F + Send + 'static,
    ) -> Exit
    where
        F: Future<Output = Result<(), E>> + Send + 'static,
        E: Into<BoxedError>,
    {
        let (name, world) = (Arc::<str>::from(name), Arc::clone(&self.world));
        let (exited, exit) = oneshot::channel();
        self.roster.spawn(Box::pin(async move {
            loop {
                let failure = match live(&name, &world, &mut start).await {
                    Ending::Returned(Ok(())) => return exited.send(()).unwrap_or_default(),
                    Ending::Returned(Err(error)) => Some(Failure::ProcessReturned {
                        name: name.clone(),
                        error,
                    }),
                    Ending::Panicked(message) => Some(Failure::ProcessPanicked {
                        name: name.clone(),
                        message,
                    }),
                    Ending::Stopped => None,
                };
                if let Some(failure) = failure.filter(|_| on_failure == OnFailure::FailRun) {
                    return world.fail(failure);
                }
                sleep(SETBACK).await;
                world.tell(&name, || "starts again".to_owned());
            }
        }));
        Exit(exit)
    }
}

/// One life of a process, from `start` to its end.
async fn live<F, E>(
    name: &Arc<str>,
    world: &Arc<World>,
    start: &mut impl FnMut(Process) -> F,
) -> Ending<Result<(), String>>
where
    F: Future<Output = Result<(), E>> + Send + 'static,
    E: Into<BoxedError>,
{
    let mut crew = Crew::default();
    let process = Process::new(
        Arc::clone(name),
        Arc::clone(world),
        Arc::clone(crew.roster()),
    );
    let process = DisconnectOnDrop(process);
    let started = catch_unwind(AssertUnwindSafe(|| {
        let _entered = group::enter(Some(crew.roster().clone()));
        start(process.0.clone())
    }));
    let ending = match started {
        Err(panic) => Ending::Panicked(panic_message(&*panic)),
        Ok(main) => {
            let describe =
                |outcome: Result<(), E>| outcome.map_err(|error| error.into().to_string());
            let mut main = Box::pin(main.map(describe));
            let ending = poll_fn(|cx| crew.poll(main.as_mut(), cx)).await;
            if let Ending::Stopped = ending {
                world.bury((main, crew));
                return ending;
            }
            ending
        }
    };
    process.0.tell(|| match &ending {
        Ending::Returned(Err(error)) => format!("exits with an error: {}", excerpt(error, 60)),
        Ending::Panicked(message) => format!("panics: {}", excerpt(message, 60)),
        _ => "returns `Ok`, and is not started again".to_owned(),
    });
    drop(crew);
    ending
}

/// Closing also wakes the tasks of other executors that wait on the process's streams.
struct DisconnectOnDrop(Process);

impl Drop for DisconnectOnDrop {
    fn drop(&mut self) {
        self.0.disconnect();
    }
}

/// Ready when a process has returned `Ok`. The process runs whether or not this is awaited.
#[derive(Debug)]
pub struct Exit(oneshot::Receiver<()>);

impl Future for Exit {
    type Output = ();

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        match self.0.poll_unpin(cx) {
            Poll::Ready(Ok(())) => Poll::Ready(()),
            // If it has failed instead, the run ends here.
            _ => Poll::Pending,
        }
    }
}

impl fmt::Debug for Run {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Run")
            .field("backend", self.backend())
            .finish_non_exhaustive()
    }
}
