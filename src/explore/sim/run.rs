use std::error::Error;
use std::fmt;
use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll};

use futures::FutureExt;
use futures::channel::oneshot;

use super::finish::{Awaited, finish, finish_when};
use super::process::Process;
use super::simulation::Simulation;
use super::supervisor::{OnFailure, Program, supervise};
use crate::runtime::group::Group;
use crate::support::locking::lock;
use crate::{BoxedError, MemoryBackend, Stuck};

/// One run of a scenario: its broker, and the way to start its processes.
#[derive(Clone)]
pub struct Run {
    simulation: Arc<Simulation>,
}

impl Run {
    pub(super) fn new(simulation: Arc<Simulation>) -> Self {
        Self { simulation }
    }

    /// The test's own handle on the run's broker. No mishap befalls it.
    pub fn backend(&self) -> &MemoryBackend {
        &self.simulation.backend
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

    /// Like [`spawn`](Self::spawn), but after an `Err` too the process is started again 1 s later,
    /// as systemd or Kubernetes would do. After an `Ok` it is not.
    ///
    /// The wait doubles from the tenth failure in a row, up to five minutes. A life of a minute ends
    /// the row. Ten failures in a row with no mishap fail the run, and so does any panic.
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

    /// Waits until the broker is drained, and there has been no [news](crate::guide::exploring#how-a-run-ends)
    /// for a minute of paused time. It also waits out every lasting mishap and a restart that is due,
    /// and counts the minute from there. Check the outcome after this. It is cancel safe.
    ///
    /// # Errors
    ///
    /// [`Stuck`] if the broker does not drain, as for [`MemoryBackend::wait_drained`]. Through proxies,
    /// also if requests bring news for an hour, or if a process runs on and none uses the broker. Those
    /// two need [`finish_when`](Self::finish_when).
    pub async fn finish(&self) -> Result<(), Stuck> {
        finish(&self.simulation, Awaited::Everything).await
    }

    /// Like [`finish`](Self::finish), for these queues alone. Use it when another queue has a
    /// recurring job, and so never drains. Requests that bring news delay it by ten minutes at most.
    ///
    /// # Errors
    ///
    /// [`Stuck`] if they do not drain.
    ///
    /// # Panics
    ///
    /// On a strict backend, if one of them has not been declared.
    pub async fn finish_on(&self, queues: &[&str]) -> Result<(), Stuck> {
        finish(&self.simulation, Awaited::Queues(queues)).await
    }

    /// Like [`finish`](Self::finish), for work that the broker cannot see, such as jobs in a table.
    ///
    /// It waits as `finish` does, and then asks `is_done`. While that is false it pauses, longer each
    /// time, and does both again. Requests that bring news delay each question by ten minutes at most.
    /// It is as cancel safe as `is_done`.
    ///
    /// ```
    /// use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
    ///
    /// async fn wait(run: &membroker::explore::Run, rows: &AtomicUsize) -> Result<(), Box<dyn std::error::Error>> {
    ///     run.finish_when(async || Ok::<_, std::io::Error>(rows.load(SeqCst) == 0)).await
    /// }
    /// ```
    ///
    /// # Errors
    ///
    /// That of `is_done`, or [`Stuck`] if the broker does not drain. Also `Stuck` if the work is not done
    /// six hours after the last mishap has ended, or after [`lasting`](crate::explore::Explorer::lasting)
    /// if that is longer.
    pub async fn finish_when<E: Into<Box<dyn Error>>>(
        &self,
        is_done: impl AsyncFnMut() -> Result<bool, E>,
    ) -> Result<(), Box<dyn Error>> {
        finish_when(&self.simulation, is_done).await
    }

    fn launch<F, E>(
        &self,
        name: String,
        on_failure: OnFailure,
        start: impl FnMut(Process) -> F + Send + 'static,
    ) -> Exit
    where
        F: Future<Output = Result<(), E>> + Send + 'static,
        E: Into<BoxedError>,
    {
        let (exited, exit) = oneshot::channel();
        // The original comes first, and so is the one that `Exit` follows.
        let (mut exited, start) = (Some(exited), Arc::new(Mutex::new(start)));
        for program in self.simulation.start(Program::new(name.into(), on_failure)) {
            let (simulation, start) = (Arc::clone(&self.simulation), Arc::clone(&start));
            let exited = exited.take();
            self.simulation.root.spawn(Box::pin(async move {
                match supervise(&simulation, &program, |process| lock(&start)(process)).await {
                    Ok(()) => drop(exited.map(|exited| exited.send(()))),
                    Err(failure) => simulation.fail(failure),
                }
            }));
        }
        Exit(exit)
    }
}

/// Ready when a process has returned `Ok`, other than for a deploy. The process runs whether or not
/// this is awaited.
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
