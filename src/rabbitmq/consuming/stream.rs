//! A consumer's stream of deliveries.

use std::cmp::Reverse;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use futures::future::BoxFuture;
use futures::{FutureExt, Stream, StreamExt};
use lapin::message::Delivery as Message;
use lapin::options::{BasicCancelOptions, BasicConsumeOptions};
use lapin::types::FieldTable;
use lapin::{Consumer, ErrorKind};

use super::delivery::RabbitMqDelivery;
use super::subscription::Subscription;
use crate::rabbitmq::client::Client;
use crate::rabbitmq::tasks::{run_to_end, spawn};
use crate::rabbitmq::topology;
use crate::rabbitmq::transport::connection::Connection;
use crate::rabbitmq::transport::pool::Role;
use crate::rabbitmq::transport::refusal::unknown_if_missing;
use crate::{Delivery, DeliveryStream, Error, QueueConfig, Result};

pub(crate) async fn start(client: &Arc<Client>, config: &QueueConfig) -> Result<DeliveryStream> {
    let connection = client.pool.reserve_channel(Role::Consuming).await?;
    let (client, config) = (Arc::clone(client), config.clone());
    run_to_end(async move {
        let subscription = Subscription::open(client, connection, config).await?;
        let (queue, options) = (&subscription.config.name, BasicConsumeOptions::default());
        let consume = (subscription.channel).basic_consume(
            queue.as_str().into(),
            "".into(),
            options,
            FieldTable::default(),
        );
        let consumer = subscription.connection.ask(consume).await;
        let open = Open {
            consumer: consumer.map_err(|error| unknown_if_missing(error, queue))?,
            subscription,
            cancelled: None,
        };
        Ok(RabbitMqStream(Some(open)).boxed())
    })
    .await
}

/// `None` once it has ended.
struct RabbitMqStream(Option<Open>);

struct Open {
    consumer: Consumer,
    subscription: Arc<Subscription>,
    /// Finds out why the broker has cancelled the consumer, once it has.
    cancelled: Option<BoxFuture<'static, Error>>,
}

impl Open {
    /// An error here is the stream's last item.
    fn poll_message(&mut self, cx: &mut Context<'_>) -> Poll<Result<Message>> {
        let subscription = &self.subscription;
        if subscription.queue.is_deleted() {
            return Poll::Ready(Err(Error::UnknownQueue(subscription.config.name.clone())));
        }
        loop {
            if let Some(cause) = &mut self.cancelled {
                return cause.poll_unpin(cx).map(Err);
            }
            let polled = self.consumer.poll_next_unpin(cx);
            let error = match (polled, subscription.check()) {
                (Poll::Pending, Ok(())) => return Poll::Pending,
                (Poll::Ready(Some(Ok(message))), Ok(())) => return Poll::Ready(Ok(message)),
                // The broker has put this one back already. The cause may be behind it.
                (Poll::Ready(Some(Ok(_))), Err(_)) => continue,
                (Poll::Ready(Some(Err(error))), _) => last_error(&subscription.connection, error),
                (Poll::Ready(None), Ok(())) => {
                    let cause = spawn(cause_of_cancel(Arc::clone(subscription)));
                    self.cancelled = Some(cause.boxed());
                    continue;
                }
                (Poll::Ready(None) | Poll::Pending, Err(error)) => error,
            };
            return Poll::Ready(Err(error));
        }
    }

    /// Stops the flow, and puts back what the stream has not yielded.
    async fn cancel(mut self) -> Result<()> {
        let subscription = &self.subscription;
        let (connection, channel) = (&subscription.connection, &subscription.channel);
        if Arc::strong_count(subscription) == 1 {
            connection.close_channel(channel).await;
            return Ok(());
        }
        let cancel = channel.basic_cancel(self.consumer.tag(), BasicCancelOptions::default());
        connection.ask(cancel).await?;
        // All that the broker sent came before its answer, so it is here by now.
        let unread = std::iter::from_fn(|| self.consumer.next().now_or_never()??.ok());
        let mut unread: Vec<_> = unread.collect();
        // They go back one by one, and another consumer may take each at once: so highest first.
        unread.sort_by_key(|message| {
            let priority = message.properties.priority().unwrap_or(0);
            Reverse(priority.min(subscription.config.max_priority))
        });
        let tags = Vec::from_iter(unread.into_iter().map(|message| message.delivery_tag));
        subscription.put_back(&tags).await
    }
}

/// The broker cancels a consumer when its queue is deleted, and also when the queue's node is down.
async fn cause_of_cancel(subscription: Arc<Subscription>) -> Error {
    let pool = &subscription.client.pool;
    match topology::look_up(pool, &subscription.config.name).await {
        Err(missing @ Error::UnknownQueue(_)) => missing,
        _ => {
            (subscription.connection.close_channel(&subscription.channel)).await;
            Error::Disconnected
        }
    }
}

fn last_error(connection: &Connection, error: lapin::Error) -> Error {
    let unreadable = matches!(error.kind(), ErrorKind::ParsingError(_));
    // For its effect: a connection that is lost must be known to be before the next call.
    connection.explain(error);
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
        if open.subscription.client.pool.are_closed() {
            self.end();
            return Poll::Ready(None);
        }
        Poll::Ready(Some(match ready!(polled) {
            Ok(message) => Ok(Box::new(RabbitMqDelivery::new(
                Arc::clone(&open.subscription),
                message,
            ))),
            Err(error) => {
                self.end();
                Err(error)
            }
        }))
    }
}

impl RabbitMqStream {
    fn end(&mut self) {
        if let Some(open) = self.0.take() {
            let client = Arc::clone(&open.subscription.client);
            // It fails only if the channel is gone, which puts everything back too.
            client.cleanups.start(open.cancel());
        }
    }
}

impl Drop for RabbitMqStream {
    fn drop(&mut self) {
        self.end();
    }
}
