//! A backend with one flaw of your choice.

mod admin;
mod delivery;
mod flaw;
mod stream;

use std::collections::HashSet;
use std::sync::{Arc, Mutex, MutexGuard};
use std::task::Waker;
use std::time::Duration;

use futures::{FutureExt, StreamExt};
use membroker::{
    Admin, Backend, Delivery, DeliveryStream, Envelope, MemoryBackend, QueueConfig, Result, Select,
    Uuid, async_trait,
};

pub use self::flaw::Flaw;

/// What the flaws need to remember. All clients of one broker share it.
#[derive(Default)]
struct Notes {
    /// In the order of publishing.
    published: Vec<Uuid>,
    delayed: HashSet<Uuid>,
    /// Messages that a flaw has deleted. Streams pass over them.
    lost: HashSet<Uuid>,
    yielded: Vec<Envelope>,
    requeued: HashSet<Uuid>,
    dead: HashSet<Uuid>,
    never_settled: Vec<Box<dyn Delivery>>,
    longest_delay: Option<Duration>,
    first_prefetch: Option<u16>,
    waiting: Option<Waker>,
    fetch: Option<stream::Fetch>,
    is_writing: bool,
    has_a_client_closed: bool,
}

impl Notes {
    fn lose_delayed(&mut self) {
        self.lost.extend(&self.delayed);
    }
}

#[derive(Clone)]
pub struct Flawed {
    pub broker: MemoryBackend,
    /// The correct backend under the flaw: `broker`, unless another was asked for.
    client: Arc<dyn Backend>,
    flaw: Flaw,
    notes: Arc<Mutex<Notes>>,
}

impl Flawed {
    pub fn new(flaw: Flaw, broker: MemoryBackend) -> Self {
        Self {
            client: Arc::new(broker.clone()),
            broker,
            flaw,
            notes: Arc::default(),
        }
    }

    /// The same flaw on top of `client`.
    pub fn over(&self, client: impl Backend) -> Self {
        let client = Arc::new(client);
        Self {
            client,
            ..self.clone()
        }
    }

    fn notes(&self) -> MutexGuard<'_, Notes> {
        self.notes.lock().unwrap()
    }

    fn queue_name(&self, name: &str) -> String {
        match self.flaw {
            Flaw::LowercasesQueueNames => name.to_lowercase(),
            _ => name.to_owned(),
        }
    }

    /// The delay that `envelope` really gets.
    fn delay(&self, envelope: &Envelope, delay: Duration) -> Duration {
        let mut notes = self.notes();
        notes.delayed.insert(envelope.id);
        notes.longest_delay = notes.longest_delay.max(Some(delay));
        let millis = delay.as_millis();
        match self.flaw {
            Flaw::ReleasesEarly => delay * 4 / 5,
            Flaw::DropsFractionsOfSeconds if millis > 1000 => Duration::from_secs(delay.as_secs()),
            Flaw::ReleasesTenTimesLate => delay * 10,
            Flaw::DelaysBlockEachOther => notes.longest_delay.unwrap(),
            Flaw::MillisecondsAreU32 => Duration::from_millis((millis as u32).into()),
            Flaw::MillisecondsAreI32 => Duration::from_millis((millis as i32).max(0) as u64),
            Flaw::MicrosecondsAreU32 => Duration::from_micros((delay.as_micros() as u32).into()),
            _ => delay,
        }
    }

    /// A read, an await and a write. It is lost if another write is between its own two steps.
    async fn write_is_overwritten(&self) -> bool {
        let overlaps = std::mem::replace(&mut self.notes().is_writing, true);
        smol::future::yield_now().await;
        self.notes().is_writing = false;
        overlaps
    }
}

#[async_trait]
impl Backend for Flawed {
    async fn declare(&self, queues: &[QueueConfig]) -> Result<()> {
        let mut queues = queues.to_vec();
        for queue in &mut queues {
            queue.name = self.queue_name(&queue.name);
        }
        let outcome = self.client.declare(&queues).await;
        match self.flaw {
            Flaw::DeclarePurges => {
                let mut stream = self.client.consume(&queues[0]).await?;
                while let Some(Some(_lost)) = stream.next().now_or_never() {}
            }
            Flaw::DeclareWipesDelays => self.notes().lose_delayed(),
            Flaw::DeclareWipesDeadLetters => {
                self.broker.discard(&queues[0].name, Select::All).await?;
            }
            Flaw::DeclaresAnyName => return Ok(()),
            _ => {}
        }
        outcome
    }

    async fn publish(&self, envelope: &Envelope, delay: Option<Duration>) -> Result<()> {
        let mut envelope = envelope.clone();
        envelope.queue = self.queue_name(&envelope.queue);
        let earlier = self.notes().published.clone();
        self.notes().published.push(envelope.id);
        match self.flaw {
            Flaw::IgnoresPriority => envelope.priority = 0,
            Flaw::ReversesTies => envelope.priority = envelope.priority * 20 + earlier.len() as u8,
            Flaw::LowercasesHeaders => {
                let headers = envelope.headers.into_iter();
                envelope.headers = headers
                    .map(|(name, value)| (name.to_lowercase(), value))
                    .collect();
            }
            Flaw::TruncatesPayloads => envelope.payload.truncate(1 << 20),
            Flaw::AttemptIsU8 => envelope.attempt = (envelope.attempt as u8).into(),
            Flaw::MergesCopies if earlier.contains(&envelope.id) => return Ok(()),
            Flaw::PublishesOverwriteEachOther if self.write_is_overwritten().await => return Ok(()),
            _ => {}
        }
        let delay = delay.map(|delay| self.delay(&envelope, delay));
        self.client.publish(&envelope, delay).await?;
        self.notes()
            .waiting
            .take()
            .into_iter()
            .for_each(Waker::wake);
        Ok(())
    }

    async fn defer(&self, envelope: &Envelope, delay: Duration) -> Result<()> {
        let mut envelope = envelope.clone();
        if self.flaw == Flaw::DeferKeeps255Headers {
            envelope.headers = envelope.headers.into_iter().take(255).collect();
        }
        let delay = self.delay(&envelope, delay);
        self.client.defer(&envelope, delay).await
    }

    async fn consume(&self, queue: &QueueConfig) -> Result<DeliveryStream> {
        let mut queue = queue.clone();
        queue.name = self.queue_name(&queue.name);
        queue.prefetch = match self.flaw {
            Flaw::IgnoresPrefetch | Flaw::IgnoresPrefetchAndYields => 0,
            Flaw::PrefetchOfZeroIsSixteen if queue.prefetch == 0 => 16,
            Flaw::PrefetchIsU8 => queue.prefetch.min(255),
            Flaw::KeepsTheFirstPrefetch => {
                *self.notes().first_prefetch.get_or_insert(queue.prefetch)
            }
            _ => queue.prefetch,
        };
        if self.flaw == Flaw::ConsumeRecoversWhatOthersHold {
            let held = self.notes().yielded.clone();
            let stream = self.open_stream(queue).await?;
            // Twice, so that the new consumer gets one whoever's turn it is.
            for envelope in held.iter().chain(&held) {
                self.client.publish(envelope, None).await?;
            }
            return Ok(stream);
        }
        self.open_stream(queue).await
    }

    async fn close(&self) -> Result<()> {
        self.notes().has_a_client_closed = true;
        match self.flaw {
            Flaw::CloseDoesNothing => return Ok(()),
            Flaw::CloseWipesDelays => self.notes().lose_delayed(),
            Flaw::CloseEndsEveryClient => self.broker.close().await?,
            _ => {}
        }
        self.client.close().await
    }
}
