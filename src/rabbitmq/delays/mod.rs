//! Makes sure that a delayed message's way down the ladder is there.

pub(super) mod ladder;
mod upkeep;

use std::sync::Arc;

use lapin::types::FieldTable;

use self::ladder::Route;
use self::upkeep::Upkeep;
use super::known_queues::QueueInUse;
use super::topology::{self, Binding};
use super::transport::pool::{Pool, Role};
use super::transport::refusal::unknown_if_missing;
use crate::queue::QueueName;
use crate::{Error, Result};

pub(crate) struct Delays {
    pool: Arc<Pool>,
    upkeep: Arc<Upkeep>,
}

impl Delays {
    pub fn new(pool: Arc<Pool>) -> Self {
        let upkeep = Upkeep::new(Arc::clone(&pool));
        Self { pool, upkeep }
    }

    /// Has later publishes declare their routes again.
    pub fn check_again(&self) {
        self.upkeep.doubt();
    }

    /// Returns when every part of `route` exists, and it ends in `queue`.
    pub async fn prepare(&self, route: &Route, queue: &QueueInUse) -> Result<()> {
        self.upkeep.provide(route).await?;
        let bound = self.bind(queue).await;
        bound.map_err(|error| unknown_if_missing(error, &queue.name))
    }

    /// Anyone may have made the queue anew, without its binding, and no look-up shows that. So no
    /// earlier bind will do, but publishes that overlap share one.
    async fn bind(&self, queue: &QueueInUse) -> Result<()> {
        let connection = self.pool.get(Role::Requests).await?;
        let (pool, name) = (Arc::clone(&self.pool), queue.name.clone());
        let bind = async move {
            // Those who waited behind a time-out fail with it, and do not sit out another.
            connection.check_for_a_request().await?;
            let binding = Binding {
                exchange: ladder::EXIT,
                queue: &name,
                routing_key: &name,
                arguments: FieldTable::default(),
            };
            topology::bind(&pool, binding).await
        };
        queue.binds.join(bind).await
    }
}

/// Makes a refusal of the ladder transient. It is no fault of the job's, and after `Invalid` a
/// worker would make a dead letter of each retry.
pub(crate) fn explain_refusal(error: Error, queue: &str) -> Error {
    match error {
        Error::Invalid(refusal) => Error::backend(format!(
            "RabbitMQ refused the delay ladder. Delays and retries need RabbitMQ 3.10 or later \
             with quorum queues, the permissions configure, write and read on \
             `^membroker\\.delay\\.v2\\.`, and write on queue {}. The cause: {refusal}",
            QueueName(queue)
        )),
        other => other,
    }
}
