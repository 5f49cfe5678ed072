//! The panic hook. It sees a panic in a task of tokio's, and keeps the runs that only repeat a failure
//! from printing it again. Every other panic goes to the hook that the program had.

use std::cell::Cell;
use std::ops::Range;
use std::panic;
use std::sync::{Arc, Mutex, Weak};

use super::task_group::GroupHandle;
use crate::runtime::ambient::{self, RuntimeId, TaskId};
use crate::runtime::group;
use crate::support::locking::lock;
use crate::support::text::panic_message;

/// The runs in progress, in all tests.
static RUNS: Mutex<Vec<Arc<Post>>> = Mutex::new(Vec::new());

thread_local! {
    static IS_MUTED: Cell<bool> = const { Cell::new(false) };
}

pub(super) struct TaskPanic {
    pub message: String,
    pub is_of_an_earlier_run: bool,
}

/// What a search keeps from run to run.
pub(in crate::explore) struct Panics {
    pub are_muted: bool,
    first_task: Option<TaskId>,
}

impl Panics {
    pub fn new() -> Self {
        // The hook owns this, so it goes if the program sets a hook of its own.
        static HOOK: Mutex<Weak<()>> = Mutex::new(Weak::new());
        let mut installed = lock(&HOOK);
        if installed.strong_count() == 0 {
            let (token, hook) = (Arc::new(()), panic::take_hook());
            *installed = Arc::downgrade(&token);
            panic::set_hook(Box::new(move |info| {
                let _owned = &token;
                if !(report_to_its_run(info) | IS_MUTED.get()) {
                    hook(info);
                }
            }));
        }
        Self {
            are_muted: false,
            first_task: None,
        }
    }
}

struct Post {
    runtime: RuntimeId,
    /// The tasks that were spawned since the search began, and before the run did.
    earlier_runs: Option<Range<TaskId>>,
    is_muted: bool,
    root: Arc<GroupHandle>,
    seen: Mutex<Vec<TaskPanic>>,
}

/// Says whether the panic is muted. The run judges it later, since it may have come under any lock.
fn report_to_its_run(info: &panic::PanicHookInfo<'_>) -> bool {
    // A group catches the panics of its own tasks.
    let Some((runtime, task)) = ambient::tokio_task().filter(|_| group::current().is_none()) else {
        return false;
    };
    let (mut is_muted, runs) = (false, lock(&RUNS).clone());
    for run in runs.iter().filter(|run| run.runtime == runtime) {
        let place = info.location().map(|place| format!("\nat {place}"));
        lock(&run.seen).push(TaskPanic {
            message: panic_message(info.payload()) + &place.unwrap_or_default(),
            is_of_an_earlier_run: (run.earlier_runs.as_ref()).is_some_and(|it| it.contains(&task)),
        });
        run.root.wake();
        is_muted |= run.is_muted;
    }
    is_muted
}

/// Collects the panics of the tasks on a run's tokio runtime, until it is dropped.
pub(super) struct Lookout(Arc<Post>);

impl Lookout {
    pub fn post(panics: &mut Panics, root: &Arc<GroupHandle>) -> Self {
        let (runtime, newest) = ambient::new_tokio_task().unzip();
        let post = Arc::new(Post {
            runtime: runtime.unwrap_or(RuntimeId::Fallback),
            earlier_runs: newest.map(|newest| *panics.first_task.get_or_insert(newest)..newest),
            is_muted: panics.are_muted,
            root: Arc::clone(root),
            seen: Mutex::default(),
        });
        lock(&RUNS).push(Arc::clone(&post));
        Self(post)
    }

    pub fn take(&self) -> Vec<TaskPanic> {
        std::mem::take(&mut lock(&self.0.seen))
    }

    /// If the run is muted, so is this thread until the guard is dropped.
    pub fn mute_this_thread(&self) -> impl Drop + use<> {
        struct Restore(bool);

        impl Drop for Restore {
            fn drop(&mut self) {
                IS_MUTED.set(self.0);
            }
        }

        Restore(IS_MUTED.replace(self.0.is_muted))
    }
}

impl Drop for Lookout {
    fn drop(&mut self) {
        lock(&RUNS).retain(|run| !Arc::ptr_eq(run, &self.0));
    }
}
