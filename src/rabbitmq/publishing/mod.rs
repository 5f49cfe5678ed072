//! Sending a message, and making sure that a queue has it.

pub(super) mod batches;
pub(super) mod confirms;

use std::time::Duration;

use lapin::types::FieldTable;

use self::confirms::{Message, Sent};
use super::client::Client;
use super::delays::explain_refusal;
use super::delays::ladder::{Route, travelling_priority};
use super::format::incoming::Incoming;
use super::format::outgoing::Outgoing;
use super::topology::{self, DEFAULT_EXCHANGE};
use super::transport::pool::Role;
use super::transport::refusal::is_not_found;
use crate::queue::validate_broker_delay;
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
        priority: client
            .queues
            .fixed_priority(&envelope.queue)
            .unwrap_or(envelope.priority),
    };
    if delay.is_zero() {
        let message = job.message(job.priority, &FieldTable::default(), 0)?;
        let sent = client
            .batches
            .send(DEFAULT_EXCHANGE, &envelope.queue, message)
            .await?;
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
    /// What its queue is to sort it as.
    priority: u8,
}

impl Job<'_> {
    fn message(&self, priority: u8, routing: &FieldTable, growth: usize) -> Result<Message> {
        let outgoing = Outgoing::new(self.envelope, self.delivered).sorted_as(priority);
        Ok(Message {
            properties: outgoing.fit(self.frame_max, routing, growth)?,
            payload: self.envelope.payload.clone(),
        })
    }

    async fn send_delayed(&self, delay: Duration) -> Result<()> {
        let outcome = self.send_down_the_ladder(delay).await;
        if let Err(Error::Backend(_)) = outcome {
            self.client.delays.check_again();
        }
        outcome
    }

    async fn send_down_the_ladder(&self, delay: Duration) -> Result<()> {
        let (client, name) = (self.client, &self.envelope.queue);
        let max_priority = (client.queues.declared(name)).and_then(|queue| queue.max_priority);
        let priority = travelling_priority(self.priority, max_priority);
        let route = Route::new(delay, priority);
        let message = self.message(priority, &route.headers(), route.growth(self.envelope))?;
        let send = async {
            (client.delays.prepare(&route, &client.queues.get(name))).await?;
            (client.batches.send(&route.entry_exchange(), name, message)).await
        };
        match send.await.map_err(|error| explain_refusal(error, name))? {
            Sent::Returned => Err(Error::backend(
                "a part of the delay ladder has been deleted",
            )),
            sent => sent.into_result(name),
        }
    }
}

/// The error, if any, for a message that was sent straight to `queue`.
pub(crate) async fn check_stored(client: &Client, queue: &str, sent: Sent) -> Result<()> {
    // A queue whose node is down returns messages too, and that will pass.
    if sent == Sent::Returned {
        topology::look_up(&client.pool, queue).await?;
    }
    sent.into_result(queue)
}
