//! Takes each sample in a new process, whose allocator is as cold as a test's.
//!
//! Arguments choose the workloads whose names contain them. `SAMPLES` sets how many are taken.

use std::process::Command;
use std::time::{Duration, Instant};

const CHILD: &str = "BENCH_WORKLOAD";

pub struct Workload {
    pub name: &'static str,
    /// How many things it does. The time is given for one of them.
    pub count: usize,
    pub run: fn(usize) -> Duration,
}

pub const fn workload(name: &'static str, count: usize, run: fn(usize) -> Duration) -> Workload {
    Workload { name, count, run }
}

/// What `work` makes is freed within the time.
pub fn time(runtime: &tokio::runtime::Runtime, work: impl Future) -> Duration {
    let start = Instant::now();
    drop(std::hint::black_box(runtime.block_on(work)));
    start.elapsed()
}

pub fn one_thread(paused: bool) -> tokio::runtime::Runtime {
    let mut builder = tokio::runtime::Builder::new_current_thread();
    builder.enable_time().start_paused(paused).build().unwrap()
}

/// Prints each workload's median time, and its ratio to the first that is run.
pub fn main(workloads: &[Workload]) {
    if let Ok(index) = std::env::var(CHILD) {
        let Workload { count, run, .. } = workloads[index.parse::<usize>().unwrap()];
        return println!("{}", run(count).as_nanos() as f64 / count as f64);
    }
    let filters = Vec::from_iter(std::env::args().skip(1).filter(|a| !a.starts_with('-')));
    let is_chosen = |name: &str| filters.is_empty() || filters.iter().any(|f| name.contains(f));
    let chosen = Vec::from_iter((0..workloads.len()).filter(|&i| is_chosen(workloads[i].name)));
    let rounds = std::env::var("SAMPLES").map_or(15, |count| count.parse().unwrap());

    // Round by round, so that a slow spell of the machine falls on every workload alike.
    let mut samples = vec![Vec::new(); chosen.len()];
    for _ in 0..rounds {
        for (samples, &index) in samples.iter_mut().zip(&chosen) {
            samples.push(sample(index));
        }
    }
    let mut first = None;
    for (samples, &index) in samples.iter_mut().zip(&chosen) {
        samples.sort_by(f64::total_cmp);
        let (median, Workload { name, count, .. }) = (samples[rounds / 2], &workloads[index]);
        let ratio = median / *first.get_or_insert(median);
        println!(
            "{name:28} {count:>9} {median:>10.0} ns {ratio:>7.2}x   least {:.0}",
            samples[0]
        );
    }
}

fn sample(index: usize) -> f64 {
    let mut child = Command::new(std::env::current_exe().unwrap());
    let output = child.env(CHILD, index.to_string()).output().unwrap();
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    String::from_utf8_lossy(&output.stdout)
        .trim()
        .parse()
        .unwrap()
}
