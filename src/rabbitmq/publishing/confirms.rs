//! Sends messages, and reads the broker's confirmations.

use futures::future::try_join_all;
use lapin::BasicProperties;
use lapin::options::BasicPublishOptions;
use lapin::types::ShortString;

use crate::rabbitmq::transport::pool::{Pool, Role};
use crate::{Bytes, Result};

pub(crate) struct Message {
    pub properties: BasicProperties,
    pub payload: Bytes,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Sent {
    Stored,
    /// The broker found no queue for it, or for one that was sent with it: lapin cannot tell which.
    Returned,
    Refused,
}

pub(crate) async fn send_one(
    pool: &Pool,
    exchange: &str,
    queue: &str,
    message: Message,
) -> Result<Sent> {
    Ok(send(pool, exchange, queue, vec![message]).await?[0])
}

/// Sends `messages` in order, on one channel, and says what became of each.
pub(crate) async fn send(
    pool: &Pool,
    exchange: &str,
    queue: &str,
    messages: Vec<Message>,
) -> Result<Vec<Sent>> {
    let options = BasicPublishOptions {
        mandatory: true,
        immediate: false,
    };
    let [exchange, key] = [exchange, queue].map(ShortString::from);
    let publish =
        pool.request(Role::Publishing, move |channel| async move {
            let write = |Message {
                             properties,
                             payload,
                         }| {
                let (channel, exchange, key) = (&channel, exchange.clone(), key.clone());
                async move {
                    (channel.basic_publish(exchange, key, options, &payload, properties)).await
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
        });
    publish.await
}
