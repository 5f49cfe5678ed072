//! Keeps the runs that only repeat a failure from printing its panic again.

use std::cell::Cell;
use std::panic;
use std::sync::Once;

thread_local! {
    static IS_MUTED: Cell<bool> = const { Cell::new(false) };
}

/// Until the guard is dropped, a panic on this thread prints nothing. Every other panic still goes
/// to the hook that the program had.
pub(super) fn mute_panics() -> impl Drop {
    static WRAP_THE_HOOK: Once = Once::new();
    struct Restore(bool);

    impl Drop for Restore {
        fn drop(&mut self) {
            IS_MUTED.set(self.0);
        }
    }

    WRAP_THE_HOOK.call_once(|| {
        let hook = panic::take_hook();
        panic::set_hook(Box::new(move |info| {
            if !IS_MUTED.get() {
                hook(info);
            }
        }));
    });
    Restore(IS_MUTED.replace(true))
}
