//! Seeds for a worker's jitter. In a test they count up from 0, so that each run is the same.
//! In production they are random, so that processes differ.

use std::cell::Cell;

use crate::Uuid;
use crate::runtime::ambient::{self, RuntimeId};

thread_local! {
    /// `None` until a test's clock has been seen on this thread.
    static NEXT: Cell<Option<u64>> = const { Cell::new(None) };
    /// Tokio can pause only a runtime that has one thread.
    static PAUSED_TOKIO: Cell<Option<RuntimeId>> = const { Cell::new(None) };
}

pub(crate) fn random() -> u64 {
    Uuid::new_v4().as_u64_pair().1
}

pub(crate) fn note_test_clock() {
    NEXT.set(Some(0));
}

/// For a backend that has no seeds of its own, such as one that wraps another.
pub(crate) fn next() -> u64 {
    if let Some(seed) = ambient::next_paused_seed() {
        return seed;
    }
    let runtime = Some(ambient::read().runtime);
    if ambient::is_paused_tokio() && PAUSED_TOKIO.replace(runtime) != runtime {
        note_test_clock();
    }
    (NEXT.replace(NEXT.get().map(|seed| seed + 1))).unwrap_or_else(random)
}
