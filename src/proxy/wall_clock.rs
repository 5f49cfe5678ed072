//! Makes `SystemTime::now()` show the test's date, and with it chrono, time and jiff.
//!
//! They all ask the C library's `clock_gettime`. A program that defines that name itself gets its own
//! function. This is the crate's only `unsafe`.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use crate::runtime::Calendar;

/// False on other platforms, and where the linker has chosen the C library's function.
pub(super) fn can_be_set() -> bool {
    let calendar = Calendar::ticking_from(UNIX_EPOCH);
    calendar.put_in_force();
    let shown = SystemTime::now();
    calendar.withdraw();
    shown < UNIX_EPOCH + Duration::from_secs(86_400)
}

// A static C library cannot be asked for the function that this one hides.
#[cfg(any(
    target_os = "macos",
    all(target_os = "linux", not(target_feature = "crt-static"))
))]
#[allow(unsafe_code)]
mod replacement {
    use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};

    use libc::{c_int, c_void, clockid_t, timespec};

    use super::{Calendar, UNIX_EPOCH};

    type ClockGettime = unsafe extern "C" fn(clockid_t, *mut timespec) -> c_int;

    /// Only the date is changed. The library's own watchdogs need the monotonic clock to be real.
    ///
    /// # Safety
    ///
    /// As for the C library's: `time` can be written to.
    #[unsafe(no_mangle)]
    unsafe extern "C" fn clock_gettime(clock: clockid_t, time: *mut timespec) -> c_int {
        let date = (clock == libc::CLOCK_REALTIME).then(Calendar::wall_time);
        let Some(date) = date.and_then(|date| date?.duration_since(UNIX_EPOCH).ok()) else {
            // SAFETY: the caller's arguments are handed on as they are.
            return unsafe { the_systems()(clock, time) };
        };
        // SAFETY: the caller has promised that it can be written to.
        unsafe {
            (*time).tv_sec = date.as_secs() as _;
            (*time).tv_nsec = date.subsec_nanos() as _;
        }
        0
    }

    fn the_systems() -> ClockGettime {
        // No lock, since an allocator or a signal handler may ask for the time.
        static FOUND: AtomicPtr<c_void> = AtomicPtr::new(std::ptr::null_mut());
        if FOUND.load(Relaxed).is_null() {
            // SAFETY: the name is a C string.
            let found = unsafe { libc::dlsym(libc::RTLD_NEXT, c"clock_gettime".as_ptr()) };
            FOUND.store(found, Relaxed);
        }
        // SAFETY: it is null, or the C library's function of that name, which has this type.
        let found: Option<ClockGettime> = unsafe { std::mem::transmute(FOUND.load(Relaxed)) };
        found.expect("the C library has `clock_gettime`")
    }
}
