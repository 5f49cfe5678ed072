//! What a stream and its deliveries share.

use std::cmp::Reverse;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

use super::channel::ConsumerChannel;
use crate::rabbitmq::client::Client;
use crate::rabbitmq::topology;
use crate::support::locking::lock;
use crate::{Error, Result};

/// The channel closes when the last of them is gone, and not before, since closing it would put
/// back the deliveries that are still being worked on.
pub(super) struct Subscription {
    pub client: Arc<Client>,
    pub channel: Arc<ConsumerChannel>,
    /// The tags of deliveries that were dropped unsettled, until a cleanup puts them back.
    dropped: Mutex<Vec<u64>>,
    /// Saves asking again for each delivery, which the broker would log as an error.
    queue_is_gone: AtomicBool,
}

impl Subscription {
    pub fn new(client: Arc<Client>, channel: Arc<ConsumerChannel>) -> Arc<Self> {
        Arc::new(Self {
            client,
            channel,
            dropped: Mutex::default(),
            queue_is_gone: AtomicBool::new(false),
        })
    }

    /// Fails if the broker has taken the deliveries back.
    pub async fn check(&self) -> Result<()> {
        self.channel.check()?;
        self.check_not_cancelled().await
    }

    pub async fn ack(&self, tag: u64) -> Result<()> {
        self.channel.ack(tag).await?;
        match self.check_not_cancelled().await {
            // The consumer ended after the ack, with its backend.
            Err(Error::ShutDown) => Ok(()),
            outcome => outcome,
        }
    }

    /// From 4.3 on, `consumer_timeout` takes deliveries back by cancelling the consumer. The
    /// channel stays open, and ignores a late ack.
    async fn check_not_cancelled(&self) -> Result<()> {
        let is_gone = self.channel.queue.is_deleted() || self.queue_is_gone.load(SeqCst);
        if is_gone || !lock(&self.channel.inbox).is_cancelled_by_broker() {
            return Ok(());
        }
        match self.cause_of_cancel().await {
            // The jobs went with their queue, so none will come again.
            Error::UnknownQueue(_) => Ok(()),
            _ => self.channel.check().and(Err(Error::Disconnected)),
        }
    }

    /// The broker cancels a consumer whose queue is deleted, whose queue's node is down, or that
    /// has held a job too long.
    pub async fn cause_of_cancel(&self) -> Error {
        let channel = &self.channel;
        match topology::look_up(&self.client.pool, &channel.config.name).await {
            Err(missing @ Error::UnknownQueue(_)) => {
                self.queue_is_gone.store(true, SeqCst);
                missing
            }
            _ => {
                channel.close().await;
                Error::Disconnected
            }
        }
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
                this.channel.put_back(&tags).await
            });
        }
    }

    /// Stops the flow, and puts back what the stream has not yielded.
    pub async fn end_stream(self: Arc<Self>) -> Result<()> {
        let channel = &self.channel;
        if Arc::strong_count(&self) == 1 {
            channel.close().await;
            return Ok(());
        }
        channel.cancel().await?;
        let mut unread = lock(&channel.inbox).take_unread();
        // They go back one by one, and another consumer may take each at once: so highest first.
        unread.sort_by_key(|message| {
            let priority = message.properties.priority().unwrap_or(0);
            Reverse(priority.min(channel.config.max_priority))
        });
        let tags = Vec::from_iter(unread.into_iter().map(|message| message.delivery_tag));
        channel.put_back(&tags).await
    }
}

/// Lapin closes a dropped channel by itself, but later calls could not wait for that.
impl Drop for Subscription {
    fn drop(&mut self) {
        if self.channel.check().is_ok() {
            let channel = Arc::clone(&self.channel);
            (self.client.cleanups).start(async move { channel.close().await });
        }
    }
}
