use std::sync::{Mutex, MutexGuard, PoisonError};

/// Ignores poisoning, since a drop must get through even after a panic under the lock.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
