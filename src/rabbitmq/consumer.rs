//! A consumer, which has a channel to itself.

use std::cmp::Reverse;
use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, ready};

use futures::{FutureExt, Stream, StreamExt};
use lapin::message::Delivery as Message;
use lapin::options::{
    BasicAckOptions, BasicCancelOptions, BasicConsumeOptions, BasicNackOptions, BasicQosOptions,
};
use lapin::types::FieldTable;
use lapin::{Channel, Consumer, ErrorKind};

use super::delivery::RabbitMqDelivery;
use super::link::{Link, lock};
use super::topology::unknown_if_missing;
use crate::{Delivery, DeliveryStream, Error, QueueConfig, Result};

/// Shared by a stream and its deliveries. The channel closes when the last of them is gone, and
/// not before, since closing it would put back the deliveries that are still being worked on.
pub(super) struct Subscription {
    pub link: Arc<Link>,
    pub config: QueueConfig,
    channel: Channel,
    /// The tags of deliveries that were dropped unsettled, until a chore puts them back.
    dropped: Mutex<Vec<u64>>,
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

    /// One chore serves all that are dropped before it runs, since later calls wait for it.
    pub fn put_back_soon(self: &Arc<Self>, tag: u64) {
        let mut dropped = lock(&self.dropped);
        dropped.push(tag);
        if dropped.len() == 1 {
            let this = Arc::clone(self);
            self.link.start_chore(async move {
                let tags = std::mem::take(&mut *lock(&this.dropped));
                // It fails only if the channel is gone, which puts them back too.
                let _ = this.put_back(&tags).await;
            });
        }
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

/// Lapin closes a dropped channel by itself, but not if a `consume` on it was cancelled: that
/// consumer would go on taking messages that nobody reads.
impl Drop for Subscription {
    fn drop(&mut self) {
        if self.check().is_ok() {
            let (link, channel) = (Arc::clone(&self.link), self.channel.clone());
            self.link.start_chore(async move {
                let _ = link.close_channel(&channel).await;
            });
        }
    }
}

pub(super) async fn start(link: Arc<Link>, config: &QueueConfig) -> Result<DeliveryStream> {
    config.validate()?;
    let subscription = Subscription {
        channel: link.open_channel().await?,
        config: config.clone(),
        dropped: Mutex::default(),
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

impl Open {
    /// An error here is the stream's last item.
    fn poll_message(&mut self, cx: &mut Context<'_>) -> Poll<Result<Message>> {
        let subscription = &self.subscription;
        loop {
            let polled = self.consumer.poll_next_unpin(cx);
            let error = match (polled, subscription.check()) {
                (Poll::Pending, Ok(())) => return Poll::Pending,
                (Poll::Ready(Some(Ok(message))), Ok(())) => return Poll::Ready(Ok(message)),
                // The broker has put this one back already. The cause may be behind it.
                (Poll::Ready(Some(Ok(_))), Err(_)) => continue,
                (Poll::Ready(Some(Err(error))), _) => last_error(&subscription.link, error),
                // On an open channel, the broker cancels a consumer when its queue is deleted.
                (Poll::Ready(None), Ok(())) => {
                    Error::UnknownQueue(subscription.config.name.clone())
                }
                (Poll::Ready(None) | Poll::Pending, Err(error)) => error,
            };
            return Poll::Ready(Err(error));
        }
    }
}

fn last_error(link: &Link, error: lapin::Error) -> Error {
    let unreadable = matches!(error.kind(), ErrorKind::ParsingError(_));
    // For its effect: a link that is lost must be known to be before the next call.
    link.explain(error);
    if !unreadable {
        return Error::Disconnected;
    }
    // Not `Disconnected`, since the same message will come first on the next connection too.
    Error::backend(
        "the connection ended on a frame that cannot be read: look for a message from another \
         client with a header name or a property, such as correlation_id, that is not UTF-8",
    )
}

impl Stream for RabbitMqStream {
    type Item = Result<Box<dyn Delivery>>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        let Some(open) = &mut self.0 else {
            return Poll::Ready(None);
        };
        let polled = open.poll_message(cx);
        if open.subscription.link.backend_is_closed() {
            self.0 = None;
            return Poll::Ready(None);
        }
        Poll::Ready(Some(match ready!(polled) {
            Ok(message) => Ok(Box::new(RabbitMqDelivery::new(
                Arc::clone(&open.subscription),
                message,
            ))),
            Err(error) => {
                self.0 = None;
                Err(error)
            }
        }))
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
