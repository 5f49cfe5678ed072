//! `runtime::paused`, and the functions that follow it.

mod backend;
mod functions;
mod scheduling;

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use membroker::runtime;

use crate::support::*;

/// Runs a test in `paused` under each executor, and gives what it returned under each.
fn on_each_executor<T: Send + 'static, F>(test: impl Fn() -> F) -> Vec<T>
where
    F: Future<Output = T> + Send + 'static,
{
    let run = || in_time(runtime::paused(test()));
    let mut builder = tokio::runtime::Builder::new_multi_thread();
    let threads = builder.worker_threads(2).build().unwrap();
    let mut builder = tokio::runtime::Builder::new_current_thread();
    let one_thread = builder.enable_time().build().unwrap();
    vec![
        futures::executor::block_on(run()),
        async_std::task::block_on(async_std::task::spawn(run())),
        smol::block_on(smol::spawn(run())),
        one_thread.block_on(run()),
        one_thread.block_on(one_thread.spawn(run())).unwrap(),
        threads.block_on(threads.spawn(run())).unwrap(),
        paused_runtime().block_on(run()),
    ]
}

/// What happened, and when on the runtime's clock.
#[derive(Clone)]
struct Log {
    start: Instant,
    lines: Arc<Mutex<Vec<(Duration, String)>>>,
}

impl Log {
    fn new() -> Self {
        Self {
            start: runtime::now(),
            lines: Arc::default(),
        }
    }

    fn add(&self, what: impl ToString) {
        let line = (runtime::now() - self.start, what.to_string());
        self.lines.lock().unwrap().push(line);
    }

    fn lines(&self) -> Vec<(Duration, String)> {
        self.lines.lock().unwrap().clone()
    }

    #[cfg(feature = "tokio")]
    fn order(&self) -> String {
        self.lines().into_iter().map(|(_, what)| what).collect()
    }
}
