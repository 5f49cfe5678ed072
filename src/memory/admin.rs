//! `Admin` for the backend's own handles and for its connections.

#[cfg(feature = "dashboard")]
use std::time::Duration;

use async_trait::async_trait;

use super::calls::Calls;
use super::{Connection, MemoryBackend};
use crate::state::Administered;
use crate::{Admin, Depth, Envelope, Result, Select};

impl Calls<'_> {
    async fn administer<R: Default>(
        self,
        queue: &str,
        act: impl FnOnce(Administered<'_>) -> R,
    ) -> Result<R> {
        (self.make(|state, caller| state.administer(caller.client, queue, act))).await
    }
}

macro_rules! implement_admin {
    ($handle:ty) => {
        /// Unless the backend is strict, an unknown queue counts as an empty one. No
        /// [`Fault`](crate::Fault) matches these calls.
        #[async_trait]
        impl Admin for $handle {
            async fn depth(&self, queue: &str) -> Result<Depth> {
                self.calls().administer(queue, |queue| queue.depth()).await
            }

            async fn list_dead_letters(
                &self,
                queue: &str,
                limit: usize,
            ) -> Result<Vec<(Envelope, String)>> {
                (self
                    .calls()
                    .administer(queue, |queue| queue.dead_letters(limit)))
                .await
            }

            async fn redrive(&self, queue: &str, which: Select) -> Result<usize> {
                (self.calls().administer(queue, |queue| queue.redrive(which))).await
            }

            async fn discard(&self, queue: &str, which: Select) -> Result<usize> {
                (self.calls().administer(queue, |queue| queue.discard(which))).await
            }

            async fn purge(&self, queue: &str) -> Result<usize> {
                self.calls().administer(queue, |queue| queue.purge()).await
            }

            async fn delete_queue(&self, queue: &str) -> Result<()> {
                let calls = self.calls();
                calls.administer(queue, |queue| queue.delete()).await?;
                let _dropped_outside_the_lock = calls.shared.lock().workers.remove(queue);
                Ok(())
            }
        }
    };
}

implement_admin!(MemoryBackend);
implement_admin!(Connection);

/// # What the dashboard's buttons need
#[cfg(feature = "dashboard")]
impl MemoryBackend {
    /// It fails as an `Admin` call does.
    pub(crate) async fn administer<R: Default>(
        &self,
        queue: &str,
        act: impl FnOnce(Administered<'_>) -> R,
    ) -> Result<R> {
        self.calls().administer(queue, act).await
    }

    /// Moves the clock to exactly `time`, unless that has come. Gives the time that it was before.
    pub(crate) fn advance_to(&self, time: Duration) -> Option<Duration> {
        self.shared.call_with_clock(|core| {
            let now = Some(core.state.now()).filter(|&now| now < time)?;
            core.skip(time - now);
            Some(now)
        })
    }
}
