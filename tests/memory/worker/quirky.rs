//! A backend whose retries go as they can on a real broker.

use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt, TryStreamExt, stream};
use membroker::*;

#[derive(Clone, Copy)]
pub enum Quirk {
    /// As a broker does whose limit is smaller than the job.
    RefusesCopies,
    /// As on RabbitMQ, a copy can be delivered before its original is acked.
    AcksAfterCopy(Duration),
    /// Copies are confirmed one after another, and each takes this long.
    SlowCopies(Duration),
    /// Its stream asks to be polled again whenever it has nothing.
    WakesItself,
    /// It only wraps.
    None,
}

pub struct Quirky {
    pub connection: Connection,
    pub quirk: Quirk,
}

struct QuirkyDelivery {
    inner: Box<dyn Delivery>,
    connection: Connection,
    quirk: Quirk,
    disk: Arc<tokio::sync::Mutex<()>>,
}

#[async_trait]
impl Backend for Quirky {
    async fn declare(&self, queues: &[QueueConfig]) -> Result<()> {
        self.connection.declare(queues).await
    }
    async fn publish(&self, _: &Envelope, _: Option<Duration>) -> Result<()> {
        unreachable!("a worker only settles")
    }
    async fn defer(&self, _: &Envelope, _: Duration) -> Result<()> {
        unreachable!("a worker only settles")
    }
    async fn consume(&self, queue: &QueueConfig) -> Result<DeliveryStream> {
        let mut jobs = self.connection.consume(queue).await?;
        let (connection, quirk) = (self.connection.clone(), self.quirk);
        let jobs = stream::poll_fn(move |cx| {
            if let Quirk::WakesItself = quirk {
                cx.waker().wake_by_ref();
            }
            jobs.poll_next_unpin(cx)
        });
        let disk = Arc::default();
        Ok(Box::pin(jobs.map_ok(move |inner| {
            Box::new(QuirkyDelivery {
                inner,
                connection: connection.clone(),
                quirk,
                disk: Arc::clone(&disk),
            }) as _
        })))
    }
    async fn close(&self) -> Result<()> {
        unreachable!("a worker leaves its backend open")
    }
}

#[async_trait]
impl Delivery for QuirkyDelivery {
    fn envelope(&self) -> &Envelope {
        self.inner.envelope()
    }
    fn redelivered(&self) -> bool {
        self.inner.redelivered()
    }
    async fn ack(self: Box<Self>) -> Result<()> {
        self.inner.ack().await
    }
    async fn retry(self: Box<Self>, next: Envelope, delay: Duration) -> Result<()> {
        match self.quirk {
            Quirk::RefusesCopies => Err(Error::Invalid("too large".into())),
            Quirk::AcksAfterCopy(lag) => {
                self.connection.publish(&next, Some(delay)).await?;
                runtime::sleep(lag).await;
                self.inner.ack().await
            }
            Quirk::SlowCopies(each) => {
                let _turn = self.disk.lock().await;
                runtime::sleep(each).await;
                self.inner.retry(next, delay).await
            }
            Quirk::WakesItself | Quirk::None => self.inner.retry(next, delay).await,
        }
    }
    async fn defer(self: Box<Self>, next: Envelope, delay: Duration) -> Result<()> {
        self.retry(next, delay).await
    }
    async fn dead_letter(self: Box<Self>, reason: &str) -> Result<()> {
        self.inner.dead_letter(reason).await
    }
    async fn requeue(self: Box<Self>) -> Result<()> {
        self.inner.requeue().await
    }
}
