//! What a backend's handles, streams and deliveries share.

use std::sync::Arc;

use super::batches::Batches;
use super::connections::Connections;
use super::delays::Delays;
use super::known_queues::KnownQueues;
use super::tasks::Cleanups;
use crate::{Error, Result};

pub(super) struct Client {
    pub connections: Arc<Connections>,
    pub batches: Arc<Batches>,
    pub delays: Arc<Delays>,
    pub queues: KnownQueues,
    pub cleanups: Cleanups,
}

impl Client {
    pub fn new(connections: Connections) -> Self {
        let connections = Arc::new(connections);
        Self {
            batches: Arc::new(Batches::new(Arc::clone(&connections))),
            delays: Arc::new(Delays::new(Arc::clone(&connections))),
            connections,
            queues: KnownQueues::default(),
            cleanups: Cleanups::default(),
        }
    }

    /// Each call on the backend begins with this.
    pub async fn ready(&self) -> Result<()> {
        self.cleanups.finished().await;
        match self.connections.are_closed() {
            true => Err(Error::ShutDown),
            false => Ok(()),
        }
    }
}
