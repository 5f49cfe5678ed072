//! The cost of a sleep in `runtime::paused`, beside paused tokio.

mod support;

use std::time::Duration;

use membroker::runtime;
use support::{one_thread, time, workload};

const MILLI: Duration = Duration::from_millis(1);
const SLEEPS: usize = 1_000_000;

fn main() {
    support::main(&[
        workload("paused tokio", SLEEPS, on_tokio),
        workload("1 task", SLEEPS, |_| sleepers(1)),
        workload("1,000 tasks", SLEEPS, |_| sleepers(1_000)),
        workload("100,000 tasks", SLEEPS, |_| sleepers(100_000)),
    ]);
}

fn on_tokio(sleeps: usize) -> Duration {
    time(&one_thread(true), async {
        for _ in 0..sleeps {
            tokio::time::sleep(MILLI).await;
        }
    })
}

/// The tasks share the sleeps out, each of a random length.
fn sleepers(tasks: usize) -> Duration {
    let sleeper = |seed| async move {
        let mut rng = fastrand::Rng::with_seed(seed as u64);
        for _ in 0..SLEEPS / tasks {
            runtime::sleep(MILLI * rng.u32(1..=60_000)).await;
        }
    };
    let run = runtime::paused(async {
        for task in Vec::from_iter((0..tasks).map(|seed| runtime::spawn(sleeper(seed)))) {
            task.await;
        }
    });
    time(&one_thread(false), run)
}
