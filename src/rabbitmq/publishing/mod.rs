//! Sending a message, and making sure that a queue has it.

pub(super) mod batches;
pub(super) mod confirms;

use std::time::Duration;

use lapin::types::FieldTable;

use self::confirms::{Message, Sent};
use super::client::Client;
use super::delays::ladder::{DelayLadder, Route};
use super::format::incoming::Incoming;
use super::format::outgoing::Outgoing;
use super::topology;
use super::transport::pool::Role;
use super::transport::refusal::{is_forbidden, is_not_found};
use crate::queue::validate_broker_delay;
use crate::text::QueueName;
use crate::{Bytes, Envelope, Error, Result};

/// Publishes a job, which may follow from one that was `delivered`.
pub(crate) async fn publish(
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
        let sent = client.batches.send(&envelope.queue, message).await?;
        return check_stored(client, &envelope.queue, sent).await;
    }
    match job.send_delayed(delay).await {
        // Nothing was stored, and the check mends what is missing.
        Err(error) if is_not_found(&error) => job.send_delayed(delay).await,
        outcome => outcome,
    }
}

pub(crate) async fn frame_max(client: &Client) -> Result<usize> {
    Ok(client.pool.get(Role::Publishing).await?.frame_max())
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
        match confirms::send_one(&self.client.pool, &exchange, queue, message).await? {
            Sent::Stored => Ok(()),
            Sent::Refused => Err(refused(queue)),
            Sent::Returned => Err(Error::backend(
                "a part of the delay ladder has been deleted",
            )),
        }
    }
}

/// The error, if any, for a message that was sent straight to `queue`.
pub(crate) async fn check_stored(client: &Client, queue: &str, sent: Sent) -> Result<()> {
    match sent {
        Sent::Stored => return Ok(()),
        // A queue whose node is down returns messages too, and that will pass.
        Sent::Returned => drop(topology::look_up(&client.pool, queue).await?),
        Sent::Refused => {}
    }
    Err(refused(queue))
}

pub(crate) fn refused(queue: &str) -> Error {
    Error::backend(format!(
        "RabbitMQ refused a message for queue {}",
        QueueName(queue)
    ))
}
