//! The locks of a backend and of a paused runtime. The library's own unit tests let shuttle choose
//! who gets them.

#[cfg(not(test))]
pub(crate) use std::sync::{Mutex, MutexGuard};

#[cfg(test)]
pub(crate) use shuttle::sync::{Mutex, MutexGuard};

/// Runs `scenario` under many schedules. A lost wake-up leaves all its tasks blocked, which shuttle
/// reports as a deadlock, with the schedule to replay it.
#[cfg(test)]
pub(crate) fn interleave<F: Future<Output = ()> + 'static>(scenario: fn() -> F) {
    use shuttle::future::block_on;
    use shuttle::scheduler::{PctScheduler, RandomScheduler};
    use shuttle::{Config, Runner};

    const SEED: u64 = 1;
    const SCHEDULES: usize = 1_000;

    println!("seed {SEED}");
    let mut config = Config::new();
    config.stack_size = 1 << 20;
    config.failure_persistence = shuttle::FailurePersistence::Print;
    let random = RandomScheduler::new_from_seed(SEED, SCHEDULES);
    Runner::new(random, config.clone()).run(move || block_on(scenario()));
    let few_preemptions = PctScheduler::new_from_seed(SEED, 3, SCHEDULES);
    Runner::new(few_preemptions, config).run(move || block_on(scenario()));
}
