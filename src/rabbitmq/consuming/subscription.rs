//! A consumer's channel, and the settling of its deliveries.

use std::sync::{Arc, Mutex};

use futures::FutureExt;
use futures::future::{BoxFuture, Shared, try_join_all};
use lapin::Channel;
use lapin::options::{BasicAckOptions, BasicNackOptions, BasicQosOptions};

use crate::locking::lock;
use crate::rabbitmq::client::Client;
use crate::rabbitmq::known_queues::QueueInUse;
use crate::rabbitmq::transport::connection::Connection;
use crate::{Error, QueueConfig, Result};

/// Each nack takes the broker time in proportion to those before it, so 10,000 take it ten seconds.
/// It merges those of one transaction, which is used for more than this many.
const MOST_SINGLE_NACKS: usize = 100;

/// Shared by a stream and its deliveries. The channel closes when the last of them is gone, and
/// not before, since closing it would put back the deliveries that are still being worked on.
pub(crate) struct Subscription {
    pub client: Arc<Client>,
    pub connection: Arc<Connection>,
    pub channel: Channel,
    pub config: QueueConfig,
    pub queue: Arc<QueueInUse>,
    /// The tags of deliveries that were dropped unsettled, until a cleanup puts them back.
    dropped: Mutex<Vec<u64>>,
    round_trips: Mutex<RoundTrips>,
}

/// Says whether the broker answered.
type RoundTrip = Shared<BoxFuture<'static, bool>>;

#[derive(Default)]
struct RoundTrips {
    sent: Option<RoundTrip>,
    /// It waits for the answer to `sent`, and serves all that are settled until then.
    unsent: Option<RoundTrip>,
    kind: RoundTripKind,
}

/// AMQP has no way back from transactions, so a channel goes through these in order.
#[derive(Clone, Copy, Default, PartialEq)]
enum RoundTripKind {
    /// Sets the prefetch to what it is.
    #[default]
    Harmless,
    SelectTransactions,
    Commit,
}

impl Subscription {
    /// `connection` must have a channel reserved.
    pub async fn open(
        client: Arc<Client>,
        connection: Arc<Connection>,
        config: QueueConfig,
    ) -> Result<Arc<Self>> {
        let subscription = Self {
            channel: connection.open_channel().await?,
            queue: client.queues.get(&config.name),
            client,
            connection,
            config,
            dropped: Mutex::default(),
            round_trips: Mutex::default(),
        };
        subscription.set_prefetch().await?;
        Ok(Arc::new(subscription))
    }

    pub fn check(&self) -> Result<()> {
        self.connection.check()?;
        if !self.channel.status().connected() {
            return Err(Error::Disconnected);
        }
        Ok(())
    }

    pub async fn ack(self: &Arc<Self>, tag: u64) -> Result<()> {
        let ack = self.channel.basic_ack(tag, BasicAckOptions::default());
        self.connection.ask(ack).await?;
        self.confirm().await
    }

    pub async fn put_back(self: &Arc<Self>, tags: &[u64]) -> Result<()> {
        let options = BasicNackOptions {
            requeue: true,
            multiple: false,
        };
        if tags.len() > MOST_SINGLE_NACKS {
            self.use_transactions().await?;
        }
        // Sent together, since waiting for each would cost two thread switches apiece.
        let nacks = tags
            .iter()
            .map(|&tag| self.channel.basic_nack(tag, options));
        self.connection.ask(try_join_all(nacks)).await?;
        self.confirm().await
    }

    /// One cleanup serves all that are dropped before it runs, since later calls wait for it.
    pub fn put_back_soon(self: &Arc<Self>, tag: u64) {
        let mut dropped = lock(&self.dropped);
        dropped.push(tag);
        if dropped.len() == 1 {
            let this = Arc::clone(self);
            self.client.cleanups.start(async move {
                let tags = std::mem::take(&mut *lock(&this.dropped));
                // It fails only if the channel is gone, which puts them back too.
                this.put_back(&tags).await
            });
        }
    }

    /// An ack gets no answer, so one sent into a dead connection would look like a success. A
    /// request behind it does get one, which shows that the broker has taken both.
    async fn confirm(self: &Arc<Self>) -> Result<()> {
        if self.next_round_trip().await {
            return Ok(());
        }
        self.check()?;
        Err(Error::backend(
            "RabbitMQ has not confirmed the settle in time",
        ))
    }

    fn next_round_trip(self: &Arc<Self>) -> RoundTrip {
        let RoundTrips { sent, unsent, .. } = &mut *lock(&self.round_trips);
        let new = || {
            let (this, earlier) = (Arc::clone(self), sent.clone());
            let round_trip = async move {
                if let Some(earlier) = earlier {
                    earlier.await;
                }
                this.send_round_trip().await.is_ok()
            };
            round_trip.boxed().shared()
        };
        unsent.get_or_insert_with(new).clone()
    }

    async fn send_round_trip(&self) -> Result<()> {
        let kind = {
            let mut round_trips = lock(&self.round_trips);
            round_trips.sent = round_trips.unsent.take();
            let kind = round_trips.kind;
            if kind == RoundTripKind::SelectTransactions {
                round_trips.kind = RoundTripKind::Commit;
            }
            kind
        };
        match kind {
            RoundTripKind::Harmless => self.set_prefetch().await,
            RoundTripKind::SelectTransactions => {
                self.connection.ask(self.channel.tx_select()).await
            }
            RoundTripKind::Commit => self.connection.ask(self.channel.tx_commit()).await,
        }
    }

    async fn use_transactions(self: &Arc<Self>) -> Result<()> {
        {
            let kind = &mut lock(&self.round_trips).kind;
            if *kind == RoundTripKind::Harmless {
                *kind = RoundTripKind::SelectTransactions;
            }
        }
        self.confirm().await
    }

    async fn set_prefetch(&self) -> Result<()> {
        let options = BasicQosOptions { global: false };
        let request = self.channel.basic_qos(self.config.prefetch, options);
        self.connection.ask(request).await
    }
}

/// Lapin closes a dropped channel by itself, but later calls could not wait for that.
impl Drop for Subscription {
    fn drop(&mut self) {
        if self.check().is_ok() {
            let (connection, channel) = (Arc::clone(&self.connection), self.channel.clone());
            (self.client.cleanups).start(async move { connection.close_channel(&channel).await });
        }
    }
}
