//! Goes through a queue's dead letters. AMQP cannot look without taking, so a reader takes them one
//! by one, acks those that are to go, and puts the others back at its end.

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use futures::channel::oneshot;
use futures::future::{BoxFuture, try_join_all};
use futures_timer::Delay;
use lapin::Channel;
use lapin::options::{BasicAckOptions, BasicGetOptions, BasicNackOptions, BasicQosOptions};

use super::returned::was_returned_to_quorum_queue;
use crate::Result;
use crate::rabbitmq::client::Client;
use crate::rabbitmq::format::incoming::Incoming;
use crate::rabbitmq::tasks::spawn;
use crate::rabbitmq::topology::{self, dead_letter_queue};
use crate::rabbitmq::transport::connection::Connection;
use crate::rabbitmq::transport::pool::Role;

/// Beyond 32 settles that a quorum queue has not yet stored, the broker holds further ones back. It
/// then reverses their order, and forgets them if the channel closes.
const SETTLE_BATCH: usize = 16;
/// A classic queue is slow to take this many back in batches, so its type is worth finding out.
const MANY_LETTERS: usize = 200;
const RECOUNT_PAUSES_MILLIS: [u64; 10] = [1, 2, 4, 8, 16, 32, 64, 128, 256, 512];

/// What becomes of the letters that a reader takes.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Intent {
    /// Some or all go back, so they still count.
    Inspect,
    /// All are removed, so they count no longer.
    Remove,
}

pub(crate) struct Reader {
    pub client: Arc<Client>,
    pub queue: String,
    /// How many there were at the start. Later ones are behind them.
    pub count: usize,
    connection: Arc<Connection>,
    channel: Channel,
    caller: oneshot::Sender<()>,
    /// Taken for another purpose, and still to be given to the caller.
    ahead: VecDeque<Incoming>,
    /// The tags of those that are taken, and not removed.
    held: BTreeSet<u64>,
    removed: usize,
    /// Whether the last one taken had been put back into a quorum queue before.
    among_returned: bool,
    /// Only a letter that has been put back before shows this.
    is_quorum: bool,
}

/// Runs `read` as the only reader of this backend, or gives `None` if `queue` has no dead-letter
/// queue. If the caller is dropped, the reader finds no more letters, and so comes to its end.
pub(crate) async fn with_reader<T: Send + 'static>(
    client: &Arc<Client>,
    queue: &str,
    intent: Intent,
    read: impl FnOnce(&mut Reader) -> BoxFuture<'_, Result<T>> + Send + 'static,
) -> Result<Option<T>> {
    let connection = client.pool.get(Role::Requests).await?;
    let (client, queue) = (Arc::clone(client), queue.to_owned());
    let (caller, _still_waiting) = oneshot::channel();
    spawn(async move {
        let in_use = client.queues.get(&queue);
        let _only_reader = in_use.dead_letter_reader.lock().await;
        // Those who waited behind a time-out fail with it, and do not each sit out their own.
        connection.check()?;
        if caller.is_canceled() {
            return Ok(None);
        }
        let Some(count) = topology::count_dead_letters(&client.pool, &queue).await? else {
            return Ok(None);
        };
        let _inspection = (intent == Intent::Inspect).then(|| in_use.inspections.begin(count));
        let connection = client.pool.reserve_channel(Role::Requests).await?;
        let mut reader = Reader {
            channel: connection.open_channel().await?,
            connection,
            client,
            queue,
            count,
            caller,
            ahead: VecDeque::new(),
            held: BTreeSet::new(),
            is_quorum: false,
            removed: 0,
            among_returned: false,
        };
        let outcome = async {
            if intent == Intent::Inspect && count > MANY_LETTERS {
                reader.learn_queue_type().await?;
            }
            read(&mut reader).await
        };
        let outcome = outcome.await;
        // If this fails the channel is gone, which puts them back too.
        let _ = reader.put_back().await;
        reader.connection.close_channel(&reader.channel).await;
        outcome.map(Some)
    })
    .await
}

impl Reader {
    pub async fn next(&mut self) -> Result<Option<Incoming>> {
        match self.ahead.pop_front() {
            _ if self.caller.is_canceled() => Ok(None),
            Some(letter) => Ok(Some(letter)),
            None => self.take().await,
        }
    }

    async fn take(&mut self) -> Result<Option<Incoming>> {
        let name = dead_letter_queue(&self.queue).into();
        let get = (self.channel).basic_get(name, BasicGetOptions { no_ack: false });
        let letter = self.connection.ask(get).await?;
        let letter = letter.map(|letter| Incoming::new(&self.queue, letter.delivery));
        self.held.extend(letter.as_ref().map(|letter| letter.tag));
        self.among_returned = (letter.as_ref())
            .is_some_and(|letter| was_returned_to_quorum_queue(&letter.properties));
        self.is_quorum |= self.among_returned;
        Ok(letter)
    }

    /// Puts the first letter back if it never has been, so that taking it shows the type.
    async fn learn_queue_type(&mut self) -> Result<()> {
        let first = self.next().await?;
        match self.is_quorum || first.as_ref().is_some_and(|first| first.redelivered) {
            true => self.ahead.extend(first),
            false => self.put_back().await?,
        }
        Ok(())
    }

    /// Returns once the queue has stored the acks.
    pub async fn remove(&mut self, tags: &[u64]) -> Result<()> {
        for batch in tags.chunks(SETTLE_BATCH) {
            let ack = |&tag| self.channel.basic_ack(tag, BasicAckOptions::default());
            (self.connection.ask(try_join_all(batch.iter().map(ack)))).await?;
            for tag in batch {
                self.held.remove(tag);
            }
            self.removed += batch.len();
            (self.client.queues.get(&self.queue).inspections).note_removed(batch.len());
            // The queue itself answers this, and so only after the acks.
            let letter = self.take().await?;
            self.ahead.extend(letter);
        }
        Ok(())
    }

    async fn put_back(&mut self) -> Result<()> {
        if self.held.is_empty() {
            return Ok(());
        }
        // A quorum queue puts a message back behind those that were put back before. So all of
        // those must go back together, or the oldest would no longer be first.
        while self.among_returned {
            self.take().await?;
        }
        // Closing the channel would do it too, but a quorum queue learns of that only later.
        let up_to = BasicNackOptions {
            multiple: true,
            requeue: true,
        };
        let held = Vec::from_iter(std::mem::take(&mut self.held));
        let mut expected = self.count.saturating_sub(self.removed + held.len());
        let at_once = match self.is_quorum || held.len() <= MANY_LETTERS {
            true => SETTLE_BATCH,
            false => held.len(),
        };
        for batch in held.chunks(at_once) {
            let nack = self.channel.basic_nack(batch[batch.len() - 1], up_to);
            self.connection.ask(nack).await?;
            let harmless = self.channel.basic_qos(0, BasicQosOptions::default());
            self.connection.ask(harmless).await?;
            expected += batch.len();
            self.until_counted(expected).await?;
        }
        Ok(())
    }

    /// A quorum queue counts a message that was put back only once its nodes have stored that, and
    /// no request waits for it. The count may never be reached, if another process is reading.
    async fn until_counted(&self, expected: usize) -> Result<()> {
        for pause in RECOUNT_PAUSES_MILLIS {
            let count = topology::count_dead_letters(&self.client.pool, &self.queue).await?;
            if count.is_none_or(|count| count >= expected) {
                break;
            }
            Delay::new(Duration::from_millis(pause)).await;
        }
        Ok(())
    }
}
