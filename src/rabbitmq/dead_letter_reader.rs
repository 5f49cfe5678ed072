//! Goes through a queue's dead letters. AMQP cannot look without taking, so a reader takes them one
//! by one, acks those that are to go, and puts the others back at its end.

use std::sync::Arc;
use std::time::Duration;

use futures::channel::oneshot;
use futures::future::{BoxFuture, try_join_all};
use futures_timer::Delay;
use lapin::Channel;
use lapin::options::{BasicAckOptions, BasicGetOptions, BasicNackOptions, BasicQosOptions};

use super::client::Client;
use super::connection::Connection;
use super::connections::Role;
use super::incoming::Incoming;
use super::tasks::spawn;
use super::topology::{self, dead_letter_queue};
use super::wire;
use crate::Result;

const RECOUNT_PAUSES_MILLIS: [u64; 10] = [1, 2, 4, 8, 16, 32, 64, 128, 256, 512];

/// What becomes of the letters that a reader takes.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Intent {
    /// Some or all go back. Counting waits for that.
    Inspect,
    /// All are removed, which can take long. Counting goes on meanwhile.
    Remove,
}

pub(super) struct Reader {
    pub client: Arc<Client>,
    pub queue: String,
    /// How many there were at the start. Later ones are behind them.
    pub count: usize,
    connection: Arc<Connection>,
    channel: Channel,
    caller: oneshot::Sender<()>,
    /// Taken, and not removed.
    held: usize,
    removed: usize,
    /// Whether the last one taken had been put back into a quorum queue before.
    among_returned: bool,
}

/// Runs `read` as the only reader of this backend, or gives `None` if `queue` has no dead-letter
/// queue. If the caller is dropped, the reader finds no more letters, and so comes to its end.
pub(super) async fn with_reader<T: Send + 'static>(
    client: &Arc<Client>,
    queue: &str,
    intent: Intent,
    read: impl FnOnce(&mut Reader) -> BoxFuture<'_, Result<T>> + Send + 'static,
) -> Result<Option<T>> {
    let connection = client.connections.get(Role::Requests).await?;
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
        let _uncounted = match intent {
            Intent::Inspect => Some(in_use.dead_letter_count.write().await),
            Intent::Remove => None,
        };
        let Some(count) = topology::count_dead_letters(&client.connections, &queue).await? else {
            return Ok(None);
        };
        let connection = client.connections.reserve_channel(Role::Requests).await?;
        let mut reader = Reader {
            channel: connection.open_channel().await?,
            connection,
            client,
            queue,
            count,
            caller,
            held: 0,
            removed: 0,
            among_returned: false,
        };
        let outcome = read(&mut reader).await;
        // If this fails the channel is gone, which puts them back too.
        let _ = reader.put_back().await;
        reader.connection.close_channel(&reader.channel).await;
        outcome.map(Some)
    })
    .await
}

impl Reader {
    pub async fn next(&mut self) -> Result<Option<Incoming>> {
        match self.caller.is_canceled() {
            true => Ok(None),
            false => self.take().await,
        }
    }

    async fn take(&mut self) -> Result<Option<Incoming>> {
        let name = dead_letter_queue(&self.queue).into();
        let get = (self.channel).basic_get(name, BasicGetOptions { no_ack: false });
        let letter = self.connection.ask(get).await?;
        let letter = letter.map(|letter| Incoming::new(&self.queue, letter.delivery));
        self.held += usize::from(letter.is_some());
        self.among_returned = letter.as_ref().is_some_and(|letter| {
            letter.redelivered && wire::header(&letter.properties, "x-delivery-count").is_some()
        });
        Ok(letter)
    }

    /// Returns once the broker has taken the acks.
    pub async fn remove(&mut self, tags: &[u64]) -> Result<()> {
        let ack = |&tag| self.channel.basic_ack(tag, BasicAckOptions::default());
        (self.connection.ask(try_join_all(tags.iter().map(ack)))).await?;
        self.held -= tags.len();
        self.removed += tags.len();
        self.round_trip().await
    }

    async fn put_back(&mut self) -> Result<()> {
        if self.held == 0 {
            return Ok(());
        }
        // A quorum queue puts a message back behind those that were put back before. So all of
        // those must go back together, or the oldest would no longer be first.
        while self.among_returned {
            self.take().await?;
        }
        // Closing the channel would do it too, but a quorum queue learns of that only later.
        let all = BasicNackOptions {
            multiple: true,
            requeue: true,
        };
        self.connection.ask(self.channel.basic_nack(0, all)).await?;
        self.round_trip().await?;
        self.until_counted().await
    }

    /// A quorum queue counts a message that was put back only once its nodes have stored that, and
    /// no request waits for it. The count may never be reached, if another process is reading.
    async fn until_counted(&self) -> Result<()> {
        for pause in RECOUNT_PAUSES_MILLIS {
            let count = topology::count_dead_letters(&self.client.connections, &self.queue).await?;
            if count.is_none_or(|count| count + self.removed >= self.count) {
                break;
            }
            Delay::new(Duration::from_millis(pause)).await;
        }
        Ok(())
    }

    async fn round_trip(&self) -> Result<()> {
        let harmless = self.channel.basic_qos(0, BasicQosOptions::default());
        self.connection.ask(harmless).await
    }
}
