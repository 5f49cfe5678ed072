use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use lapin::message::Delivery as Message;

use super::consumer::Subscription;
use super::{dead_letters, publisher, wire};
use crate::{Delivery, Envelope, Error, Result};

pub(super) struct RabbitMqDelivery {
    subscription: Arc<Subscription>,
    envelope: Envelope,
    redelivered: bool,
    tag: u64,
    /// Set before the ack or nack is sent, since a second one would close the channel.
    settled: bool,
}

impl RabbitMqDelivery {
    pub fn new(subscription: Arc<Subscription>, message: Message) -> Self {
        Self {
            redelivered: message.redelivered,
            tag: message.delivery_tag,
            envelope: wire::envelope(&subscription.config.name, message),
            settled: false,
            subscription,
        }
    }

    async fn ready(&self) -> Result<()> {
        self.subscription.link.chores_done().await;
        self.subscription.check()
    }

    /// Acks if what had to be stored first was, and otherwise puts the message back.
    async fn finish(&mut self, stored: Result<()>) -> Result<()> {
        self.settled = true;
        if stored.is_ok() {
            return self.subscription.ack(self.tag).await;
        }
        // If this fails the channel is gone, which puts the message back too.
        let _ = self.subscription.put_back(&[self.tag]).await;
        stored
    }
}

#[async_trait]
impl Delivery for RabbitMqDelivery {
    fn envelope(&self) -> &Envelope {
        &self.envelope
    }

    fn redelivered(&self) -> bool {
        self.redelivered
    }

    async fn ack(mut self: Box<Self>) -> Result<()> {
        self.ready().await?;
        self.finish(Ok(())).await
    }

    async fn retry(mut self: Box<Self>, next: Envelope, delay: Duration) -> Result<()> {
        self.ready().await?;
        let stored = publisher::publish(&self.subscription.link, &next, delay).await;
        self.finish(stored).await
    }

    async fn defer(self: Box<Self>, next: Envelope, delay: Duration) -> Result<()> {
        self.retry(next, delay).await
    }

    async fn dead_letter(mut self: Box<Self>, reason: &str) -> Result<()> {
        self.ready().await?;
        let stored = dead_letters::store(&self.subscription.link, &self.envelope, reason).await;
        self.finish(stored).await
    }

    async fn requeue(mut self: Box<Self>) -> Result<()> {
        match self.ready().await {
            // Closing has put it back.
            Err(Error::ShutDown) => return Ok(()),
            ready => ready?,
        }
        self.settled = true;
        self.subscription.put_back(&[self.tag]).await
    }
}

impl Drop for RabbitMqDelivery {
    fn drop(&mut self) {
        if !self.settled && self.subscription.check().is_ok() {
            self.subscription.put_back_soon(self.tag);
        }
    }
}
