//! Runs the policy against a simulated broker, under random faults, and checks what it promises.
//!
//! `WORKER_SEEDS` sets how many runs each test makes, and `WORKER_FIRST_SEED` where they begin.

mod broker;
mod checks;
mod plan;
mod world;

use self::plan::{Plan, Size};
use self::world::World;
use crate::cooperation::turns::Turns;

fn run_many(size: Size) {
    let setting = |name, default| std::env::var(name).map_or(default, |n| n.parse().unwrap());
    let first: u64 = setting("WORKER_FIRST_SEED", 0);
    for seed in first..first + setting("WORKER_SEEDS", 50) {
        let mut random = fastrand::Rng::with_seed(seed);
        let plan = Plan::new(size, &mut random);
        let turns = Vec::from_iter((0..size.processes).map(|_| Turns::default()));
        let run = || World::new(&plan, &turns, random).run();
        let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(run));
        assert!(outcome.is_ok(), "seed {seed}: {:#?}", plan.setting);
    }
}

#[test]
fn one_worker_keeps_its_promises_under_random_faults() {
    run_many(Size {
        processes: 1,
        queues: 1,
        workers_per_queue: 1,
    });
}

#[test]
fn a_process_with_three_queues_keeps_its_promises_under_random_faults() {
    run_many(Size {
        processes: 1,
        queues: 3,
        workers_per_queue: 1,
    });
}

#[test]
fn a_fleet_keeps_its_promises_under_random_faults() {
    run_many(Size {
        processes: 3,
        queues: 2,
        workers_per_queue: 1,
    });
}

#[test]
fn workers_that_share_their_queues_keep_their_promises_under_random_faults() {
    run_many(Size {
        processes: 1,
        queues: 2,
        workers_per_queue: 3,
    });
}
