//! Lets a worker say which job's handler it is polling, so that the explorer can tell jobs apart.

use std::cell::Cell;
use std::future::poll_fn;
use std::pin::Pin;

use crate::{Envelope, Uuid};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct JobMark {
    pub id: Uuid,
    pub attempt: u32,
}

impl From<&Envelope> for JobMark {
    fn from(&Envelope { id, attempt, .. }: &Envelope) -> Self {
        Self { id, attempt }
    }
}

thread_local! {
    static CURRENT: Cell<Option<JobMark>> = const { Cell::new(None) };
}

pub(crate) fn current() -> Option<JobMark> {
    CURRENT.get()
}

/// Makes `job` the current one whenever `future` is polled.
pub(crate) fn marked<F: Future + Unpin>(
    job: JobMark,
    mut future: F,
) -> impl Future<Output = F::Output> + Unpin {
    struct Restore(Option<JobMark>);

    impl Drop for Restore {
        fn drop(&mut self) {
            CURRENT.set(self.0);
        }
    }

    poll_fn(move |cx| {
        let _even_in_a_panic = Restore(CURRENT.replace(Some(job)));
        Pin::new(&mut future).poll(cx)
    })
}
