//! Starts a process, and starts it again when it dies.

use std::future::poll_fn;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use futures::FutureExt;

use super::conditions::LateStart;
use super::instance::Instance;
use super::outcome::{FailingProcess, Failure};
use super::process::Process;
use super::program::{OnFailure, Program};
use super::restarts::Failures;
use super::simulation::{Simulation, drop_quietly};
use super::task_group::{Ending, TaskGroup};
use crate::BoxedError;
use crate::explore::mishap::SETBACK;
use crate::explore::trace::Remark;
use crate::runtime::{group, now, sleep};
use crate::support::text::{excerpt, panic_message, with_sources};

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
    let (name, mut failures) = (Arc::clone(&program.name), Failures::default());
    let is_unsupervised = program.on_failure == OnFailure::FailRun;
    loop {
        let (instance, began) = (DisconnectOnDrop(Instance::new(program, simulation)), now());
        let ending = live(&instance.0, &mut start).await;
        let is_deployed = instance.0.stop_signal.is_sent();
        drop(instance);
        let wait = match ending {
            Ending::Panicked(message)
                if is_unsupervised || simulation.rules.profile.fails_on_any_panic =>
            {
                return Err(Failure::ProcessPanicked { name, message });
            }
            _ if is_deployed => SETBACK,
            Ending::Returned(Ok(())) => return Ok(()),
            Ending::Returned(Err(error)) if is_unsupervised => {
                return Err(Failure::ProcessReturned { name, error });
            }
            Ending::Stopped => SETBACK,
            Ending::Returned(Err(last_cause)) | Ending::Panicked(last_cause) => {
                let wait = failures.add(now() - began, simulation.rules.restarts);
                if let Some(failures) = failures.too_many() {
                    let failing = FailingProcess {
                        failures,
                        last_cause,
                    };
                    (simulation.record().clues.failing).insert(Arc::clone(&name), failing);
                }
                wait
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
