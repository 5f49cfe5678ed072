use std::fmt;
use std::pin::{Pin, pin};
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll};

use futures::FutureExt;
use futures::channel::oneshot;
use futures::future::{Either, select};

use super::process::Process;
use super::real_io::RealIo;
use super::simulation::Simulation;
use super::supervisor::{OnFailure, Program, supervise};
use crate::runtime::group::Group;
use crate::support::locking::lock;
use crate::{BoxedError, MemoryBackend, QueueStats, Stuck, runtime};

/// A broker that is still not quiet after this many tries may never be, so more are no progress.
const HOPEFUL_QUIETS: usize = 10;

/// One run of a scenario: its broker, and the way to start its processes.
#[derive(Clone)]
pub struct Run {
    simulation: Arc<Simulation>,
}

/// Changes whenever something happens on the queues that are awaited.
#[derive(PartialEq)]
enum Activity {
    Everywhere { events: usize },
    On(Vec<QueueStats>),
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

    /// Waits until the broker is drained, and nothing more has happened on it for a minute of
    /// paused time. It also waits out every lasting mishap and a restart that is due, and counts
    /// the minute from there. Check the outcome after this. It is cancel safe.
    ///
    /// # Errors
    ///
    /// [`Stuck`] if that does not come about, as for [`MemoryBackend::wait_drained`].
    pub async fn finish(&self) -> Result<(), Stuck> {
        self.finish_within(None).await
    }

    /// Like [`finish`](Self::finish), for these queues alone. Use it when another queue has a
    /// recurring job, and so never drains.
    ///
    /// # Errors
    ///
    /// [`Stuck`] if they do not drain.
    ///
    /// # Panics
    ///
    /// On a strict backend, if one of them has not been declared.
    pub async fn finish_on(&self, queues: &[&str]) -> Result<(), Stuck> {
        self.finish_within(Some(queues)).await
    }

    async fn finish_within(&self, queues: Option<&[&str]>) -> Result<(), Stuck> {
        if let Some(trace) = &mut self.simulation.record().trace {
            trace.awaited = queues.map(|queues| queues.iter().map(|&it| it.to_owned()).collect());
        }
        let quiet = pin!(self.become_quiet(queues));
        match select(quiet, self.simulation.on_stuck()).await {
            Either::Left((outcome, _)) => outcome?,
            Either::Right((Ok(stuck), _)) => return Err(stuck),
            Either::Right((Err(oneshot::Canceled), quiet)) => quiet.await?,
        }
        self.simulation.record().has_finished = true;
        Ok(())
    }

    async fn become_quiet(&self, queues: Option<&[&str]>) -> Result<(), Stuck> {
        let Simulation {
            backend,
            rules,
            progress,
            real_io,
            ..
        } = &*self.simulation;
        let activity = || match queues {
            Some(queues) => Activity::On(queues.iter().map(|queue| backend.stats(queue)).collect()),
            None => Activity::Everywhere {
                events: backend.total_events(),
            },
        };
        let mishaps_end = || self.simulation.record().conditions.until();
        let mut quiets = 0;
        loop {
            let began = runtime::now();
            match backend.drained_however_long(queues).await {
                Err(stuck) if progress.excuses(&stuck, began) => continue,
                drained => drained?,
            }
            let (before, until, now) = (activity(), mishaps_end(), runtime::now());
            // The quiet that has passed already counts, since each round of a poller takes real time.
            let since = match quiets > 0 {
                true => now - backend.time_since_the_last_event(),
                false => now,
            };
            let calm = until.map_or(since, |until| until.max(since));
            quiets += 1;
            let stay_quiet_from = |instant| {
                let ends = instant + rules.quiet;
                if quiets <= HOPEFUL_QUIETS {
                    progress.expect_to_wait_until(ends);
                }
                runtime::sleep(ends - runtime::now())
            };
            stay_quiet_from(calm).await;
            // Only one more start is owed, since a process may fail for ever.
            let late_start = self.simulation.record().conditions.last_start_owed(calm);
            if let Some(due) = late_start.filter(|&due| due > calm) {
                stay_quiet_from(due).await;
            }
            let is_held_up = real_io.as_ref().is_some_and(RealIo::has_overdue);
            if activity() == before && mishaps_end() == until && !is_held_up {
                return Ok(());
            }
        }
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
