use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;

use super::client::Client;
use super::consuming::stream;
use super::dead_letters;
use super::delays::ladder::DelayLadder;
use super::publishing;
use super::topology::{self, QueueType};
use super::transport::pool::Role;
use crate::queue::{validate_broker_settings, validate_name};
use crate::{Backend, DeliveryStream, Envelope, QueueConfig, Result};

/// The [`Backend`] contract, and [`Admin`](crate::Admin), on a real RabbitMQ, from any executor.
///
/// It behaves like a [strict](crate::MemoryBackendBuilder::strict) `MemoryBackend`. Queues are
/// durable and messages persistent, and a call returns `Ok` only when the broker has confirmed it.
/// Clones share their connections. When one is lost, its streams and deliveries give
/// [`Disconnected`](crate::Error::Disconnected), and the next call on the backend connects again.
///
/// ```no_run
/// use membroker::{Producer, QueueConfig, RabbitMqBackend};
///
/// # async fn example() -> membroker::Result<()> {
/// let backend = RabbitMqBackend::connect("amqp://guest:guest@127.0.0.1:5672").await?;
/// let emails = Producer::new(backend, QueueConfig::new("emails")).await?;
/// emails.enqueue("welcome").await?;
/// # Ok(()) }
/// ```
///
/// # Cancel safety
///
/// Any call can be dropped at any point, with no harm to another and no job lost.
///
/// | Dropped | Effect |
/// |---|---|
/// | `declare`, `publish`, `defer` | It may or may not take place |
/// | `consume` | No consumer remains, and what it was given is put back |
/// | A settle | Once polled, it finishes in the background. Otherwise the job is put back |
/// | `close` | Once polled, it finishes in the background |
#[derive(Clone)]
pub struct RabbitMqBackend {
    pub(super) client: Arc<Client>,
    pub(super) job_queues: JobQueues,
}

/// Who makes the queues that jobs wait in.
#[derive(Clone, Copy, Debug)]
pub(super) enum JobQueues {
    Declared,
    Existing,
}

impl RabbitMqBackend {
    /// Reads the dead letters of `queue`, oldest first, each with its reason. They stay stored.
    ///
    /// It is cancel safe. [`Admin::list_dead_letters`](crate::Admin::list_dead_letters) takes a
    /// limit, and works on the fake too.
    ///
    /// # Errors
    ///
    /// [`UnknownQueue`](crate::Error::UnknownQueue) if there is no such queue and it has no dead
    /// letters, and otherwise as for any other call.
    pub async fn dead_letters(&self, queue: &str) -> Result<Vec<(Envelope, String)>> {
        self.ready_for(queue).await?;
        if let Some(letters) = dead_letters::list(&self.client, queue, usize::MAX).await? {
            return Ok(letters);
        }
        topology::look_up(&self.client.pool, queue).await?;
        Ok(Vec::new())
    }

    /// Asks which ladder holds the delayed jobs and retries of `queue`.
    ///
    /// It is [`Quorum`](DelayLadder::Quorum), unless the broker or the user's permissions refuse
    /// that. To find out, this declares and binds as a delayed publish does. It is cancel safe.
    ///
    /// ```no_run
    /// use membroker::{DelayLadder, RabbitMqBackend};
    ///
    /// # async fn example(backend: RabbitMqBackend) -> membroker::Result<()> {
    /// let ladder = backend.delay_ladder("payments").await?;
    /// assert_eq!(ladder, DelayLadder::Quorum, "a crash of the broker could lose a retry");
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    ///
    /// As for a delayed publish to `queue`.
    pub async fn delay_ladder(&self, queue: &str) -> Result<DelayLadder> {
        self.ready_for(queue).await?;
        let route = (self.client.delays).route(queue, Duration::from_millis(1), 0);
        let route = route
            .await
            .inspect_err(|_| self.client.delays.check_again());
        Ok(route?.ladder)
    }

    pub(super) async fn ready_for(&self, queue: &str) -> Result<()> {
        self.client.ready().await?;
        validate_name(queue)
    }

    async fn declare_one(&self, config: &QueueConfig) -> Result<()> {
        let (pool, name) = (&self.client.pool, &config.name);
        match self.job_queues {
            JobQueues::Declared => topology::declare_job_queue(pool, config).await?,
            JobQueues::Existing => drop(topology::look_up(pool, name).await?),
        }
        // Now, since a consumer in another process may not know that the queue is replicated.
        if config.replicated {
            topology::declare_dead_letter_queue(pool, name, QueueType::Quorum).await?;
            self.client.queues.note_replicated(name);
        }
        Ok(())
    }
}

#[async_trait]
impl Backend for RabbitMqBackend {
    async fn declare(&self, queues: &[QueueConfig]) -> Result<()> {
        self.client.ready().await?;
        for config in queues {
            config.validate()?;
            validate_broker_settings(config)?;
        }
        // So that an empty list, too, shows whether the broker is there.
        self.client.pool.get(Role::Requests).await?;
        self.client.delays.check_again();
        for config in queues {
            self.declare_one(config).await?;
        }
        Ok(())
    }

    async fn publish(&self, envelope: &Envelope, delay: Option<Duration>) -> Result<()> {
        self.client.ready().await?;
        publishing::publish(&self.client, envelope, delay.unwrap_or_default(), None).await
    }

    async fn defer(&self, envelope: &Envelope, delay: Duration) -> Result<()> {
        self.publish(envelope, Some(delay)).await
    }

    async fn consume(&self, queue: &QueueConfig) -> Result<DeliveryStream> {
        self.ready_for(&queue.name).await?;
        stream::start(&self.client, queue).await
    }

    async fn close(&self) -> Result<()> {
        self.client.pool.close().await;
        Ok(())
    }

    fn jitter_seed(&self) -> u64 {
        crate::Uuid::new_v4().as_u64_pair().1
    }
}

impl fmt::Debug for RabbitMqBackend {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let pool = &self.client.pool;
        f.debug_struct("RabbitMqBackend")
            .field("nodes", &Vec::from_iter(pool.dialer().nodes()))
            .field("closed", &pool.are_closed())
            .finish_non_exhaustive()
    }
}
