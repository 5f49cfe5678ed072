//! What a backend's handles, streams and deliveries share.

use std::sync::Arc;

use super::delays::Delays;
use super::known_queues::KnownQueues;
use super::publishing::batches::Batches;
use super::tasks::Cleanups;
use super::transport::pool::Pool;
use crate::{Error, Result};

pub(super) struct Client {
    pub pool: Arc<Pool>,
    pub batches: Arc<Batches>,
    pub delays: Arc<Delays>,
    pub queues: KnownQueues,
    pub cleanups: Cleanups,
}

impl Client {
    pub fn new(pool: Pool) -> Self {
        let pool = Arc::new(pool);
        Self {
            batches: Arc::new(Batches::new(Arc::clone(&pool))),
            delays: Arc::new(Delays::new(Arc::clone(&pool))),
            pool,
            queues: KnownQueues::default(),
            cleanups: Cleanups::default(),
        }
    }

    /// Each call on the backend begins with this.
    pub async fn ready(&self) -> Result<()> {
        self.cleanups.finished().await;
        match self.pool.are_closed() {
            true => Err(Error::ShutDown),
            false => Ok(()),
        }
    }
}
