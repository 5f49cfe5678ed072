use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;

use super::client::Client;
use super::consuming::stream;
use super::dead_letters;
use super::known_queues::Declared;
use super::publishing;
use super::topology::{self, QueueType};
use super::transport::pool::Role;
use crate::cooperation::seeds;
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
/// Call [`close`](Backend::close) before the process ends. It waits for acks that a replicated
/// queue has yet to store, whose jobs could otherwise come again.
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
        let letters = dead_letters::list(&self.client, queue, usize::MAX).await?;
        if letters.as_ref().is_none_or(Vec::is_empty) {
            topology::look_up(&self.client.pool, queue).await?;
        }
        if letters.is_none() {
            dead_letters::prepare_queue(&self.client, queue).await?;
        }
        Ok(letters.unwrap_or_default())
    }

    /// Has a call come after earlier drops.
    pub(super) async fn ready_for(&self, queue: &str) -> Result<()> {
        self.client.cleanups.finished().await;
        self.client.pool.check_open()?;
        validate_name(queue)
    }

    /// The same, for calls that a stalled consumer must not hold up.
    pub(super) async fn ready_soon(&self) -> Result<()> {
        self.client.cleanups.finished_or_stalled().await;
        self.client.pool.check_open()
    }

    async fn declare_one(&self, config: &QueueConfig) -> Result<()> {
        let (client, name) = (&self.client, &config.name);
        let max_priority = match self.job_queues {
            JobQueues::Declared => {
                topology::declare_job_queue(&client.pool, config).await?;
                (!config.replicated).then_some(config.max_priority)
            }
            JobQueues::Existing => {
                topology::look_up(&client.pool, name).await?;
                None
            }
        };
        // Without fail, since a consumer in another process may not know that it is replicated.
        if config.replicated {
            dead_letters::provide_queue(client, name, QueueType::Quorum).await?;
        }
        let declared = Declared {
            queue_type: QueueType::of(config),
            max_priority,
        };
        client.queues.note_declared(name, declared);
        Ok(())
    }
}

#[async_trait]
impl Backend for RabbitMqBackend {
    async fn declare(&self, queues: &[QueueConfig]) -> Result<()> {
        self.ready_soon().await?;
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
        // Last, so that on a broker near its limit of queues they take no job queue's place.
        for config in queues.iter().filter(|config| !config.replicated) {
            dead_letters::prepare_queue(&self.client, &config.name).await?;
        }
        Ok(())
    }

    async fn publish(&self, envelope: &Envelope, delay: Option<Duration>) -> Result<()> {
        self.ready_soon().await?;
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
        let client = Arc::clone(&self.client);
        let flush = async move { client.consumers.flush().await };
        self.client.pool.close(flush).await;
        Ok(())
    }

    fn jitter_seed(&self) -> u64 {
        seeds::random()
    }
}

impl fmt::Debug for RabbitMqBackend {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let pool = &self.client.pool;
        f.debug_struct("RabbitMqBackend")
            .field("nodes", &Vec::from_iter(pool.dialer().nodes()))
            .field("closed", &pool.is_closed())
            .finish_non_exhaustive()
    }
}
