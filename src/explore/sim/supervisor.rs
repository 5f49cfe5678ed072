//! Starts a process, and starts it again when it dies.

use std::future::poll_fn;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use futures::FutureExt;

use super::conditions::LateStart;
use super::instance::Instance;
use super::outcome::Failure;
use super::process::Process;
use super::simulation::{Simulation, drop_quietly};
use super::task_group::{Ending, TaskGroup};
use crate::BoxedError;
use crate::explore::action::Exposure;
use crate::explore::mishap::SETBACK;
use crate::explore::trace::Remark;
use crate::runtime::{group, now, sleep};
use crate::support::text::{excerpt, panic_message, with_sources};

/// From this many failures in a row the wait grows, and with no mishap to blame the run fails.
pub(in crate::explore) const TOO_MANY_FAILURES: u32 = 10;
/// As in Kubernetes.
const LONGEST_WAIT: Duration = Duration::from_secs(300);
/// A process that has lived this long had started well.
const HEALTHY_LIFE: Duration = Duration::from_secs(60);

#[derive(Clone, Copy)]
pub(in crate::explore) enum Restarts {
    BackingOff,
    /// For a stored schedule whose counts depend on it.
    EachSecond,
}

impl Restarts {
    fn wait_after(self, failures_in_a_row: u32) -> Duration {
        match (self, failures_in_a_row.checked_sub(TOO_MANY_FAILURES)) {
            (Self::BackingOff, Some(further)) => {
                LONGEST_WAIT.min(2 * SETBACK * 2u32.saturating_pow(further))
            }
            _ => SETBACK,
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum OnFailure {
    FailRun,
    StartAgain,
}

/// What all the lives of one process have in common.
pub(super) struct Program {
    pub name: Arc<str>,
    pub on_failure: OnFailure,
    /// Other work leaves each of its consumers one slot.
    pub is_crowded: bool,
    has_awaited_a_stop: AtomicBool,
    has_had_spare_slots: AtomicBool,
    has_exited: AtomicBool,
}

impl Program {
    pub fn new(name: Arc<str>, on_failure: OnFailure) -> Self {
        Self {
            name,
            on_failure,
            is_crowded: false,
            has_awaited_a_stop: AtomicBool::new(false),
            has_had_spare_slots: AtomicBool::new(false),
            has_exited: AtomicBool::new(false),
        }
    }

    /// Whether it has returned, and will not be started again.
    pub fn has_exited(&self) -> bool {
        self.has_exited.load(Relaxed)
    }

    pub fn twin(&self) -> Self {
        Self::new(format!("{}-twin", self.name).into(), self.on_failure)
    }

    pub fn note_that_it_awaits_a_stop(&self) {
        self.has_awaited_a_stop.store(true, Relaxed);
    }

    /// The prefetch that a consumer gets when it asks for `wanted`.
    pub fn prefetch(&self, wanted: u16) -> u16 {
        if wanted <= 1 {
            return wanted;
        }
        self.has_had_spare_slots.store(true, Relaxed);
        if self.is_crowded { 1 } else { wanted }
    }

    /// What its start is open to. That is known only once the run is over.
    pub fn exposure(&self) -> Exposure {
        let is_supervised = self.on_failure == OnFailure::StartAgain;
        Exposure {
            is_a_service: is_supervised || self.has_awaited_a_stop.load(Relaxed),
            has_spare_slots: self.has_had_spare_slots.load(Relaxed),
            ..Exposure::default()
        }
    }
}

/// Returns once the process has returned `Ok` of its own accord.
pub(super) async fn supervise<F, E>(
    simulation: &Arc<Simulation>,
    program: &Arc<Program>,
    mut start: impl FnMut(Process) -> F,
) -> Result<(), Failure>
where
    F: Future<Output = Result<(), E>> + Send + 'static,
    E: Into<BoxedError>,
{
    let (name, mut failures) = (Arc::clone(&program.name), 0);
    let is_unsupervised = program.on_failure == OnFailure::FailRun;
    loop {
        let (instance, began) = (DisconnectOnDrop(Instance::new(program, simulation)), now());
        let ending = live(&instance.0, &mut start).await;
        let is_deployed = instance.0.stop_signal.is_sent();
        drop(instance);
        let wait = match ending {
            Ending::Panicked(message) => return Err(Failure::ProcessPanicked { name, message }),
            _ if is_deployed => SETBACK,
            Ending::Returned(Ok(())) => {
                program.has_exited.store(true, Relaxed);
                return Ok(());
            }
            Ending::Returned(Err(error)) if is_unsupervised => {
                return Err(Failure::ProcessReturned { name, error });
            }
            Ending::Stopped => SETBACK,
            Ending::Returned(Err(error)) => {
                let was_brief = now() - began < HEALTHY_LIFE;
                failures = if was_brief { failures + 1 } else { 1 };
                let record = &mut *simulation.record();
                if record.points.mishaps == 0 && was_brief {
                    if failures == TOO_MANY_FAILURES {
                        return Err(Failure::KeepsFailing { name, error });
                    }
                    // Or the run could pass before a process that fails slowly has failed often enough.
                    record.conditions.prolong(now());
                }
                simulation.rules.restarts.wait_after(failures)
            }
        };
        if wait > SETBACK {
            let record = &mut *simulation.record();
            record.clues.has_backed_off = true;
            record.conditions.expect_start(LateStart {
                failed_life: began,
                due: now() + wait,
            });
        }
        sleep(wait).await;
        simulation.remark(|| Remark::about(&name, "starts again".to_owned(), None));
    }
}

/// One life of a process, from `start` to its end.
async fn live<F, E>(
    instance: &Arc<Instance>,
    start: &mut impl FnMut(Process) -> F,
) -> Ending<Result<(), String>>
where
    F: Future<Output = Result<(), E>> + Send + 'static,
    E: Into<BoxedError>,
{
    let mut tasks = TaskGroup::new(Arc::clone(&instance.tasks));
    let started = catch_unwind(AssertUnwindSafe(|| {
        let _entered = group::enter(Some(instance.tasks.clone()));
        start(Process(Arc::clone(instance)))
    }));
    let ending = match started {
        Err(panic) => Ending::Panicked(panic_message(&*panic)),
        Ok(main) => {
            let describe =
                |outcome: Result<(), E>| outcome.map_err(|error| with_sources(&*error.into()));
            let mut main = Box::pin(main.map(describe));
            let ending = poll_fn(|cx| tasks.poll(main.as_mut(), cx)).await;
            if let Ending::Stopped = ending {
                clear_up_after_crash(instance, (main, tasks)).await;
                return ending;
            }
            ending
        }
    };
    instance.tell(None, || match &ending {
        Ending::Returned(Err(error)) => format!("exits with an error: {}", excerpt(error, 60)),
        Ending::Panicked(message) => format!("panics: {}", excerpt(message, 60)),
        _ if instance.stop_signal.is_sent() => "stops, as it was asked to".to_owned(),
        _ => "returns `Ok`, and so has ended".to_owned(),
    });
    ending
}

/// A real crash runs no destructor. But it does close the process's sockets, and with real I/O only
/// the destructors can stand in for that.
async fn clear_up_after_crash(instance: &Instance, futures: impl Send + 'static) {
    let Some(io) = &instance.simulation.real_io else {
        return instance.simulation.drop_at_the_end(futures);
    };
    {
        // The group has stopped, so what the destructors spawn is never polled.
        let _entered = group::enter(Some(instance.tasks.clone()));
        drop_quietly(futures);
    }
    if instance.has_made_a_step() {
        io.allow_rollback().await;
    }
}

/// Closing also wakes the tasks of other executors that wait on the process's streams.
struct DisconnectOnDrop(Arc<Instance>);

impl Drop for DisconnectOnDrop {
    fn drop(&mut self) {
        self.0.disconnect();
    }
}
