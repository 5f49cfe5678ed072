//! Gathers the publishes that wait together, for one exchange and queue, onto one channel. So few
//! channels are needed, and the broker confirms them together, which is much less work for it.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use futures::FutureExt;
use futures::future::{BoxFuture, Shared};

use super::confirms::{self, Message, Sent};
use crate::Result;
use crate::rabbitmq::tasks::run_to_end;
use crate::rabbitmq::transport::pool::Pool;
use crate::rabbitmq::transport::refusal::copy_of;
use crate::support::locking::lock;
use crate::support::yielding::yield_now;

const MOST_MESSAGES: usize = 64;
/// A larger message goes alone: if the broker refuses its size, that closes the channel.
const MOST_PAYLOAD_BYTES: usize = 16 * 1024;

pub(crate) struct Batches {
    pool: Arc<Pool>,
    /// The batches that have no channel yet, and have room.
    open: Mutex<HashMap<Destination, Batch>>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct Destination {
    exchange: String,
    queue: String,
}

struct Batch {
    messages: Arc<Mutex<Vec<Message>>>,
    outcomes: Outcomes,
}

/// Any of the batch's publishers can drive it, so none depends on another being polled.
type Outcomes = Shared<BoxFuture<'static, Arc<Result<Vec<Sent>>>>>;

/// A message's place in a batch.
struct Ticket {
    index: usize,
    outcomes: Outcomes,
}

impl Batches {
    pub fn new(pool: Arc<Pool>) -> Self {
        Self {
            pool,
            open: Mutex::default(),
        }
    }

    pub async fn send(
        self: &Arc<Self>,
        exchange: &str,
        queue: &str,
        message: Message,
    ) -> Result<Sent> {
        if message.payload.len() > MOST_PAYLOAD_BYTES {
            return confirms::send_one(&self.pool, exchange, queue, message).await;
        }
        let (exchange, queue) = (exchange.to_owned(), queue.to_owned());
        let Ticket { index, outcomes } = self.join(Destination { exchange, queue }, message);
        let outcomes = run_to_end(async move {
            // Lets the other publishes that are ready to run join the batch.
            yield_now().await;
            outcomes.await
        });
        match &*outcomes.await {
            Ok(outcomes) => Ok(outcomes[index]),
            Err(error) => Err(copy_of(error)),
        }
    }

    fn join(self: &Arc<Self>, to: Destination, message: Message) -> Ticket {
        let mut open = lock(&self.open);
        let batch = (open.entry(to.clone())).or_insert_with(|| self.new_batch(to.clone()));
        let mut messages = lock(&batch.messages);
        let ticket = Ticket {
            index: messages.len(),
            outcomes: batch.outcomes.clone(),
        };
        messages.push(message);
        drop(messages);
        if ticket.index + 1 == MOST_MESSAGES {
            open.remove(&to);
        }
        ticket
    }

    /// No more join this batch. Another may be open for the same destination by now.
    fn close(&self, to: &Destination, messages: &Arc<Mutex<Vec<Message>>>) -> Vec<Message> {
        let mut open = lock(&self.open);
        if open
            .get(to)
            .is_some_and(|batch| Arc::ptr_eq(&batch.messages, messages))
        {
            open.remove(to);
        }
        std::mem::take(&mut *lock(messages))
    }

    fn new_batch(self: &Arc<Self>, to: Destination) -> Batch {
        let messages = Arc::<Mutex<Vec<Message>>>::default();
        let (this, gathered, key) = (Arc::clone(self), Arc::clone(&messages), to.clone());
        let (pool, close) = (Arc::clone(&self.pool), move || this.close(&key, &gathered));
        let send = async move {
            let outcomes = confirms::send(&pool, &to.exchange, &to.queue, close.clone()).await;
            // It may have failed before it had a channel.
            close();
            Arc::new(outcomes)
        };
        Batch {
            messages,
            outcomes: send.boxed().shared(),
        }
    }
}
