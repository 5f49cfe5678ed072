//! Runs too long for CI, each on nodes of its own. Some measure this process, so run them one at
//! a time.

mod cluster;
mod mending;
mod redrive;
mod repeated;
mod soak;
mod upgrade;

use std::alloc::System;

use stats_alloc::{INSTRUMENTED_SYSTEM, StatsAlloc};

#[global_allocator]
static ALLOCATOR: &StatsAlloc<System> = &INSTRUMENTED_SYSTEM;

fn heap_bytes() -> usize {
    let stats = ALLOCATOR.stats();
    stats
        .bytes_allocated
        .saturating_sub(stats.bytes_deallocated)
}
