//! [`Backend`] on RabbitMQ, through lapin.

mod address;
mod consumer;
mod dead_letters;
mod delivery;
mod link;
mod publisher;
mod topology;
mod wire;

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use async_lock::Mutex;
use async_trait::async_trait;

use self::address::Address;
use self::link::{Link, Unreachable, within};
use crate::{Backend, DeliveryStream, Envelope, Error, QueueConfig, Result};

/// The [`Backend`] contract on a real RabbitMQ, from any executor.
///
/// It behaves like a [strict](crate::MemoryBackendBuilder::strict) `MemoryBackend`. Queues are
/// durable and messages persistent, and a call returns `Ok` only when the broker has confirmed it.
/// Clones share one connection. When that is lost, streams and deliveries give
/// [`Disconnected`](Error::Disconnected), and the next call on the backend connects again.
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
#[derive(Clone)]
pub struct RabbitMqBackend {
    shared: Arc<Shared>,
}

struct Shared {
    address: Address,
    /// Every link shares it, so that a stream from an old one still learns of a close.
    closed: Arc<AtomicBool>,
    link: Mutex<Arc<Link>>,
    /// A reader holds the dead letters while it looks, which would hide them from a second one.
    reading_dead_letters: Mutex<()>,
}

impl RabbitMqBackend {
    /// Connects to `amqp://user:password@host:port/vhost`.
    ///
    /// Two options in the URI bound every wait. `connection_timeout` is the milliseconds that the
    /// broker may take to connect or to answer any one request (10,000 by default), and
    /// `heartbeat` the seconds between signs of life (10 by default).
    ///
    /// # Errors
    ///
    /// [`Error::Invalid`] if the URI is malformed, or is `amqps://`: TLS is not supported.
    /// [`Error::Backend`] if the broker cannot be reached, or refuses the login.
    pub async fn connect(uri: &str) -> Result<Self> {
        let address = Address::parse(uri)?;
        let closed = Arc::default();
        let link = Link::open(&address, &closed)
            .await
            .map_err(Error::backend)?;
        Ok(Self {
            shared: Arc::new(Shared {
                address,
                closed,
                link: Mutex::new(link),
                reading_dead_letters: Mutex::new(()),
            }),
        })
    }

    /// Reads the dead letters of `queue`, oldest first, each with its reason. They stay stored.
    ///
    /// # Errors
    ///
    /// [`Error::UnknownQueue`] if there is no such queue and it has no dead letters, and otherwise
    /// as for any other call.
    pub async fn dead_letters(&self, queue: &str) -> Result<Vec<(Envelope, String)>> {
        let _only_reader = self.shared.reading_dead_letters.lock().await;
        dead_letters::read(&*self.link().await?, queue).await
    }

    /// The connection, made anew if it was lost, once it has caught up with earlier drops.
    async fn link(&self) -> Result<Arc<Link>> {
        let Shared {
            address,
            closed,
            link,
            ..
        } = &*self.shared;
        let check_open = || match closed.load(Ordering::SeqCst) {
            true => Err(Error::ShutDown),
            false => Ok(()),
        };
        check_open()?;
        // Bounded, or each caller would sit out the failed attempts of all those ahead of it.
        let mut current = within(address.timeout, link.lock())
            .await
            .ok_or(Error::Disconnected)?;
        check_open()?;
        if current.check().is_err() {
            *current = Link::open(address, closed)
                .await
                .map_err(Unreachable::on_reconnect)?;
        }
        if closed.load(Ordering::SeqCst) {
            // A `close` came during the reconnection, and may not be waiting for it any more.
            current.close().await;
        }
        let link = Arc::clone(&current);
        drop(current);
        link.chores_done().await;
        Ok(link)
    }
}

#[async_trait]
impl Backend for RabbitMqBackend {
    async fn declare(&self, queues: &[QueueConfig]) -> Result<()> {
        let link = self.link().await?;
        queues.iter().try_for_each(QueueConfig::validate)?;
        for config in queues {
            topology::declare_queue(&link, config).await?;
        }
        Ok(())
    }

    async fn publish(&self, envelope: &Envelope, delay: Option<Duration>) -> Result<()> {
        publisher::publish(&*self.link().await?, envelope, delay.unwrap_or_default()).await
    }

    async fn defer(&self, envelope: &Envelope, delay: Duration) -> Result<()> {
        self.publish(envelope, Some(delay)).await
    }

    async fn consume(&self, queue: &QueueConfig) -> Result<DeliveryStream> {
        consumer::start(self.link().await?, queue).await
    }

    async fn close(&self) -> Result<()> {
        self.shared.closed.store(true, Ordering::SeqCst);
        self.shared.link.lock().await.close().await;
        Ok(())
    }
}

impl fmt::Debug for RabbitMqBackend {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RabbitMqBackend")
            .field("broker", &self.shared.address.to_string())
            .field("closed", &self.shared.closed)
            .finish_non_exhaustive()
    }
}
