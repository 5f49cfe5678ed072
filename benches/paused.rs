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
        workload("a million sleeps", SLEEPS, |sleeps| sleepers(1, sleeps)),
        workload("tasks that sleep once", 1_000, |tasks| sleepers(tasks, 1)),
        workload("tasks that sleep once", 100_000, |tasks| sleepers(tasks, 1)),
        workload("tasks that sleep 10 times", 1_000, |tasks| {
            sleepers(tasks, 10)
        }),
        workload("tasks that sleep 10 times", 100_000, |tasks| {
            sleepers(tasks, 10)
        }),
    ]);
}

fn on_tokio(sleeps: usize) -> Duration {
    time(&one_thread(true), async {
        for _ in 0..sleeps {
            tokio::time::sleep(MILLI).await;
        }
    })
}

/// Each sleep has a random length.
fn sleepers(tasks: usize, sleeps: usize) -> Duration {
    let sleeper = |seed| async move {
        let mut rng = fastrand::Rng::with_seed(seed as u64);
        for _ in 0..sleeps {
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
