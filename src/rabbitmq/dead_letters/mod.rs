//! Stores, lists, redrives and discards dead letters.

mod reader;
mod returned;

use std::sync::Arc;

use futures::FutureExt;
use lapin::types::FieldTable;

use self::reader::{Intent, Reader, with_reader};
use super::client::Client;
use super::format::incoming::Incoming;
use super::format::outgoing::Outgoing;
use super::format::wire;
use super::publishing;
use super::publishing::confirms::{self, Message, Sent};
use super::topology::{self, DEFAULT_EXCHANGE, QueueType, dead_letter_queue};
use crate::admin::redriven;
use crate::queue::QueueName;
use crate::{Envelope, Error, QueueConfig, Result, Select};

/// These bound the memory of a redrive, and the duplicates that a failure of it can leave.
const BATCH_LETTERS: usize = 100;
const BATCH_BYTES: usize = 1024 * 1024;

/// Makes the dead-letter queue of `queue`, or accepts the one that is there.
pub(crate) async fn provide_queue(client: &Client, queue: &str, kind: QueueType) -> Result<()> {
    let refusal = match topology::declare_dead_letter_queue(&client.pool, queue, kind).await {
        Err(Error::Invalid(refusal)) => refusal,
        outcome => return outcome,
    };
    if (topology::count_dead_letters(&client.pool, queue).await?).is_none() {
        return Err(Error::Invalid(refusal));
    }
    if kind == QueueType::Quorum {
        tracing::warn!(
            target: "membroker",
            refusal,
            "the dead letters of {} go to a queue that may not be replicated",
            QueueName(queue)
        );
    }
    Ok(())
}

/// Makes the dead-letter queue ahead of need, since the broker and lapin each log an error for every
/// look at a queue that is missing. A refusal can wait until there is a letter to store.
pub(crate) async fn prepare_queue(client: &Client, queue: &str) -> Result<()> {
    // Every release makes that of a replicated queue at `declare`, so a missing one is classic.
    let kind = (client.queues.declared(queue)).map_or(QueueType::Classic, |known| known.queue_type);
    match topology::declare_dead_letter_queue(&client.pool, queue, kind).await {
        Err(Error::Invalid(_) | Error::Backend(_)) => Ok(()),
        outcome => outcome,
    }
}

pub(crate) async fn store(
    client: &Client,
    config: &QueueConfig,
    job: &Incoming,
    reason: &str,
) -> Result<()> {
    let frame_max = publishing::frame_max(client).await?;
    let letter = Outgoing::new(&job.envelope, Some(job)).with_reason(reason);
    let kind = client.queues.type_of(config);
    let letter = match kind {
        QueueType::Classic => letter,
        // From RabbitMQ 4 on, it would put an urgent letter ahead of older ones.
        QueueType::Quorum => letter.sorted_as(0),
    };
    let properties = letter.fit(frame_max, &FieldTable::default(), 0)?;
    let name = dead_letter_queue(&config.name);
    let send = || {
        let message = Message {
            properties: properties.clone(),
            payload: job.envelope.payload.clone(),
        };
        // Not in a batch, which cannot tell the letters that were returned from those that were not.
        confirms::send_one(&client.pool, DEFAULT_EXCHANGE, &name, message)
    };
    let mut sent = send().await?;
    if sent == Sent::Returned {
        // The job queue was not declared by this release, or someone has deleted its dead letters.
        provide_queue(client, &config.name, kind).await?;
        sent = send().await?;
    }
    sent.into_result(&name)
}

pub(crate) async fn count(client: &Client, queue: &str) -> Result<usize> {
    let visible = topology::count_dead_letters(&client.pool, queue);
    match client
        .queues
        .get(queue)
        .inspections
        .correct(visible)
        .await?
    {
        Some(count) => Ok(count),
        None => prepare_queue(client, queue).await.map(|()| 0),
    }
}

/// `None` if `queue` has no dead-letter queue.
pub(crate) async fn list(
    client: &Arc<Client>,
    queue: &str,
    limit: usize,
) -> Result<Option<Vec<(Envelope, String)>>> {
    let listing = with_reader(client, queue, Intent::Inspect, move |reader| {
        async move {
            let mut letters = Vec::new();
            for _ in 0..limit.min(reader.count) {
                let Some(letter) = reader.next().await? else {
                    break;
                };
                let reason = letter.text_header(wire::REASON).unwrap_or_default();
                letters.push((letter.envelope, reason));
            }
            Ok(letters)
        }
        .boxed()
    });
    listing.await
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Removal {
    Redrive,
    Discard,
}

pub(crate) async fn remove(
    client: &Arc<Client>,
    queue: &str,
    which: Select,
    removal: Removal,
) -> Result<usize> {
    let intent = match which {
        Select::Id(_) => Intent::Inspect,
        Select::All | Select::Oldest(_) => Intent::Remove,
    };
    let removing = with_reader(client, queue, intent, move |reader| {
        remove_selected(reader, which, removal).boxed()
    });
    match removing.await? {
        Some(removed) => Ok(removed),
        None => prepare_queue(client, queue).await.map(|()| 0),
    }
}

async fn remove_selected(reader: &mut Reader, which: Select, removal: Removal) -> Result<usize> {
    let to_read = match which {
        Select::Oldest(limit) => limit.min(reader.count),
        Select::All | Select::Id(_) => reader.count,
    };
    let (mut removed, mut batch, mut bytes) = (0, Vec::new(), 0);
    for _ in 0..to_read {
        let Some(letter) = reader.next().await? else {
            break;
        };
        if matches!(which, Select::Id(id) if id != letter.envelope.id) {
            continue;
        }
        bytes += letter.envelope.payload.len();
        batch.push(letter);
        if batch.len() == BATCH_LETTERS || bytes >= BATCH_BYTES {
            removed += remove_batch(reader, &std::mem::take(&mut batch), removal).await?;
            bytes = 0;
        }
    }
    Ok(removed + remove_batch(reader, &batch, removal).await?)
}

async fn remove_batch(
    reader: &mut Reader,
    letters: &[Incoming],
    removal: Removal,
) -> Result<usize> {
    if letters.is_empty() {
        return Ok(0);
    }
    if removal == Removal::Redrive {
        let frame_max = publishing::frame_max(&reader.client).await?;
        let as_job = |letter: &Incoming| {
            let job = redriven(letter.envelope.clone());
            let priority = reader.client.queues.fixed_priority(&reader.queue);
            let outgoing =
                Outgoing::new(&job, Some(letter)).sorted_as(priority.unwrap_or(job.priority));
            Ok(Message {
                properties: outgoing.fit(frame_max, &FieldTable::default(), 0)?,
                payload: job.payload,
            })
        };
        let jobs = letters.iter().map(as_job).collect::<Result<_>>()?;
        let (client, queue) = (&reader.client, &reader.queue);
        let mut outcomes = confirms::send(&client.pool, DEFAULT_EXCHANGE, queue, || jobs).await?;
        // A job that is too large is why the others were refused.
        outcomes.sort_by_key(|sent| !matches!(sent, Sent::TooLarge { .. }));
        for sent in outcomes {
            publishing::check_stored(client, queue, sent).await?;
        }
    }
    let tags = Vec::from_iter(letters.iter().map(|letter| letter.tag));
    reader.remove(&tags).await?;
    Ok(tags.len())
}
