//! The runtime that a caller is in.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Instant;

use super::{Runtime, paused};

/// Tells runtimes apart.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum RuntimeId {
    /// None that can be detected, so the [`fallback`] serves.
    Fallback,
    #[cfg(feature = "tokio")]
    Tokio(tokio::runtime::Id),
    /// A paused runtime, by its number; or 0 for an adapter that the user chose.
    Own(u64),
}

/// A runtime, and the time on its clock.
#[derive(Clone, Copy)]
pub(crate) struct Reading {
    pub runtime: RuntimeId,
    pub now: Instant,
}

pub(crate) fn read() -> Reading {
    if let Some(scheduler) = paused::current() {
        return Reading {
            runtime: RuntimeId::Own(scheduler.number),
            now: scheduler.time(),
        };
    }
    #[cfg(feature = "tokio")]
    if let Ok(handle) = tokio::runtime::Handle::try_current() {
        return Reading {
            runtime: RuntimeId::Tokio(handle.id()),
            now: tokio::time::Instant::now().into_std(),
        };
    }
    Reading {
        runtime: RuntimeId::Fallback,
        now: Instant::now(),
    }
}

/// The adapter for the runtime that [`read`] names.
pub(crate) fn adapter() -> Arc<dyn Runtime> {
    if let Some(scheduler) = paused::current() {
        return scheduler.adapter();
    }
    #[cfg(feature = "tokio")]
    if let Ok(handle) = tokio::runtime::Handle::try_current() {
        return Arc::new(super::Tokio::from(handle));
    }
    fallback()
}

/// The adapter that works anywhere. Its clock is `Instant::now`.
pub(crate) fn fallback() -> Arc<dyn Runtime> {
    #[cfg(feature = "async-std")]
    return Arc::new(super::AsyncStd);
    #[cfg(not(feature = "async-std"))]
    return Arc::new(super::Portable);
}

/// Counts up from 0 in each paused runtime.
pub(crate) fn next_paused_seed() -> Option<u64> {
    Some(paused::current()?.seeds.fetch_add(1, Ordering::Relaxed))
}

pub(crate) fn is_tokio() -> bool {
    !matches!(read().runtime, RuntimeId::Fallback | RuntimeId::Own(_))
}

pub(crate) fn is_paused_tokio() -> bool {
    is_tokio() && is_paused(&*adapter())
}

/// Tokio does not tell, so see whether the clock stands still while the real one ticks. That takes
/// one tick of the real clock, which is at most a microsecond.
pub(crate) fn is_paused(runtime: &dyn Runtime) -> bool {
    let before = runtime.now();
    let real = Instant::now();
    while Instant::now() == real {
        std::hint::spin_loop();
    }
    runtime.now() == before
}

/// A later task has a greater one.
#[cfg(feature = "tokio")]
pub(crate) type TaskId = tokio::task::Id;
#[cfg(not(feature = "tokio"))]
pub(crate) type TaskId = std::convert::Infallible;

/// The task of tokio's that the caller is in, with its runtime.
pub(crate) fn tokio_task() -> Option<(RuntimeId, TaskId)> {
    #[cfg(feature = "tokio")]
    if let Ok(handle) = tokio::runtime::Handle::try_current() {
        return Some((RuntimeId::Tokio(handle.id()), tokio::task::try_id()?));
    }
    None
}

/// One that does nothing, on the caller's tokio runtime. It tells earlier tasks from later ones.
pub(crate) fn new_tokio_task() -> Option<(RuntimeId, TaskId)> {
    #[cfg(feature = "tokio")]
    if let Ok(handle) = tokio::runtime::Handle::try_current() {
        return Some((RuntimeId::Tokio(handle.id()), handle.spawn(async {}).id()));
    }
    None
}
