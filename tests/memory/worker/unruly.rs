//! Handlers that panic in odd places, or never let go of the task.

use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll};

use membroker::{Envelope, JobError, runtime};

use super::{drain, in_paused_with_panics, reasons, worker};
use crate::support::*;

#[derive(Debug)]
enum Nasty {
    PanicsWhenShown,
    PanicsWhenDropped,
}

impl fmt::Display for Nasty {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::PanicsWhenShown => panic!("no words"),
            Self::PanicsWhenDropped => f.write_str("nasty"),
        }
    }
}

impl std::error::Error for Nasty {}

impl Drop for Nasty {
    fn drop(&mut self) {
        assert!(matches!(self, Self::PanicsWhenShown), "no goodbye");
    }
}

#[test]
fn an_error_that_panics_when_it_is_shown_or_dropped_costs_its_job_alone() {
    in_paused_with_panics(async |backend| {
        publish(&backend, &["shown", "dropped", "a"]).await;
        let worker = worker(&backend, 1).max_attempts(2);
        let worker = worker.on_dead_letter(async |job, _| match &*text(&job) {
            "shown" => Err(Nasty::PanicsWhenDropped.into()),
            _ => Err(Nasty::PanicsWhenShown.into()),
        });
        let handler = async |job: Envelope| match &*text(&job) {
            "shown" => Err(Nasty::PanicsWhenShown.into()),
            "dropped" => Err(Nasty::PanicsWhenDropped.into()),
            _ => Ok(()),
        };
        drain(&backend, worker, handler).await;
        assert_eq!(texts(backend.succeeded("q")), ["a"]);
        let mut reasons = reasons(&backend);
        reasons.sort();
        assert_eq!(
            reasons,
            [
                "dropped: nasty; `on_dead_letter` failed too: its error panicked: no words",
                "shown: its error panicked: no words; `on_dead_letter` failed too: nasty",
            ]
        );
    });
}

struct PanicsWhenDropped {
    is_ready: bool,
    _nasty: Nasty,
}

fn nasty_future(is_ready: bool) -> PanicsWhenDropped {
    let _nasty = Nasty::PanicsWhenDropped;
    PanicsWhenDropped { is_ready, _nasty }
}

impl Future for PanicsWhenDropped {
    type Output = Result<(), JobError>;

    fn poll(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<Self::Output> {
        match self.is_ready {
            true => Poll::Ready(Err(JobError::permanent("no"))),
            false => Poll::Pending,
        }
    }
}

#[test]
fn a_handler_or_hook_that_panics_when_the_grace_drops_it_costs_no_job() {
    in_paused_with_panics(async |backend| {
        publish(&backend, &["hangs", "hangs", "fails"]).await;
        let worker = worker(&backend, 3).grace(SECOND);
        let worker = worker.on_dead_letter(|_, _| nasty_future(false));
        let handler = async |job: Envelope| match &*text(&job) {
            "hangs" => nasty_future(false).await,
            _ => Err(JobError::permanent("no")),
        };
        (worker.run_until(runtime::sleep(SECOND), handler).await).unwrap();
        let given_back = marks(&ready(&mut consume(&backend, 0).await));
        assert_eq!(given_back, ["hangs", "hangs", "fails"]);
    });
}

#[test]
fn a_handler_that_panics_when_it_is_dropped_after_its_end_or_time_out_has_failed() {
    for (is_ready, limit) in [(true, None), (true, Some(SECOND)), (false, Some(SECOND))] {
        in_paused_with_panics(async |backend| {
            publish(&backend, &["a"]).await;
            let mut worker = worker(&backend, 1).max_attempts(1);
            if let Some(limit) = limit {
                worker = worker.timeout(limit);
            }
            drain(&backend, worker, |_| nasty_future(is_ready)).await;
            assert_eq!(reasons(&backend), ["a: the handler panicked: no goodbye"]);
        });
    }
}

#[cfg(feature = "tokio")]
mod on_tokio {
    use std::cell::Cell;
    use std::pin::pin;

    use futures::FutureExt;
    use futures::future::select;
    use tokio::runtime::{Builder, Runtime};
    use tokio::sync::oneshot;
    use tokio::task::coop::consume_budget;

    use super::*;

    /// They order the wake-ups of a task that has used up its budget in different ways.
    fn runtimes() -> [Runtime; 2] {
        [Builder::new_current_thread(), Builder::new_multi_thread()]
            .map(|mut builder| builder.enable_time().build().unwrap())
    }

    async fn stay_busy() -> Result<(), JobError> {
        loop {
            consume_budget().await;
        }
    }

    #[test]
    fn no_job_starts_after_a_stop_though_a_handler_has_used_up_the_budget() {
        for runtime in runtimes() {
            let (backend, started) = (manual().build(), Cell::new(0));
            let (stop, stopped) = oneshot::channel::<()>();
            let stop = Cell::new(Some(stop));
            let handler = |_| {
                started.set(started.get() + 1);
                stop.take();
                stay_busy()
            };
            let worker = worker(&backend, 16).grace(MILLI);
            runtime.block_on(in_time(async {
                publish(&backend, &["a"; 16]).await;
                worker.run_until(stopped.map(drop), handler).await.unwrap();
            }));
            assert_eq!(started.get(), 1);
        }
    }

    #[test]
    fn nor_does_one_if_a_neighbour_in_the_task_always_uses_it_up() {
        for runtime in runtimes() {
            let backend = manual().build();
            let (stop, stopped) = oneshot::channel::<()>();
            let stop = Cell::new(Some(stop));
            let handler = |_| {
                stop.take();
                async { Ok(()) }
            };
            let work = worker(&backend, 16).run_until(stopped.map(drop), handler);
            runtime.block_on(in_time(async {
                publish(&backend, &["a"; 16]).await;
                select(pin!(stay_busy()), pin!(work)).await;
            }));
            assert_eq!(backend.stats("q").succeeded, 1);
        }
    }

    #[test]
    fn busy_handlers_starve_neither_a_hook_nor_another_handler() {
        async fn work_a_little() -> Result<(), JobError> {
            for _ in 0..1_000 {
                consume_budget().await;
            }
            Ok(())
        }
        for runtime in runtimes() {
            let backend = manual().build();
            let worker = worker(&backend, 16).grace(MILLI);
            let worker = worker.on_dead_letter(|_, _| work_a_little());
            let handler = async |job: Envelope| match &*text(&job) {
                "busy" => stay_busy().await,
                "bad" => Err(JobError::permanent("no")),
                _ => work_a_little().await,
            };
            runtime.block_on(in_time(async {
                publish(&backend, &["busy", "bad", "a", "busy"]).await;
                let done = backend.wait_until(|backend| backend.stats("q").in_flight == 2);
                let work = worker.run_until(done.map(Result::unwrap), handler);
                work.await.unwrap();
            }));
            let stats = backend.stats("q");
            assert_eq!((stats.succeeded, stats.dead_lettered), (1, 1));
        }
    }
}
