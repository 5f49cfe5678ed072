//! Sending a message, and making sure that a queue has it.

use std::time::Duration;

use lapin::options::BasicPublishOptions;
use lapin::types::{FieldTable, ShortString};
use lapin::{BasicProperties, Confirmation};

use super::client::Client;
use super::connections::Role;
use super::incoming::Incoming;
use super::ladder::{DelayLadder, Route};
use super::outgoing::Outgoing;
use super::refusal::{is_forbidden, is_not_found};
use super::topology::{self, DEFAULT_EXCHANGE};
use crate::queue::validate_broker_delay;
use crate::text::QueueName;
use crate::{Bytes, Envelope, Error, Result};

pub(super) struct Message {
    pub properties: BasicProperties,
    pub payload: Bytes,
}

#[derive(PartialEq)]
pub(super) enum Sent {
    Stored,
    /// The broker found no queue for it.
    Returned,
}

/// Publishes a job, which may follow from one that was `delivered`.
pub(super) async fn publish(
    client: &Client,
    envelope: &Envelope,
    delay: Duration,
    delivered: Option<&Incoming>,
) -> Result<()> {
    let frame_max = frame_max(client).await?;
    validate(envelope, delivered)?;
    validate_broker_delay(delay)?;
    let job = Job {
        client,
        envelope,
        delivered,
        frame_max,
    };
    if delay.is_zero() {
        let message = job.message(&FieldTable::default(), 0)?;
        return send_to_queue(client, &envelope.queue, vec![message]).await;
    }
    match job.send_delayed(delay).await {
        // Nothing was stored, and the check mends what is missing.
        Err(error) if is_not_found(&error) => job.send_delayed(delay).await,
        outcome => outcome,
    }
}

pub(super) async fn frame_max(client: &Client) -> Result<usize> {
    Ok(client.connections.get(Role::Publishing).await?.frame_max())
}

/// What a job was delivered with is held against no limit, or it could never be retried.
fn validate(envelope: &Envelope, delivered: Option<&Incoming>) -> Result<()> {
    let Some(Incoming { envelope: old, .. }) = delivered else {
        return envelope.validate();
    };
    envelope.validate_apart_from(&old.headers).or_else(|error| {
        if envelope.payload != old.payload {
            return Err(error);
        }
        (envelope.clone().with_payload(Bytes::new())).validate_apart_from(&old.headers)
    })
}

struct Job<'a> {
    client: &'a Client,
    envelope: &'a Envelope,
    delivered: Option<&'a Incoming>,
    frame_max: usize,
}

impl Job<'_> {
    fn message(&self, routing: &FieldTable, growth: usize) -> Result<Message> {
        let outgoing = Outgoing::new(self.envelope, self.delivered);
        Ok(Message {
            properties: outgoing.fit(self.frame_max, routing, growth)?,
            payload: self.envelope.payload.clone(),
        })
    }

    async fn send_delayed(&self, delay: Duration) -> Result<()> {
        let (delays, queue) = (&self.client.delays, &self.envelope.queue);
        let outcome = async {
            let route = delays.route(queue, delay, self.envelope.priority).await?;
            match self.send_along(&route).await {
                Err(error) if route.ladder == DelayLadder::Quorum && is_forbidden(&error) => {
                    delays.fall_back(&error);
                    (self.send_along(&delays.classic_route(queue, delay).await?)).await
                }
                outcome => outcome,
            }
        };
        let outcome = outcome.await;
        if let Err(Error::Backend(_) | Error::UnknownQueue(_)) = outcome {
            delays.check_again();
        }
        outcome
    }

    async fn send_along(&self, route: &Route) -> Result<()> {
        let message = self.message(&route.headers(), route.growth(self.envelope))?;
        let (exchange, queue) = (route.entry_exchange(), &self.envelope.queue);
        match send(self.client, &exchange, queue, vec![message]).await? {
            Sent::Stored => Ok(()),
            Sent::Returned => Err(Error::backend(
                "a part of the delay ladder has been deleted",
            )),
        }
    }
}

pub(super) async fn send_to_queue(
    client: &Client,
    queue: &str,
    messages: Vec<Message>,
) -> Result<()> {
    if send(client, DEFAULT_EXCHANGE, queue, messages).await? == Sent::Stored {
        return Ok(());
    }
    // A queue whose node is down returns messages too, and that will pass.
    topology::look_up(&client.connections, queue).await?;
    Err(refused(queue))
}

/// Sends `messages` in order. Unless all are stored, there is no telling which of them are.
pub(super) async fn send(
    client: &Client,
    exchange: &str,
    queue: &str,
    messages: Vec<Message>,
) -> Result<Sent> {
    let options = BasicPublishOptions {
        mandatory: true,
        immediate: false,
    };
    let [exchange, key] = [exchange, queue].map(ShortString::from);
    let publish = (client.connections).request(Role::Publishing, move |channel| async move {
        let mut pending = Vec::with_capacity(messages.len());
        for Message {
            properties,
            payload,
        } in messages
        {
            let (exchange, key) = (exchange.clone(), key.clone());
            pending
                .push((channel.basic_publish(exchange, key, options, &payload, properties)).await?);
        }
        let (mut returned, mut all_acked) = (false, true);
        for confirm in pending {
            let confirmation: Confirmation = confirm.await?;
            all_acked &= confirmation.is_ack();
            returned |= confirmation.take_message().is_some();
        }
        Ok(all_acked.then_some(if returned {
            Sent::Returned
        } else {
            Sent::Stored
        }))
    });
    publish.await?.ok_or_else(|| refused(queue))
}

pub(super) fn refused(queue: &str) -> Error {
    Error::backend(format!(
        "RabbitMQ refused a message for queue {}",
        QueueName(queue)
    ))
}
