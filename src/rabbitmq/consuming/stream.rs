//! A consumer's stream of deliveries.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use futures::channel::oneshot;
use futures::future::BoxFuture;
use futures::{FutureExt, Stream, StreamExt};
use lapin::ErrorKind;
use lapin::message::Delivery as Message;

use super::channel::ConsumerChannel;
use super::delivery::RabbitMqDelivery;
use super::inbox::End;
use super::subscription::Subscription;
use crate::cooperation::draining;
use crate::rabbitmq::client::Client;
use crate::rabbitmq::tasks::{run_to_end, spawn};
use crate::rabbitmq::transport::connection::Connection;
use crate::rabbitmq::transport::pool::Role;
use crate::support::locking::lock;
use crate::{Delivery, DeliveryStream, Error, QueueConfig, Result};

pub(crate) async fn start(client: &Arc<Client>, config: &QueueConfig) -> Result<DeliveryStream> {
    let connection = client.pool.reserve_channel(Role::Consuming).await?;
    let (client, config) = (Arc::clone(client), config.clone());
    run_to_end(async move {
        let (queues, consumers) = (&client.queues, &client.consumers);
        let channel = ConsumerChannel::open(queues, consumers, connection, config).await?;
        let open = Open {
            subscription: Subscription::new(client, channel),
            cancelled: None,
            flow_stopped: None,
        };
        Ok(RabbitMqStream(Some(open)).boxed())
    })
    .await
}

/// `None` once it has ended.
struct RabbitMqStream(Option<Open>);

struct Open {
    subscription: Arc<Subscription>,
    /// Finds out why the broker has cancelled the consumer, once it has.
    cancelled: Option<BoxFuture<'static, Error>>,
    /// `None` until the stream is asked to drain.
    flow_stopped: Option<oneshot::Receiver<()>>,
}

impl Open {
    /// Ready once all that the broker has sent is in the inbox, or the channel is gone.
    fn poll_stop_flow(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        let stopped = self.flow_stopped.get_or_insert_with(|| {
            let (done, stopped) = oneshot::channel();
            let channel = Arc::clone(&self.subscription.channel);
            // Later settles wait for a cleanup, so none of them lets in another job.
            self.subscription.client.cleanups.start(async move {
                let _the_stream_reports_it = channel.cancel_when_filled().await;
                drop(done);
            });
            stopped
        });
        stopped.poll_unpin(cx).map(drop)
    }

    /// An error here is the stream's last item.
    fn poll_message(&mut self, cx: &mut Context<'_>) -> Poll<Result<Message>> {
        if draining::is_requested() && self.poll_stop_flow(cx).is_pending() {
            draining::note_unfinished();
            return Poll::Pending;
        }
        let channel = &self.subscription.channel;
        if channel.queue.is_deleted() {
            return Poll::Ready(Err(Error::UnknownQueue(channel.config.name.clone())));
        }
        loop {
            if let Some(cause) = &mut self.cancelled {
                return cause.poll_unpin(cx).map(Err);
            }
            let polled = lock(&channel.inbox).poll_next(cx);
            let error = match (polled, channel.check()) {
                (Poll::Pending, Ok(())) => return Poll::Pending,
                (Poll::Ready(Ok(message)), Ok(())) => return Poll::Ready(Ok(message)),
                // The broker has put this one back already. The cause may be behind it.
                (Poll::Ready(Ok(_)), Err(_)) => continue,
                (Poll::Ready(Err(End::Failed(error))), _) => last_error(&channel.connection, error),
                (Poll::Ready(Err(End::Cancelled)), Ok(())) if draining::is_requested() => {
                    return Poll::Pending;
                }
                (Poll::Ready(Err(End::Cancelled)), Ok(())) => {
                    let subscription = Arc::clone(&self.subscription);
                    let cause = spawn(async move { subscription.cause_of_cancel().await });
                    self.cancelled = Some(cause.boxed());
                    continue;
                }
                (Poll::Ready(Err(End::Cancelled)) | Poll::Pending, Err(error)) => error,
            };
            return Poll::Ready(Err(error));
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
        if open.subscription.client.pool.is_closed() {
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
        if let Some(Open { subscription, .. }) = self.0.take() {
            let client = Arc::clone(&subscription.client);
            // It fails only if the channel is gone, which puts everything back too.
            client.cleanups.start(subscription.end_stream());
        }
    }
}

impl Drop for RabbitMqStream {
    fn drop(&mut self) {
        self.end();
    }
}
