//! What a `Drop` cannot wait for. Calls wait for it in its place, so that they come after earlier
//! drops, as they do on the fake.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use futures::FutureExt;
use futures::channel::oneshot;
use futures::future::Shared;

use crate::rabbitmq::tasks::detach;
use crate::support::locking::lock;
use crate::support::racing::{Tie, within};

/// A cleanup takes a few round trips. One that has taken this long is on a connection in trouble.
const STALLED_AFTER: Duration = Duration::from_millis(250);

#[derive(Default)]
pub(crate) struct Cleanups(Arc<Mutex<Option<Backlog>>>);

#[derive(Clone)]
struct Backlog {
    unfinished: usize,
    last: Shared<oneshot::Receiver<()>>,
    /// When the one that is running began.
    since: Instant,
}

impl Cleanups {
    /// Runs `cleanup` after those before it.
    pub fn start<T>(&self, cleanup: impl Future<Output = T> + Send + 'static) {
        let (done, finished) = oneshot::channel();
        let mut backlog = lock(&self.0);
        let earlier = backlog.take();
        *backlog = Some(Backlog {
            unfinished: earlier.as_ref().map_or(0, |earlier| earlier.unfinished) + 1,
            last: finished.shared(),
            since: (earlier.as_ref()).map_or_else(Instant::now, |earlier| earlier.since),
        });
        drop(backlog);
        let backlog = Arc::clone(&self.0);
        detach(async move {
            if let Some(earlier) = earlier {
                let _ = earlier.last.await;
            }
            cleanup.await;
            lock(&backlog).take_if(|backlog| {
                backlog.since = Instant::now();
                backlog.unfinished -= 1;
                backlog.unfinished == 0
            });
            done.send(())
        });
    }

    pub async fn finished(&self) {
        let backlog = lock(&self.0).clone();
        if let Some(backlog) = backlog {
            let _ = backlog.last.await;
        }
    }

    /// For calls that must go on though the consumers' connection is in trouble.
    pub async fn finished_or_stalled(&self) {
        let backlog = lock(&self.0).clone();
        let Some(Backlog { last, since, .. }) = backlog else {
            return;
        };
        if let Some(patience) = STALLED_AFTER.checked_sub(since.elapsed()) {
            within(patience, Tie::WorkWins, last).await;
        }
    }
}
