use std::sync::Arc;

use async_trait::async_trait;
use lapin::options::{QueueDeleteOptions, QueuePurgeOptions};

use super::backend::RabbitMqBackend;
use super::dead_letters::{self, Removal};
use super::tasks::run_to_end;
use super::topology::{self, dead_letter_queue};
use super::transport::pool::{Pool, Role};
use super::transport::refusal::unknown_if_missing;
use crate::queue::validate_name;
use crate::{Admin, Depth, Envelope, Result, Select};

impl RabbitMqBackend {
    async fn look_up(&self, queue: &str) -> Result<lapin::Queue> {
        self.ready_for(queue).await?;
        topology::look_up(&self.client.pool, queue).await
    }
}

#[async_trait]
impl Admin for RabbitMqBackend {
    async fn depth(&self, queue: &str) -> Result<Depth> {
        self.ready_soon().await?;
        validate_name(queue)?;
        let jobs = topology::look_up(&self.client.pool, queue).await?;
        Ok(Depth {
            pending: jobs.message_count() as usize,
            dead_letters: dead_letters::count(&self.client, queue).await?,
            consumers: jobs.consumer_count() as usize,
        })
    }

    async fn list_dead_letters(
        &self,
        queue: &str,
        limit: usize,
    ) -> Result<Vec<(Envelope, String)>> {
        self.look_up(queue).await?;
        match dead_letters::list(&self.client, queue, limit).await? {
            Some(letters) => Ok(letters),
            None => (dead_letters::prepare_queue(&self.client, queue).await).map(|()| Vec::new()),
        }
    }

    async fn redrive(&self, queue: &str, which: Select) -> Result<usize> {
        self.look_up(queue).await?;
        dead_letters::remove(&self.client, queue, which, Removal::Redrive).await
    }

    async fn discard(&self, queue: &str, which: Select) -> Result<usize> {
        self.look_up(queue).await?;
        dead_letters::remove(&self.client, queue, which, Removal::Discard).await
    }

    async fn purge(&self, queue: &str) -> Result<usize> {
        self.ready_for(queue).await?;
        let name = queue.into();
        let purge = (self.client.pool).request(Role::Requests, |channel| async move {
            (channel.queue_purge(name, QueuePurgeOptions::default())).await
        });
        let purged = (purge.await).map_err(|error| unknown_if_missing(error, queue))?;
        Ok(purged as usize)
    }

    async fn delete_queue(&self, queue: &str) -> Result<()> {
        self.look_up(queue).await?;
        let (client, queue) = (Arc::clone(&self.client), queue.to_owned());
        run_to_end(async move {
            // The dead letters first, so that a call that fails half-way can be repeated.
            delete(&client.pool, &dead_letter_queue(&queue)).await?;
            delete(&client.pool, &queue).await?;
            client.queues.note_deleted(&queue);
            Ok(())
        })
        .await
    }
}

async fn delete(pool: &Pool, queue: &str) -> Result<()> {
    let name = queue.into();
    let delete = pool.request(Role::Requests, |channel| async move {
        (channel.queue_delete(name, QueueDeleteOptions::default())).await
    });
    delete.await.map(drop)
}
