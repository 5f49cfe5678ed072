//! Sends messages, and reads the broker's confirmations.

use futures::future::try_join_all;
use lapin::options::BasicPublishOptions;
use lapin::types::ShortString;
use lapin::{BasicProperties, Channel};

use crate::queue::QueueName;
use crate::rabbitmq::transport::pool::{Pool, Role};
use crate::rabbitmq::transport::refusal::Refusal;
use crate::{Bytes, Error, Result};

pub(crate) struct Message {
    pub properties: BasicProperties,
    pub payload: Bytes,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Sent {
    Stored,
    /// The broker found no queue for it, or for one that was sent with it: lapin cannot tell which.
    Returned,
    /// It may pass another time.
    Refused,
    TooLarge {
        size: usize,
        limit: usize,
    },
}

impl Sent {
    pub fn into_result(self, queue: &str) -> Result<()> {
        let queue = QueueName(queue);
        match self {
            Self::Stored => Ok(()),
            Self::Returned | Self::Refused => Err(Error::backend(format!(
                "RabbitMQ refused a message for queue {queue}"
            ))),
            Self::TooLarge { size, limit } => Err(Error::Invalid(format!(
                "the payload for queue {queue} is {size} bytes long; the limit is {limit} bytes, \
                 by the broker's max_message_size"
            ))),
        }
    }
}

pub(crate) async fn send_one(
    pool: &Pool,
    exchange: &str,
    queue: &str,
    message: Message,
) -> Result<Sent> {
    Ok(send(pool, exchange, queue, || vec![message]).await?[0])
}

/// Sends `messages` in order, on one channel, and says what became of each. It asks for them only
/// once it has the channel.
pub(crate) async fn send(
    pool: &Pool,
    exchange: &str,
    queue: &str,
    messages: impl FnOnce() -> Vec<Message> + Send + 'static,
) -> Result<Vec<Sent>> {
    let [exchange, key] = [exchange, queue].map(ShortString::from);
    let publish = pool.request(Role::Publishing, move |channel| async move {
        let messages = messages();
        let sizes = Vec::from_iter(messages.iter().map(|message| message.payload.len()));
        let error = match publish(&channel, exchange, key, messages).await {
            Ok(outcomes) => return Ok(outcomes),
            Err(error) => error,
        };
        let Some(Refusal::TooLarge { limit }) = Refusal::of(&error) else {
            return Err(error);
        };
        // It has closed the channel for them all, but not all are to blame.
        let outcome = |size| match size > limit {
            true => Sent::TooLarge { size, limit },
            false => Sent::Refused,
        };
        Ok(sizes.into_iter().map(outcome).collect())
    });
    publish.await
}

async fn publish(
    channel: &Channel,
    exchange: ShortString,
    key: ShortString,
    messages: Vec<Message>,
) -> lapin::Result<Vec<Sent>> {
    let options = BasicPublishOptions {
        mandatory: true,
        immediate: false,
    };
    let write = |message: Message| {
        let (exchange, key) = (exchange.clone(), key.clone());
        async move {
            let (payload, properties) = (&message.payload, message.properties);
            (channel.basic_publish(exchange, key, options, payload, properties)).await
        }
    };
    let (mut outcomes, mut any_returned) = (Vec::with_capacity(messages.len()), false);
    for confirm in try_join_all(messages.into_iter().map(write)).await? {
        let confirmation = confirm.await?;
        outcomes.push(match confirmation.is_ack() {
            true => Sent::Stored,
            false => Sent::Refused,
        });
        any_returned |= confirmation.take_message().is_some();
    }
    if any_returned {
        outcomes.fill(Sent::Returned);
    }
    Ok(outcomes)
}
