//! A whole backend that fetches only when it is polled, as one on SQL or Redis would.
//!
//! `Database` stands in for the server. Each use of its lock would be one transaction or script.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashSet};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use membroker::{
    Backend, Delivery, DeliveryStream, Envelope, Error, QueueConfig, Result, Uuid, async_trait,
};
use tokio::time::{Instant, sleep};

const POLL_INTERVAL: Duration = Duration::from_millis(10);

struct Row {
    envelope: Envelope,
    due: Instant,
    redelivered: bool,
    /// The consumer that has it. A real server also needs this to expire when a client dies.
    holder: Option<Uuid>,
}

impl Row {
    fn put_back(&mut self) {
        self.redelivered |= self.holder.take().is_some();
    }
}

#[derive(Default)]
struct Database {
    queues: HashSet<String>,
    /// Not keyed by the envelope's id, which a retry or a second copy shares.
    rows: BTreeMap<u64, Row>,
    last_row: u64,
    dead_letters: Vec<(Envelope, String)>,
    /// Rises with each lost connection, which makes older streams and deliveries stale.
    connection: u64,
    is_closed: bool,
}

impl Database {
    fn check_declared(&self, queue: &str) -> Result<()> {
        match self.queues.contains(queue) {
            true => Ok(()),
            false => Err(Error::UnknownQueue(queue.into())),
        }
    }

    fn insert(&mut self, envelope: Envelope, delay: Duration) -> Result<()> {
        self.check_declared(&envelope.queue)?;
        let too_long = || Error::Invalid(format!("a delay of {delay:?} is too long"));
        let row = Row {
            envelope,
            due: Instant::now().checked_add(delay).ok_or_else(too_long)?,
            redelivered: false,
            holder: None,
        };
        self.last_row += 1;
        self.rows.insert(self.last_row, row);
        Ok(())
    }

    /// Finds the next row and marks it in one step, or two consumers could get it.
    fn claim(&mut self, queue: &QueueConfig, consumer: Uuid) -> Option<(&u64, &mut Row)> {
        let held = self
            .rows
            .values()
            .filter(|row| row.holder == Some(consumer));
        if queue.prefetch != 0 && held.count() >= queue.prefetch.into() {
            return None;
        }
        let now = Instant::now();
        let (id, row) = (self.rows.iter_mut())
            .filter(|(_, row)| row.envelope.queue == queue.name)
            .filter(|(_, row)| row.holder.is_none() && row.due <= now)
            .min_by_key(|(id, row)| (Reverse(row.envelope.priority), row.due, **id))?;
        row.holder = Some(consumer);
        Some((id, row))
    }
}

#[derive(Clone, Default)]
pub struct TableBackend(Arc<Mutex<Database>>);

impl TableBackend {
    pub fn dead_letters(&self, queue: &str) -> Vec<(Envelope, String)> {
        let mut letters = self.lock().dead_letters.clone();
        letters.retain(|(envelope, _)| envelope.queue == queue);
        letters
    }

    /// What the server does when it sees this client go.
    pub fn lose_connection(&self) {
        let mut database = self.lock();
        database.connection += 1;
        database.rows.values_mut().for_each(Row::put_back);
    }

    fn lock(&self) -> MutexGuard<'_, Database> {
        self.0.lock().unwrap()
    }

    fn open(&self) -> Result<MutexGuard<'_, Database>> {
        Some(self.lock())
            .filter(|database| !database.is_closed)
            .ok_or(Error::ShutDown)
    }

    /// For a stream or a delivery that began on `connection`.
    fn open_on(&self, connection: u64) -> Result<MutexGuard<'_, Database>> {
        let is_current = |database: &MutexGuard<Database>| database.connection == connection;
        Some(self.open()?)
            .filter(is_current)
            .ok_or(Error::Disconnected)
    }
}

#[async_trait]
impl Backend for TableBackend {
    async fn declare(&self, queues: &[QueueConfig]) -> Result<()> {
        let mut database = self.open()?;
        queues.iter().try_for_each(QueueConfig::validate)?;
        database
            .queues
            .extend(queues.iter().map(|queue| queue.name.clone()));
        Ok(())
    }

    async fn publish(&self, envelope: &Envelope, delay: Option<Duration>) -> Result<()> {
        self.defer(envelope, delay.unwrap_or_default()).await
    }

    async fn defer(&self, envelope: &Envelope, delay: Duration) -> Result<()> {
        let mut database = self.open()?;
        envelope.validate()?;
        database.insert(envelope.clone(), delay)
    }

    async fn consume(&self, queue: &QueueConfig) -> Result<DeliveryStream> {
        let database = self.open()?;
        queue.validate()?;
        database.check_declared(&queue.name)?;
        let consumer = Consumer {
            backend: self.clone(),
            connection: database.connection,
            queue: queue.clone(),
            id: Uuid::new_v4(),
        };
        let next = async |consumer: Option<Consumer>| {
            let consumer = consumer?;
            loop {
                match consumer.fetch() {
                    Ok(Some(job)) => return Some((Ok(job), Some(consumer))),
                    Ok(None) => sleep(POLL_INTERVAL).await,
                    // Only `close` ends a stream cleanly. Any other end follows one error.
                    Err(Error::ShutDown) => return None,
                    Err(error) => return Some((Err(error), None)),
                }
            }
        };
        Ok(Box::pin(futures::stream::unfold(Some(consumer), next)))
    }

    async fn close(&self) -> Result<()> {
        self.lock().is_closed = true;
        Ok(())
    }
}

struct Consumer {
    backend: TableBackend,
    connection: u64,
    queue: QueueConfig,
    id: Uuid,
}

impl Consumer {
    fn fetch(&self) -> Result<Option<Box<dyn Delivery>>> {
        let mut database = self.backend.open_on(self.connection)?;
        let Some((&id, row)) = database.claim(&self.queue, self.id) else {
            return Ok(None);
        };
        Ok(Some(Box::new(Job {
            backend: self.backend.clone(),
            connection: self.connection,
            row: id,
            envelope: row.envelope.clone(),
            redelivered: row.redelivered,
        })))
    }
}

struct Job {
    backend: TableBackend,
    connection: u64,
    row: u64,
    envelope: Envelope,
    redelivered: bool,
}

impl Job {
    /// Deletes the row, but only once `first` has worked.
    fn finish(&self, first: impl FnOnce(&mut Database) -> Result<()>) -> Result<()> {
        let mut database = self.backend.open_on(self.connection)?;
        first(&mut database)?;
        database.rows.remove(&self.row);
        Ok(())
    }
}

/// Puts the row back if it is still there: after `requeue`, a failed settle, or no settle at all.
impl Drop for Job {
    fn drop(&mut self) {
        let mut database = self.backend.lock();
        if database.connection == self.connection {
            database.rows.entry(self.row).and_modify(Row::put_back);
        }
    }
}

#[async_trait]
impl Delivery for Job {
    fn envelope(&self) -> &Envelope {
        &self.envelope
    }

    fn redelivered(&self) -> bool {
        self.redelivered
    }

    async fn ack(self: Box<Self>) -> Result<()> {
        self.finish(|_| Ok(()))
    }

    async fn retry(self: Box<Self>, next: Envelope, delay: Duration) -> Result<()> {
        // The headers that it was delivered with do not count against the limit again.
        let (mut added, delivered) = (next.clone(), &self.envelope.headers);
        added
            .headers
            .retain(|name, value| delivered.get(name) != Some(value));
        self.finish(|database| added.validate().and_then(|()| database.insert(next, delay)))
    }

    async fn defer(self: Box<Self>, next: Envelope, delay: Duration) -> Result<()> {
        self.retry(next, delay).await
    }

    async fn dead_letter(self: Box<Self>, reason: &str) -> Result<()> {
        self.finish(|database| {
            database
                .dead_letters
                .push((self.envelope.clone(), reason.into()));
            Ok(())
        })
    }

    async fn requeue(self: Box<Self>) -> Result<()> {
        self.backend.open_on(self.connection).map(drop)
    }
}
