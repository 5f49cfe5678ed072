use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;

use super::channel::ConsumerChannel;
use super::subscription::Subscription;
use crate::rabbitmq::dead_letters;
use crate::rabbitmq::format::incoming::Incoming;
use crate::rabbitmq::publishing;
use crate::rabbitmq::tasks::run_to_end;
use crate::{Delivery, Envelope, Error, Result};

pub(super) struct RabbitMqDelivery {
    subscription: Arc<Subscription>,
    message: Incoming,
    /// Set before the ack or nack is sent, since a second one would close the channel.
    settled: bool,
}

enum Settle {
    Ack,
    Replace { next: Envelope, delay: Duration },
    DeadLetter { reason: String },
    Requeue,
}

impl RabbitMqDelivery {
    pub fn new(subscription: Arc<Subscription>, message: lapin::message::Delivery) -> Self {
        Self {
            message: Incoming::new(&subscription.channel.config.name, message),
            settled: false,
            subscription,
        }
    }

    /// Once polled it goes on without its caller, who would otherwise leave a job both replaced and
    /// put back.
    async fn settle(mut self: Box<Self>, how: Settle) -> Result<()> {
        run_to_end(async move {
            self.subscription.client.cleanups.finished().await;
            self.subscription.check().await?;
            let stored = self.store(&how).await;
            self.settled = true;
            let (subscription, tag) = (&self.subscription, self.message.tag);
            match (how, stored) {
                (Settle::Requeue, _) => subscription.channel.put_back(&[tag]).await,
                (_, Ok(())) => subscription.ack(tag).await,
                (_, Err(error)) => {
                    // If this fails the channel is gone, which puts the message back too.
                    let _ = subscription.channel.put_back(&[tag]).await;
                    Err(error)
                }
            }
        })
        .await
    }

    /// Stores what must be safe before the ack.
    async fn store(&self, how: &Settle) -> Result<()> {
        let client = &self.subscription.client;
        let ConsumerChannel { config, queue, .. } = &*self.subscription.channel;
        match how {
            Settle::Ack | Settle::Requeue => Ok(()),
            // The job went with its queue, and must not come back as a copy.
            _ if queue.is_deleted() => Err(Error::UnknownQueue(config.name.clone())),
            Settle::Replace { next, delay } => {
                publishing::publish(client, next, *delay, Some(&self.message)).await
            }
            Settle::DeadLetter { reason } => {
                dead_letters::store(client, config, &self.message, reason).await
            }
        }
    }
}

#[async_trait]
impl Delivery for RabbitMqDelivery {
    fn envelope(&self) -> &Envelope {
        &self.message.envelope
    }

    fn redelivered(&self) -> bool {
        self.message.redelivered
    }

    async fn ack(self: Box<Self>) -> Result<()> {
        self.settle(Settle::Ack).await
    }

    async fn retry(self: Box<Self>, next: Envelope, delay: Duration) -> Result<()> {
        self.settle(Settle::Replace { next, delay }).await
    }

    async fn defer(self: Box<Self>, next: Envelope, delay: Duration) -> Result<()> {
        self.retry(next, delay).await
    }

    async fn dead_letter(self: Box<Self>, reason: &str) -> Result<()> {
        let reason = reason.to_owned();
        self.settle(Settle::DeadLetter { reason }).await
    }

    async fn requeue(self: Box<Self>) -> Result<()> {
        match self.settle(Settle::Requeue).await {
            // Closing has put it back.
            Err(Error::ShutDown) => Ok(()),
            outcome => outcome,
        }
    }
}

impl Drop for RabbitMqDelivery {
    fn drop(&mut self) {
        if !self.settled && self.subscription.channel.check().is_ok() {
            self.subscription.put_back_soon(self.message.tag);
        }
    }
}
