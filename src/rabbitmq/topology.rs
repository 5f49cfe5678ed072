//! The queues and exchanges on the broker. They outlive any release of this crate, so their names
//! and arguments must not change: a different ladder needs a new version in its names.
//!
//! RabbitMQ expires only the message at the head of a queue, so delays of different lengths cannot
//! share one. A delay is taken as a binary number of milliseconds instead. Rung `n` of a ladder
//! holds every message for 2^n ms, and a message stops on the rungs whose bit is set.

use std::time::Duration;

use lapin::ExchangeKind;
use lapin::options::{ExchangeDeclareOptions, QueueBindOptions, QueueDeclareOptions};
use lapin::protocol::AMQPSoftError;
use lapin::types::{AMQPValue, FieldTable};

use super::link::{Link, is_refusal};
use super::wire::string;
use crate::text::QueueName;
use crate::{Error, QueueConfig, Result};

/// Enough for 397 days.
const RUNGS: u32 = 35;
const LADDER_EXIT: &str = "membroker.delay.v1.exit";
/// Routes a message to the queue that its routing key names.
pub(super) const DEFAULT_EXCHANGE: &str = "";

pub(super) fn dead_letter_queue(queue: &str) -> String {
    format!("membroker.dead.{queue}")
}

/// The name of both the exchange and the queue of a rung.
fn rung(n: u32) -> String {
    format!("membroker.delay.v1.{n:02}")
}

fn stop_header(n: u32) -> String {
    format!("membroker-delay-{n}")
}

/// Adds the headers that steer a message down the ladder, and gives the exchange to send it to.
/// `delay` must not be zero, nor more than the ladder holds.
pub(super) fn route_through_ladder(delay: Duration, headers: &mut FieldTable) -> String {
    let millis = delay.as_nanos().div_ceil(1_000_000);
    for n in (0..RUNGS).filter(|n| (millis >> n) & 1 == 1) {
        headers.insert(stop_header(n).into(), AMQPValue::Boolean(true));
    }
    rung(millis.ilog2())
}

fn table<const N: usize>(entries: [(&str, AMQPValue); N]) -> FieldTable {
    let mut table = FieldTable::default();
    for (name, value) in entries {
        table.insert(name.into(), value);
    }
    table
}

async fn declare(link: &Link, name: &str, mut arguments: FieldTable) -> Result<()> {
    // A vhost's default type may be one with other priorities and another order of redelivery.
    arguments.insert("x-queue-type".into(), string("classic"));
    let borrowed = link.borrow_channel().await?;
    let options = QueueDeclareOptions::durable();
    link.ask(
        borrowed
            .channel
            .queue_declare(name.into(), options, arguments),
    )
    .await?;
    borrowed.give_back();
    Ok(())
}

pub(super) async fn declare_queue(link: &Link, config: &QueueConfig) -> Result<()> {
    let arguments = match config.max_priority {
        // Versions of RabbitMQ disagree on what an explicit 0 means.
        0 => table([]),
        max => table([("x-max-priority", AMQPValue::LongInt(max.into()))]),
    };
    declare(link, &config.name, arguments).await.map_err(|error| match &error {
        Error::Backend(why) if is_refusal(&error, AMQPSoftError::PRECONDITIONFAILED) => {
            Error::Invalid(format!(
                "queue {} exists with other settings, and cannot be declared with max_priority {}: {why}",
                QueueName(&config.name),
                config.max_priority
            ))
        }
        _ => error,
    })
}

pub(super) async fn declare_dead_letter_queue(link: &Link, queue: &str) -> Result<()> {
    declare(link, &dead_letter_queue(queue), table([])).await
}

/// Turns the broker's "not found" about `queue` into `UnknownQueue`.
pub(super) fn unknown_if_missing(error: Error, queue: &str) -> Error {
    if is_refusal(&error, AMQPSoftError::NOTFOUND) {
        return Error::UnknownQueue(queue.to_owned());
    }
    error
}

/// How many messages are ready in `queue`, or `UnknownQueue`.
pub(super) async fn look_up(link: &Link, queue: &str) -> Result<u32> {
    let borrowed = link.borrow_channel().await?;
    let options = QueueDeclareOptions::default().passive();
    let found = link
        .ask(
            borrowed
                .channel
                .queue_declare(queue.into(), options, table([])),
        )
        .await;
    let found = found.map_err(|error| unknown_if_missing(error, queue))?;
    borrowed.give_back();
    Ok(found.message_count())
}

/// Builds from the bottom, so that what a message can reach is always there.
pub(super) async fn declare_ladder(link: &Link) -> Result<()> {
    let exit = Rung {
        name: LADDER_EXIT,
        kind: ExchangeKind::Fanout,
        exchange_arguments: table([]),
        binding: table([]),
        hold_millis: 0,
        below: DEFAULT_EXCHANGE,
    };
    exit.declare(link).await?;
    for n in 0..RUNGS {
        let below = n.checked_sub(1).map_or(LADDER_EXIT.to_owned(), rung);
        let rung = Rung {
            name: &rung(n),
            kind: ExchangeKind::Headers,
            exchange_arguments: table([("alternate-exchange", string(&below))]),
            binding: table([
                ("x-match", string("all")),
                (&stop_header(n), AMQPValue::Boolean(true)),
            ]),
            hold_millis: 1 << n,
            below: &below,
        };
        rung.declare(link).await?;
    }
    Ok(())
}

/// An exchange that feeds a queue, whose messages expire into the exchange below.
struct Rung<'a> {
    name: &'a str,
    kind: ExchangeKind,
    exchange_arguments: FieldTable,
    binding: FieldTable,
    hold_millis: i64,
    below: &'a str,
}

impl Rung<'_> {
    async fn declare(self, link: &Link) -> Result<()> {
        let expiry = table([
            ("x-message-ttl", AMQPValue::LongLongInt(self.hold_millis)),
            ("x-dead-letter-exchange", string(self.below)),
        ]);
        declare(link, self.name, expiry).await?;

        let borrowed = link.borrow_channel().await?;
        let (channel, name) = (&borrowed.channel, || self.name.into());
        let durable = ExchangeDeclareOptions {
            durable: true,
            ..Default::default()
        };
        link.ask(channel.exchange_declare(name(), self.kind, durable, self.exchange_arguments))
            .await?;
        let options = QueueBindOptions::default();
        link.ask(channel.queue_bind(name(), name(), "".into(), options, self.binding))
            .await?;
        borrowed.give_back();
        Ok(())
    }
}
