//! Points that can stand in production code, since they find their process by themselves.

use std::cell::{Cell, RefCell};
use std::fmt::Display;
use std::future::poll_fn;
use std::io;
use std::pin::pin;
use std::sync::{Arc, Weak};

use futures::FutureExt;

use super::instance::{Answer, Instance};
use super::outcome::Failure;
use super::simulation::Simulation;
use super::task_group::GroupHandle;
use crate::explore::action::{Exposure, dependency_of};
use crate::explore::mishap::Mishap;
use crate::queue::QueueName as Name;
use crate::runtime::{self, job};
use crate::support::text::excerpt;

thread_local! {
    /// The run that began on this thread, and has not ended.
    static RUN: RefCell<Weak<Simulation>> = const { RefCell::new(Weak::new()) };
    static IS_IN_REAL_EFFECT: Cell<bool> = const { Cell::new(false) };
}

/// Until the guard is dropped, an effect on this thread that no process owns fails the run.
pub(super) fn claim_thread(simulation: &Arc<Simulation>) -> impl Drop + use<> {
    struct Claim(Weak<Simulation>);

    impl Drop for Claim {
        fn drop(&mut self) {
            let _ = RUN.try_with(|run| {
                if run.borrow().ptr_eq(&self.0) {
                    run.take();
                }
            });
        }
    }

    RUN.set(Arc::downgrade(simulation));
    Claim(Arc::downgrade(simulation))
}

/// The run that is in progress on this thread.
pub(super) fn current_run() -> Option<Arc<Simulation>> {
    RUN.try_with(|run| run.borrow().upgrade()).ok()?
}

/// Marks `future` as an effect that outlives a crash, such as a write to a database.
///
/// In a process under the explorer this is a [`step`](crate::explore::Process::step) and then the future,
/// and the process can also crash just after it. Anywhere else it just awaits the future, so it can
/// stand in production code. It is as cancel safe as `future`, and `Send` if that is. If the process
/// crashes just after it, the output is never dropped, unless the search has
/// [`real_io`](crate::explore::Explorer::real_io).
///
/// For a call that can fail, use [`try_effect`].
///
/// The process is found through the task, so start tasks with
/// [`runtime::spawn`](crate::runtime::spawn). In a task that no process owns, such as one from
/// `tokio::spawn`, this fails the run if it is on the run's thread, and is missed if it is not.
///
/// ```
/// use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
///
/// async fn count_visit(visits: &AtomicU32) {
///     membroker::explore::effect("count", async { visits.fetch_add(1, SeqCst) }).await;
/// }
/// ```
pub async fn effect<F: Future>(name: &str, future: F) -> F::Output {
    perform(name, |_| future).await
}

/// Like [`effect`], for a call that can fail. The explorer also makes it fail once, fail for a long
/// time, and fail after it has worked.
///
/// The text of `name` up to its first `/` names the dependency, so `db/load` and `db/save` go down
/// together.
///
/// If the future's error cannot be made from an [`io::Error`], box it inside the future.
///
/// ```
/// use membroker::{BoxedError, explore::try_effect};
///
/// async fn charge(order: u32) -> Result<(), BoxedError> {
///     try_effect("gateway/charge", async { Ok(post("/charges", order).await?) }).await
/// }
/// # async fn post(_: &str, _: u32) -> std::fmt::Result { Ok(()) }
/// # futures::executor::block_on(charge(42)).unwrap();
/// ```
///
/// # Errors
///
/// The future's own error, as it is. A mishap gives an `io::Error` of the kind `ConnectionReset`. As in
/// production, the call may have had its effect all the same.
pub async fn try_effect<T, E, F>(name: &str, future: F) -> Result<T, E>
where
    F: Future<Output = Result<T, E>>,
    E: From<io::Error> + Display,
{
    let mishap = |cause: &str| {
        let text = format!("the explorer made {} fail: {cause}", Name(name));
        E::from(io::Error::new(io::ErrorKind::ConnectionReset, text))
    };
    perform(name, |owner| async move {
        let instance = owner.as_ref().and_then(|owner| owner.instance.as_ref());
        let lost = match instance.map(|instance| instance.ask(name, Exposure::WRAPPED)) {
            None | Some(Answer::Works) => None,
            Some(Answer::IsLost(struck)) => Some(struck),
            Some(Answer::Fails) => return Err(mishap("it was refused")),
            Some(Answer::IsDown) => {
                return Err(mishap(&format!("{} is down", Name(dependency_of(name)))));
            }
        };
        let outcome = future.await;
        if let (Some(owner), Err(error)) = (&owner, &outcome) {
            owner.note_error(name, error);
        }
        let Some((owner, struck)) = owner.zip(lost) else {
            return outcome;
        };
        owner.simulation.begin(struck);
        Err(mishap("no answer came"))
    })
    .await
}

/// Whose code an effect is in.
#[derive(Clone)]
struct Owner {
    simulation: Arc<Simulation>,
    /// `None` in the scenario's own.
    instance: Option<Arc<Instance>>,
}

impl Owner {
    fn find(effect: &str) -> Option<Self> {
        let owner =
            GroupHandle::current_owner().and_then(|owner| match owner.downcast::<Instance>() {
                Ok(instance) => Some(Self {
                    simulation: Arc::clone(&instance.simulation),
                    instance: Some(instance),
                }),
                Err(owner) => Some(Self {
                    simulation: owner.downcast().ok()?,
                    instance: None,
                }),
            });
        if owner.is_none() {
            current_run()?.fail(Failure::UnownedEffect(effect.to_owned()));
        }
        owner
    }

    fn note_error(&self, effect: &str, error: &impl Display) {
        let effect = Name(effect);
        self.simulation.record().clues.effect_error = Some(format!("{effect}: {error}"));
        if let Some(instance) = &self.instance {
            let error = excerpt(error.to_string(), 100);
            instance.tell(job::current(), || format!("sees {effect} fail: {error}"));
        }
    }
}

/// Makes the step, and then runs `act`: in its turn, if it is real I/O.
async fn perform<F: Future>(name: &str, act: impl FnOnce(Option<Owner>) -> F) -> F::Output {
    let Some(owner) = Owner::find(name) else {
        return act(None).await;
    };
    let Owner {
        simulation,
        instance,
    } = &owner;
    // An effect inside another has the turn already.
    let Some(io) = (simulation.real_io.as_ref()).filter(|_| !IS_IN_REAL_EFFECT.get()) else {
        let Some(instance) = instance else {
            return act(Some(owner)).await;
        };
        let crash = instance.step(name, Exposure::WRAPPED).await;
        let work = act(Some(owner.clone())).inspect(|_| instance.note_input());
        let Some(crash) = crash else {
            return work.await;
        };
        // A crash runs no destructor, and to keep the output would take `Send` away.
        work.map(std::mem::forget).await;
        return instance.die_of(crash).await;
    };
    let in_turn = runtime::hold(async {
        let (mut turn, mut crash) = (io.take_turn().await, None);
        if let Some(instance) = instance {
            let pause = instance.begin_step(name, Exposure::WRAPPED).await;
            crash = pause.crash_afterwards;
            if let Some(setback) = pause.setback {
                drop(turn);
                setback.await;
                turn = io.take_turn().await;
            }
            instance.end_step(name).await;
        }
        let is_any_slow = || simulation.record().conditions.has(Mishap::Slow);
        let effect = marked_as_real(act(Some(owner.clone())));
        let work = turn.run(name, is_any_slow, effect).inspect(|_| {
            instance.iter().for_each(|it| it.note_input());
            // Those of a poller go on whether or not the run is stuck.
            if instance.as_ref().is_none_or(|it| it.has_a_job()) {
                simulation.progress.count_effect();
            }
        });
        let Some((instance, crash)) = instance.as_ref().zip(crash) else {
            return work.await;
        };
        work.map(drop).await;
        instance.die_of(crash).await
    });
    // Boxed, so that production code does not carry the room for it.
    Box::pin(in_turn).await
}

async fn marked_as_real<F: Future>(future: F) -> F::Output {
    struct Unmark;

    impl Drop for Unmark {
        fn drop(&mut self) {
            IS_IN_REAL_EFFECT.set(false);
        }
    }

    let mut future = pin!(future);
    poll_fn(|cx| {
        IS_IN_REAL_EFFECT.set(true);
        let _even_in_a_panic = Unmark;
        future.as_mut().poll(cx)
    })
    .await
}
