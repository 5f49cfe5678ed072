//! Lets the code that polls a future own the tasks and the holds that the future starts.

use std::any::Any;
use std::cell::RefCell;
use std::sync::Arc;

use futures::future::BoxFuture;

use super::Hold;

pub(crate) trait Group: Send + Sync {
    /// A panic in the task is the group's to deal with.
    fn spawn(&self, task: BoxFuture<'static, ()>);

    fn own(&self, hold: &Arc<Hold>);

    fn as_any(&self) -> &dyn Any;
}

thread_local! {
    static CURRENT: RefCell<Option<Arc<dyn Group>>> = const { RefCell::new(None) };
}

pub(crate) fn current() -> Option<Arc<dyn Group>> {
    CURRENT.try_with(|current| current.borrow().clone()).ok()?
}

/// Makes `group` the current one until the guard is dropped.
pub(crate) fn enter(group: Option<Arc<dyn Group>>) -> impl Drop {
    struct Restore(Option<Arc<dyn Group>>);

    impl Drop for Restore {
        fn drop(&mut self) {
            let _ = CURRENT.try_with(|current| current.replace(self.0.take()));
        }
    }

    Restore(
        CURRENT
            .try_with(|current| current.replace(group))
            .ok()
            .flatten(),
    )
}
