//! Which paused runtime, if any, this thread is polling.

use std::cell::RefCell;
use std::sync::Arc;

use super::scheduler::Scheduler;

struct Entered {
    scheduler: Arc<Scheduler>,
    /// The tokio runtime around it. Any other is inside it, and so comes first.
    tokio: TokioId,
}

#[cfg(feature = "tokio")]
type TokioId = Option<tokio::runtime::Id>;
#[cfg(not(feature = "tokio"))]
type TokioId = Option<std::convert::Infallible>;

fn tokio_id() -> TokioId {
    #[cfg(feature = "tokio")]
    return Some(tokio::runtime::Handle::try_current().ok()?.id());
    #[cfg(not(feature = "tokio"))]
    return None;
}

thread_local! {
    static CURRENT: RefCell<Option<Entered>> = const { RefCell::new(None) };
}

pub(in crate::runtime) fn current() -> Option<Arc<Scheduler>> {
    let innermost = |current: &RefCell<Option<Entered>>| {
        let current = current.borrow();
        let entered = current
            .as_ref()
            .filter(|entered| entered.tokio == tokio_id())?;
        Some(Arc::clone(&entered.scheduler))
    };
    CURRENT.try_with(innermost).ok()?
}

/// Makes `scheduler` the current one until the guard is dropped.
pub(super) fn enter(scheduler: &Arc<Scheduler>) -> impl Drop + use<> {
    struct Restore(Option<Entered>);

    impl Drop for Restore {
        fn drop(&mut self) {
            let _ = CURRENT.try_with(|current| current.replace(self.0.take()));
        }
    }

    let entered = Entered {
        scheduler: Arc::clone(scheduler),
        tokio: tokio_id(),
    };
    Restore(
        CURRENT
            .try_with(|current| current.replace(Some(entered)))
            .ok()
            .flatten(),
    )
}
