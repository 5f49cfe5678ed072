use lapin::options::BasicGetOptions;

use super::link::Link;
use super::topology::{self, DEFAULT_EXCHANGE, dead_letter_queue};
use super::{publisher, wire};
use crate::queue::validate_name;
use crate::{Envelope, Error, Result};

pub(super) async fn store(link: &Link, envelope: &Envelope, reason: &str) -> Result<()> {
    // Each time, since people empty this queue by deleting it.
    topology::declare_dead_letter_queue(link, &envelope.queue).await?;
    let headers = wire::dead_letter_headers(envelope, reason);
    let queue = dead_letter_queue(&envelope.queue);
    publisher::send(link, DEFAULT_EXCHANGE, &queue, envelope, headers).await
}

/// AMQP cannot look without taking. So this takes them all and acks none, and closing the channel
/// puts them back in order.
pub(super) async fn read(link: &Link, queue: &str) -> Result<Vec<(Envelope, String)>> {
    validate_name(queue)?;
    let name = dead_letter_queue(queue);
    let count = match topology::look_up(link, &name).await {
        Err(Error::UnknownQueue(_)) => {
            return topology::look_up(link, queue).await.map(|_| Vec::new());
        }
        count => count?,
    };
    let channel = link.open_channel().await?;
    let mut letters = Vec::new();
    for _ in 0..count {
        let get = channel.basic_get(name.as_str().into(), BasicGetOptions { no_ack: false });
        let Some(message) = link.ask(get).await? else {
            break;
        };
        let reason = wire::reason(&message.delivery);
        letters.push((wire::envelope(queue, message.delivery), reason));
    }
    link.close_channel(&channel).await?;
    Ok(letters)
}
