//! Sending a message, and making sure that a queue has it.

use std::time::Duration;

use lapin::Confirmation;
use lapin::options::BasicPublishOptions;
use lapin::types::FieldTable;

use super::link::Link;
use super::topology::{self, DEFAULT_EXCHANGE};
use super::wire;
use crate::queue::validate_broker_delay;
use crate::text::QueueName;
use crate::{Envelope, Error, Result};

/// Room in a frame for the other properties, and for what the broker adds on the ladder.
const FRAME_RESERVE_BYTES: usize = 8 * 1024;

pub(super) async fn publish(link: &Link, envelope: &Envelope, delay: Duration) -> Result<()> {
    envelope.validate()?;
    validate_broker_delay(delay)?;
    let mut headers = wire::headers(envelope);
    let exchange = if delay.is_zero() {
        DEFAULT_EXCHANGE.to_owned()
    } else {
        // The broker cannot see past the ladder, so it would not report a missing queue.
        topology::look_up(link, &envelope.queue).await?;
        link.ladder
            .get_or_try_init(|| topology::declare_ladder(link))
            .await?;
        topology::route_through_ladder(delay, &mut headers)
    };
    send(link, &exchange, &envelope.queue, envelope, headers).await
}

pub(super) async fn send(
    link: &Link,
    exchange: &str,
    queue: &str,
    envelope: &Envelope,
    headers: FieldTable,
) -> Result<()> {
    check_fits_a_frame(link, &headers)?;
    let borrowed = link.borrow_channel().await?;
    let options = BasicPublishOptions {
        mandatory: true,
        immediate: false,
    };
    let properties = wire::properties(envelope, headers);
    let sent = borrowed.channel.basic_publish(
        exchange.into(),
        queue.into(),
        options,
        &envelope.payload,
        properties,
    );
    let confirmation = link.ask(async { sent.await?.await }).await?;
    borrowed.give_back();
    match confirmation {
        Confirmation::Ack(None) => Ok(()),
        Confirmation::Ack(Some(_returned)) => Err(Error::UnknownQueue(queue.to_owned())),
        Confirmation::Nack(_) | Confirmation::NotRequested => Err(Error::backend(format!(
            "RabbitMQ refused a message for queue {}",
            QueueName(queue)
        ))),
    }
}

/// An oversized frame would end this connection, or a consumer's. A valid envelope always fits the
/// default size, but a broker can be set lower, and another client's message can be larger.
fn check_fits_a_frame(link: &Link, headers: &FieldTable) -> Result<()> {
    let size = wire::size(headers);
    let limit = link.frame_max().saturating_sub(FRAME_RESERVE_BYTES);
    if size > limit {
        return Err(Error::Invalid(format!(
            "the headers take {size} bytes on the wire; this connection's frame_max of {} leaves \
             a limit of {limit}",
            link.frame_max()
        )));
    }
    Ok(())
}
