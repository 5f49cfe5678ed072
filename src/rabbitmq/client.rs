//! What a backend's handles, streams and deliveries share.

use std::sync::Arc;

use super::consuming::channel::Consumers;
use super::consuming::cleanups::Cleanups;
use super::delays::Delays;
use super::known_queues::KnownQueues;
use super::publishing::batches::Batches;
use super::transport::pool::Pool;

pub(super) struct Client {
    pub pool: Arc<Pool>,
    pub batches: Arc<Batches>,
    pub delays: Delays,
    pub queues: KnownQueues,
    pub consumers: Consumers,
    pub cleanups: Cleanups,
}

impl Client {
    pub fn new(pool: Pool) -> Self {
        let pool = Arc::new(pool);
        Self {
            batches: Arc::new(Batches::new(Arc::clone(&pool))),
            delays: Delays::new(Arc::clone(&pool)),
            pool,
            queues: KnownQueues::default(),
            consumers: Consumers::default(),
            cleanups: Cleanups::default(),
        }
    }
}
