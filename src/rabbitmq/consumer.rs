//! A consumer, which has a channel to itself.

use std::cmp::Reverse;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use futures::{FutureExt, Stream, StreamExt};
use lapin::options::{
    BasicAckOptions, BasicCancelOptions, BasicConsumeOptions, BasicNackOptions, BasicQosOptions,
};
use lapin::types::FieldTable;
use lapin::{Channel, Consumer};

use super::delivery::RabbitMqDelivery;
use super::link::Link;
use super::topology::unknown_if_missing;
use crate::{Delivery, DeliveryStream, Error, QueueConfig, Result};

/// Shared by a stream and its deliveries. The channel closes when the last of them is gone, and
/// not before, since closing it would put back the deliveries that are still being worked on.
pub(super) struct Subscription {
    pub link: Arc<Link>,
    pub config: QueueConfig,
    channel: Channel,
}

impl Subscription {
    pub fn check(&self) -> Result<()> {
        self.link.check()?;
        if !self.channel.status().connected() {
            return Err(Error::Disconnected);
        }
        Ok(())
    }

    pub async fn ack(&self, tag: u64) -> Result<()> {
        self.link
            .ask(self.channel.basic_ack(tag, BasicAckOptions::default()))
            .await?;
        self.confirm().await
    }

    pub async fn put_back(&self, tags: &[u64]) -> Result<()> {
        let options = BasicNackOptions {
            requeue: true,
            multiple: false,
        };
        for &tag in tags {
            self.link.ask(self.channel.basic_nack(tag, options)).await?;
        }
        self.confirm().await
    }

    /// An ack gets no answer, so one sent into a dead connection would look like a success. A
    /// harmless request behind it does get one, which shows that the broker has taken both.
    async fn confirm(&self) -> Result<()> {
        self.set_prefetch()
            .await
            .map_err(|error| self.check().err().unwrap_or(error))
    }

    async fn set_prefetch(&self) -> Result<()> {
        let options = BasicQosOptions { global: false };
        self.link
            .ask(self.channel.basic_qos(self.config.prefetch, options))
            .await
    }

    /// Stops the flow, and puts back what the stream has not yielded.
    async fn cancel(self: Arc<Self>, mut consumer: Consumer) -> Result<()> {
        if Arc::strong_count(&self) == 1 {
            return self.link.close_channel(&self.channel).await;
        }
        let cancel = self
            .channel
            .basic_cancel(consumer.tag(), BasicCancelOptions::default());
        self.link.ask(cancel).await?;
        // All that the broker sent came before its answer, so it is here by now.
        let unread = std::iter::from_fn(|| consumer.next().now_or_never()??.ok());
        let mut unread: Vec<_> = unread.collect();
        // They go back one by one, and another consumer may take each at once: so highest first.
        unread.sort_by_key(|message| {
            let priority = message.properties.priority().unwrap_or(0);
            Reverse(priority.min(self.config.max_priority))
        });
        let tags: Vec<_> = unread.iter().map(|message| message.delivery_tag).collect();
        self.put_back(&tags).await
    }
}

pub(super) async fn start(link: Arc<Link>, config: &QueueConfig) -> Result<DeliveryStream> {
    config.validate()?;
    let subscription = Subscription {
        channel: link.open_channel().await?,
        config: config.clone(),
        link,
    };
    subscription.set_prefetch().await?;
    let (queue, options) = (config.name.as_str(), BasicConsumeOptions::default());
    let consume = (subscription.channel).basic_consume(
        queue.into(),
        "".into(),
        options,
        FieldTable::default(),
    );
    let consumer = subscription.link.ask(consume).await;
    Ok(Box::pin(RabbitMqStream(Some(Open {
        consumer: consumer.map_err(|error| unknown_if_missing(error, queue))?,
        subscription: Arc::new(subscription),
    }))))
}

/// `None` once it has ended.
struct RabbitMqStream(Option<Open>);

struct Open {
    consumer: Consumer,
    subscription: Arc<Subscription>,
}

impl Stream for RabbitMqStream {
    type Item = Result<Box<dyn Delivery>>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        let Some(Open {
            consumer,
            subscription,
        }) = &mut self.0
        else {
            return Poll::Ready(None);
        };
        let link = &subscription.link;
        // Checked first: what lapin still has buffered from a dead channel was put back already.
        let error = if link.backend_is_closed() || subscription.check().is_err() {
            Error::Disconnected
        } else {
            match ready!(consumer.poll_next_unpin(cx)) {
                Some(Ok(message)) => {
                    let delivery = RabbitMqDelivery::new(Arc::clone(subscription), message);
                    return Poll::Ready(Some(Ok(Box::new(delivery))));
                }
                Some(Err(error)) => {
                    // For its effect: a link that is lost must be known to be before the next call.
                    link.explain(error);
                    Error::Disconnected
                }
                // With the channel still open, the broker cancels a consumer if its queue is deleted.
                None => (subscription.check().err())
                    .unwrap_or_else(|| Error::UnknownQueue(subscription.config.name.clone())),
            }
        };
        let last_item = (!link.backend_is_closed()).then_some(Err(error));
        self.0 = None;
        Poll::Ready(last_item)
    }
}

impl Drop for RabbitMqStream {
    fn drop(&mut self) {
        if let Some(Open {
            consumer,
            subscription,
        }) = self.0.take()
        {
            let link = Arc::clone(&subscription.link);
            // It fails only if the channel is gone, which puts everything back too.
            link.start_chore(subscription.cancel(consumer).map(drop));
        }
    }
}
