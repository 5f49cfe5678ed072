//! Gathers the publishes that begin together, for one queue, onto one channel. The broker then
//! confirms them together, which is much less work for it.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use futures::FutureExt;
use futures::future::{BoxFuture, Shared};

use super::confirms::{self, Message, Sent};
use crate::Result;
use crate::locking::lock;
use crate::rabbitmq::tasks::run_to_end;
use crate::rabbitmq::topology::DEFAULT_EXCHANGE;
use crate::rabbitmq::transport::pool::Pool;
use crate::rabbitmq::transport::refusal::copy_of;
use crate::yielding::yield_now;

const MOST_MESSAGES: usize = 64;
/// A larger message goes alone: if the broker refuses its size, that closes the channel.
const MOST_PAYLOAD_BYTES: usize = 16 * 1024;

pub(crate) struct Batches {
    pool: Arc<Pool>,
    /// For each queue, the batch that has not been sent yet.
    open: Mutex<HashMap<String, Batch>>,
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

    pub async fn send(self: &Arc<Self>, queue: &str, message: Message) -> Result<Sent> {
        if message.payload.len() > MOST_PAYLOAD_BYTES {
            return confirms::send_one(&self.pool, DEFAULT_EXCHANGE, queue, message).await;
        }
        let Ticket { index, outcomes } = self.join(queue, message);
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

    fn join(self: &Arc<Self>, queue: &str, message: Message) -> Ticket {
        let mut open = lock(&self.open);
        let batch = (open.entry(queue.to_owned())).or_insert_with(|| self.new_batch(queue));
        let mut messages = lock(&batch.messages);
        let ticket = Ticket {
            index: messages.len(),
            outcomes: batch.outcomes.clone(),
        };
        messages.push(message);
        drop(messages);
        if ticket.index + 1 == MOST_MESSAGES {
            open.remove(queue);
        }
        ticket
    }

    fn new_batch(self: &Arc<Self>, queue: &str) -> Batch {
        let messages = Arc::<Mutex<Vec<Message>>>::default();
        let (this, queue, gathered) = (Arc::clone(self), queue.to_owned(), Arc::clone(&messages));
        let send = async move {
            // If this batch was full, that closes the next one early, which does no harm.
            lock(&this.open).remove(&queue);
            let messages = std::mem::take(&mut *lock(&gathered));
            Arc::new(confirms::send(&this.pool, DEFAULT_EXCHANGE, &queue, messages).await)
        };
        Batch {
            messages,
            outcomes: send.boxed().shared(),
        }
    }
}
