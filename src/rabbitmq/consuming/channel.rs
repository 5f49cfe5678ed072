//! A consumer's channel: settling on it, and closing it with no settle left behind.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use futures::future::{join_all, try_join_all};
use futures_timer::Delay;
use lapin::Channel;
use lapin::options::{
    BasicAckOptions, BasicCancelOptions, BasicConsumeOptions, BasicGetOptions, BasicNackOptions,
    BasicQosOptions,
};
use lapin::types::FieldTable;

use super::inbox::Inbox;
use crate::rabbitmq::known_queues::{KnownQueues, QueueInUse};
use crate::rabbitmq::rounds::Rounds;
use crate::rabbitmq::topology::QueueType;
use crate::rabbitmq::transport::connection::Connection;
use crate::rabbitmq::transport::refusal::unknown_if_missing;
use crate::support::locking::lock;
use crate::{Error, QueueConfig, Result};

/// How many settles a channel passes on to a quorum queue that has not yet stored them. It holds
/// further ones back, though it answers later requests, and forgets them if it closes.
const PASSED_ON_AT_ONCE: u16 = 32;
/// A quorum queue that has not used a consumer's room after this long is taken to be empty.
const LONGEST_REFILL: Duration = Duration::from_millis(250);
const REFILL_CHECK: Duration = Duration::from_millis(2);

pub(super) struct ConsumerChannel {
    pub connection: Arc<Connection>,
    pub config: QueueConfig,
    pub queue: Arc<QueueInUse>,
    pub inbox: Mutex<Inbox>,
    channel: Channel,
    queue_type: QueueType,
    round_trips: Rounds,
    /// Since the queue last showed that it had stored them all.
    commits: AtomicUsize,
    /// Cancelling, flushing and closing take turns, so that none cuts another short.
    ending: async_lock::Mutex<()>,
}

/// The broker merges the settles of a transaction into one, so that a burst of them is not held
/// back. That also spares it ten seconds of work on 10,000 nacks.
fn uses_transactions(config: &QueueConfig) -> bool {
    !(1..=PASSED_ON_AT_ONCE).contains(&config.prefetch)
}

impl ConsumerChannel {
    /// `connection` must have a channel reserved.
    pub async fn open(
        queues: &KnownQueues,
        consumers: &Consumers,
        connection: Arc<Connection>,
        config: QueueConfig,
    ) -> Result<Arc<Self>> {
        let channel = connection.open_channel().await?;
        let queue = queues.get(&config.name);
        set_prefetch(&connection, &channel, &config).await?;
        if uses_transactions(&config) {
            connection.ask(channel.tx_select()).await?;
        }
        let (name, options) = (config.name.as_str().into(), BasicConsumeOptions::default());
        let consume = channel.basic_consume(name, "".into(), options, FieldTable::default());
        let consumer = connection.ask(consume).await;
        let consumer = consumer.map_err(|error| unknown_if_missing(error, &config.name))?;
        let opened = Arc::new(Self {
            queue_type: queues.type_of(&config),
            inbox: Mutex::new(Inbox::new(consumer)),
            round_trips: Rounds::default(),
            commits: AtomicUsize::new(0),
            ending: async_lock::Mutex::new(()),
            connection,
            config,
            queue,
            channel,
        });
        consumers.add(&opened);
        Ok(opened)
    }

    pub fn check(&self) -> Result<()> {
        self.connection.check()?;
        if !self.channel.status().connected() {
            return Err(Error::Disconnected);
        }
        Ok(())
    }

    pub async fn ack(self: &Arc<Self>, tag: u64) -> Result<()> {
        lock(&self.inbox).note_settled(1);
        let ack = self.channel.basic_ack(tag, BasicAckOptions::default());
        self.connection.ask(ack).await?;
        self.confirm().await
    }

    pub async fn put_back(self: &Arc<Self>, tags: &[u64]) -> Result<()> {
        let options = BasicNackOptions {
            requeue: true,
            multiple: false,
        };
        lock(&self.inbox).note_settled(tags.len());
        // Sent together, since waiting for each would cost two thread switches apiece.
        let nacks = (tags.iter()).map(|&tag| self.channel.basic_nack(tag, options));
        self.connection.ask(try_join_all(nacks)).await?;
        self.confirm().await
    }

    /// An ack gets no answer, so one sent into a dead connection would look like a success. A
    /// request behind it does get one, which shows that the broker has taken both.
    async fn confirm(self: &Arc<Self>) -> Result<()> {
        let this = Arc::clone(self);
        let round_trip = async move {
            if !uses_transactions(&this.config) {
                return set_prefetch(&this.connection, &this.channel, &this.config).await;
            }
            this.commits.fetch_add(1, SeqCst);
            this.connection.ask(this.channel.tx_commit()).await
        };
        let confirmed = self.round_trips.join(round_trip).await;
        confirmed.or_else(|error| self.check().and(Err(error)))
    }

    /// If a quorum queue sends a message while the cancel is on its way, the broker's channel puts
    /// it back as redelivered. So this lets the queue fill the consumer's room first.
    pub async fn cancel_when_filled(&self) -> Result<()> {
        let may_be_filling = || {
            let since = lock(&self.inbox).has_room_since(self.config.prefetch);
            since.is_some_and(|since| since.elapsed() < LONGEST_REFILL)
        };
        while self.queue_type == QueueType::Quorum && may_be_filling() {
            Delay::new(REFILL_CHECK).await;
        }
        self.cancel().await
    }

    /// Stops the flow. All that the broker sent before its answer is in the inbox when this returns.
    pub async fn cancel(&self) -> Result<()> {
        let _ending = self.ending.lock().await;
        self.cancel_if_running().await
    }

    /// A quorum queue answers this only when it has stored all that came before.
    async fn cancel_if_running(&self) -> Result<()> {
        let Some(tag) = lock(&self.inbox).begin_cancel() else {
            return Ok(());
        };
        self.commits.store(0, SeqCst);
        let cancel = (self.channel).basic_cancel(tag, BasicCancelOptions::default());
        self.connection.ask(cancel).await
    }

    fn may_hold_settles_back(&self) -> bool {
        self.commits.load(SeqCst) > PASSED_ON_AT_ONCE.into()
    }

    /// Waits until the channel holds no settle back. It must close next, and `ending` be held.
    async fn flush(&self) -> Result<()> {
        if self.may_hold_settles_back() {
            self.cancel_if_running().await?;
        }
        if self.may_hold_settles_back()
            && self.queue_type == QueueType::Quorum
            && !self.queue.is_deleted()
        {
            // With no consumer to cancel, only this gets such an answer. A job that it takes goes
            // back when the channel closes.
            self.commits.store(0, SeqCst);
            let name = self.config.name.as_str().into();
            let get = (self.channel).basic_get(name, BasicGetOptions { no_ack: false });
            self.connection.ask(get).await?;
        }
        Ok(())
    }

    /// When this returns, the broker has put back all that is not settled.
    pub async fn close(&self) {
        let _ending = self.ending.lock().await;
        // It fails only if the channel or the queue is lost, and then no more can be done.
        let _ = self.flush().await;
        self.connection.close_channel(&self.channel).await;
    }
}

async fn set_prefetch(
    connection: &Connection,
    channel: &Channel,
    config: &QueueConfig,
) -> Result<()> {
    let options = BasicQosOptions { global: false };
    (connection.ask(channel.basic_qos(config.prefetch, options))).await
}

/// A backend's consumer channels, those that a cleanup is about to close too.
#[derive(Default)]
pub(crate) struct Consumers(Mutex<Vec<Weak<ConsumerChannel>>>);

impl Consumers {
    fn add(&self, channel: &Arc<ConsumerChannel>) {
        let mut all = lock(&self.0);
        // Only when it would grow, which keeps the cost per call constant.
        if all.len() == all.capacity() {
            all.retain(|each| each.strong_count() > 0);
        }
        all.push(Arc::downgrade(channel));
    }

    /// To be awaited before their connections close.
    pub async fn flush(&self) {
        let all = Vec::from_iter(lock(&self.0).iter().filter_map(Weak::upgrade));
        join_all(all.iter().map(|each| async {
            let _ending = each.ending.lock().await;
            each.flush().await
        }))
        .await;
    }
}
