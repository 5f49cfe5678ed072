//! Declares and looks up queues and exchanges. They outlive any release of this crate, so their
//! names and arguments must not change.

use lapin::ExchangeKind;
use lapin::options::{ExchangeDeclareOptions, QueueBindOptions, QueueDeclareOptions};
use lapin::types::{AMQPValue, FieldTable, ShortString};

use super::format::wire::{string, table};
use super::transport::pool::{Pool, Role};
use super::transport::refusal::unknown_if_missing;
use crate::queue::QueueName;
use crate::{Error, QueueConfig, Result};

/// Routes a message to the queue that its routing key names.
pub(super) const DEFAULT_EXCHANGE: &str = "";

pub(super) fn dead_letter_queue(queue: &str) -> String {
    format!("membroker.dead.{queue}")
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum QueueType {
    Classic,
    Quorum,
}

impl QueueType {
    pub fn of(config: &QueueConfig) -> Self {
        match config.replicated {
            true => Self::Quorum,
            false => Self::Classic,
        }
    }

    /// The type is always named, since a vhost can have any default.
    pub fn arguments(self) -> FieldTable {
        match self {
            Self::Classic => table([("x-queue-type", string("classic"))]),
            // RabbitMQ 4 destroys a message at its 20th return by default. Its -1 for "no limit"
            // makes 3.10 do so at the first, so a limit that is out of reach stands in for none.
            Self::Quorum => table([
                ("x-queue-type", string("quorum")),
                ("x-delivery-limit", AMQPValue::LongLongInt(i64::MAX)),
            ]),
        }
    }
}

pub(super) async fn declare_queue(pool: &Pool, name: &str, arguments: FieldTable) -> Result<()> {
    let (name, options) = (name.into(), QueueDeclareOptions::durable());
    let declare = pool.request(Role::Requests, move |channel| async move {
        channel.queue_declare(name, options, arguments).await
    });
    declare.await.map(drop)
}

pub(super) async fn declare_exchange(
    pool: &Pool,
    name: &str,
    kind: ExchangeKind,
    alternate: Option<&str>,
) -> Result<()> {
    let options = ExchangeDeclareOptions {
        durable: true,
        ..Default::default()
    };
    let name = name.into();
    let arguments = table(alternate.map(|name| ("alternate-exchange", string(name))));
    let declare = pool.request(Role::Requests, move |channel| async move {
        (channel.exchange_declare(name, kind, options, arguments)).await
    });
    declare.await
}

pub(super) struct Binding<'a> {
    pub exchange: &'a str,
    pub queue: &'a str,
    pub routing_key: &'a str,
    pub arguments: FieldTable,
}

pub(super) async fn bind(pool: &Pool, binding: Binding<'_>) -> Result<()> {
    let [queue, exchange, key] =
        [binding.queue, binding.exchange, binding.routing_key].map(ShortString::from);
    let (options, arguments) = (QueueBindOptions::default(), binding.arguments);
    let bind = pool.request(Role::Requests, move |channel| async move {
        (channel.queue_bind(queue, exchange, key, options, arguments)).await
    });
    bind.await
}

pub(super) async fn declare_job_queue(pool: &Pool, config: &QueueConfig) -> Result<()> {
    let mut arguments = QueueType::of(config).arguments();
    // Versions of RabbitMQ disagree on what an explicit 0 means.
    if config.max_priority > 0 {
        let max = AMQPValue::LongInt(config.max_priority.into());
        arguments.insert("x-max-priority".into(), max);
    }
    let declared = declare_queue(pool, &config.name, arguments).await;
    declared.map_err(|error| {
        let settings = format!(
            "with max_priority {} and replicated {}",
            config.max_priority, config.replicated
        );
        name_queue_if_invalid(error, &config.name, &settings)
    })
}

pub(super) async fn declare_dead_letter_queue(
    pool: &Pool,
    queue: &str,
    kind: QueueType,
) -> Result<()> {
    let name = dead_letter_queue(queue);
    let declared = declare_queue(pool, &name, kind.arguments()).await;
    let settings = format!("with replicated {}", kind == QueueType::Quorum);
    declared.map_err(|error| name_queue_if_invalid(error, &name, &settings))
}

fn name_queue_if_invalid(error: Error, queue: &str, settings: &str) -> Error {
    match error {
        Error::Invalid(why) => Error::Invalid(format!(
            "queue {} cannot be declared {settings}: {why}",
            QueueName(queue)
        )),
        other => other,
    }
}

/// The counts of `queue`, or `UnknownQueue`.
pub(super) async fn look_up(pool: &Pool, queue: &str) -> Result<lapin::Queue> {
    let (name, options) = (queue.into(), QueueDeclareOptions::default().passive());
    let found = pool.request(Role::Requests, move |channel| async move {
        (channel.queue_declare(name, options, FieldTable::default())).await
    });
    (found.await).map_err(|error| unknown_if_missing(error, queue))
}

/// How many dead letters `queue` has, or `None` if it has no queue for them.
pub(super) async fn count_dead_letters(pool: &Pool, queue: &str) -> Result<Option<usize>> {
    match look_up(pool, &dead_letter_queue(queue)).await {
        Ok(found) => Ok(Some(found.message_count() as usize)),
        Err(Error::UnknownQueue(_)) => Ok(None),
        Err(error) => Err(error),
    }
}
