//! Runs the policy against a simulated broker, under random faults, and checks what it promises.
//!
//! `WORKER_SEEDS` sets how many runs each test makes, and `WORKER_FIRST_SEED` where they begin.

mod broker;
mod checks;
mod fleet;
mod network;
mod plan;
mod worker;

use self::fleet::Fleet;
use self::plan::{Plan, Size};

fn run_many(size: Size) {
    let setting = |name, default| std::env::var(name).map_or(default, |n| n.parse().unwrap());
    let first: u64 = setting("WORKER_FIRST_SEED", 0);
    for seed in first..first + setting("WORKER_SEEDS", 40) {
        let mut random = fastrand::Rng::with_seed(seed);
        let plan = Plan::new(size, &mut random);
        let run = || Fleet::new(&plan, random).run();
        let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(run));
        assert!(outcome.is_ok(), "seed {seed}: {:#?}", plan.setting);
    }
}

fn fleet_of(processes: usize) -> Size {
    Size {
        processes,
        queues: 1,
        workers_per_queue: 1,
    }
}

#[test]
fn one_worker_keeps_its_promises_under_random_faults() {
    run_many(fleet_of(1));
}

#[test]
fn a_fleet_of_three_keeps_its_promises_under_random_faults() {
    run_many(fleet_of(3));
}

#[test]
fn a_fleet_of_twenty_keeps_its_promises_under_random_faults() {
    run_many(fleet_of(20));
}

#[test]
fn workers_that_share_a_process_and_its_queues_keep_their_promises_under_random_faults() {
    run_many(Size {
        processes: 1,
        queues: 3,
        workers_per_queue: 2,
    });
}
