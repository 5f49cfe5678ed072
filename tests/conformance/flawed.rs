//! A backend with one flaw of your choice.

use std::sync::Mutex;
use std::sync::atomic::{AtomicU8, Ordering};
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use futures::{FutureExt, StreamExt, TryStreamExt};
use membroker::{
    Backend, Delivery, DeliveryStream, Envelope, Error, MemoryBackend, QueueConfig, Result,
    async_trait,
};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Flaw {
    None,
    DeclarePurges,
    IgnoresPriority,
    ReversesTies,
    ReleasesEarly,
    DelaysBlockEachOther,
    IgnoresPrefetch,
    IgnoresPrefetchAndYields,
    DispatchesLazily,
    NeverWakes,
    RequeuesAtTheBack,
    ForgetsRedelivery,
    LosesUnreadMessages,
    AckDoesNothing,
    RaisesAttemptItself,
    LosesDeadLetters,
    AcksBeforeScheduling,
    CloseDoesNothing,
    HidesDisconnects,
    StaleAckSucceeds,
    LowercasesHeaders,
    TruncatesPayloads,
    HangsOnAck,
    PanicsOnAck,
}

pub struct Flawed {
    pub inner: MemoryBackend,
    flaw: Flaw,
    published: AtomicU8,
    longest_delay: Mutex<Option<Duration>>,
}

impl Flawed {
    pub fn new(flaw: Flaw) -> Self {
        Self {
            inner: MemoryBackend::builder().manual_clock().build(),
            flaw,
            published: AtomicU8::new(0),
            longest_delay: Mutex::default(),
        }
    }
}

#[async_trait]
impl Backend for Flawed {
    async fn declare(&self, queues: &[QueueConfig]) -> Result<()> {
        if self.flaw == Flaw::DeclarePurges {
            let mut stream = self.inner.consume(&queues[0]).await?;
            while let Some(Some(_lost)) = stream.next().now_or_never() {}
        }
        self.inner.declare(queues).await
    }

    async fn publish(&self, envelope: &Envelope, mut delay: Option<Duration>) -> Result<()> {
        let mut envelope = envelope.clone();
        match self.flaw {
            Flaw::IgnoresPriority => envelope.priority = 0,
            Flaw::ReversesTies => {
                envelope.priority =
                    envelope.priority * 20 + self.published.fetch_add(1, Ordering::SeqCst);
            }
            Flaw::ReleasesEarly => delay = delay.map(|delay| delay * 4 / 5),
            Flaw::DelaysBlockEachOther => {
                let mut longest = self.longest_delay.lock().unwrap();
                *longest = delay.max(*longest);
                delay = delay.and(*longest);
            }
            Flaw::LowercasesHeaders => {
                let headers = envelope.headers.into_iter();
                envelope.headers = headers
                    .map(|(name, value)| (name.to_lowercase(), value))
                    .collect();
            }
            Flaw::TruncatesPayloads => envelope.payload.truncate(1 << 20),
            _ => {}
        }
        self.inner.publish(&envelope, delay).await
    }

    async fn defer(&self, envelope: &Envelope, delay: Duration) -> Result<()> {
        self.inner.defer(envelope, delay).await
    }

    async fn consume(&self, queue: &QueueConfig) -> Result<DeliveryStream> {
        let (flaw, backend, queue) = (self.flaw, self.inner.clone(), queue.clone());
        let stream = match flaw {
            Flaw::IgnoresPrefetch => backend.consume(&queue.with_prefetch(0)).await?,
            Flaw::IgnoresPrefetchAndYields => {
                let stream = backend.consume(&queue.with_prefetch(0)).await?;
                stream
                    .then(|item| smol::future::yield_now().map(|()| item))
                    .boxed()
            }
            Flaw::NeverWakes => {
                let mut stream = backend.consume(&queue).await?;
                let deaf = move |_: &mut Context<'_>| {
                    stream.poll_next_unpin(&mut Context::from_waker(Waker::noop()))
                };
                futures::stream::poll_fn(deaf).boxed()
            }
            Flaw::DispatchesLazily => {
                let backend = backend.clone();
                let open = async move { backend.consume(&queue).await };
                open.into_stream().try_flatten().boxed()
            }
            Flaw::LosesUnreadMessages => {
                let mut stream = DrainOnDrop(backend.consume(&queue).await?);
                futures::stream::poll_fn(move |cx| stream.poll(cx)).boxed()
            }
            Flaw::HidesDisconnects => {
                let stream = backend.consume(&queue).await?;
                stream
                    .take_while(|item| std::future::ready(item.is_ok()))
                    .boxed()
            }
            _ => backend.consume(&queue).await?,
        };
        let wrap = move |inner| -> Box<dyn Delivery> {
            Box::new(FlawedDelivery {
                inner,
                flaw,
                backend: backend.clone(),
            })
        };
        Ok(stream.map_ok(wrap).boxed())
    }

    async fn close(&self) -> Result<()> {
        match self.flaw {
            Flaw::CloseDoesNothing => Ok(()),
            _ => self.inner.close().await,
        }
    }
}

struct DrainOnDrop(DeliveryStream);

impl DrainOnDrop {
    fn poll(&mut self, cx: &mut Context<'_>) -> Poll<Option<Result<Box<dyn Delivery>>>> {
        self.0.poll_next_unpin(cx)
    }
}

impl Drop for DrainOnDrop {
    fn drop(&mut self) {
        while let Some(Some(_lost)) = self.0.next().now_or_never() {}
    }
}

struct FlawedDelivery {
    inner: Box<dyn Delivery>,
    flaw: Flaw,
    backend: MemoryBackend,
}

#[async_trait]
impl Delivery for FlawedDelivery {
    fn envelope(&self) -> &Envelope {
        self.inner.envelope()
    }

    fn redelivered(&self) -> bool {
        self.inner.redelivered() && self.flaw != Flaw::ForgetsRedelivery
    }

    async fn ack(self: Box<Self>) -> Result<()> {
        match self.flaw {
            Flaw::AckDoesNothing => self.inner.requeue().await,
            Flaw::HangsOnAck => std::future::pending().await,
            Flaw::PanicsOnAck => panic!("ack is broken"),
            Flaw::StaleAckSucceeds => match self.inner.ack().await {
                Err(Error::Disconnected) => Ok(()),
                outcome => outcome,
            },
            _ => self.inner.ack().await,
        }
    }

    async fn retry(self: Box<Self>, next: Envelope, delay: Duration) -> Result<()> {
        match self.flaw {
            Flaw::RaisesAttemptItself => self.inner.retry(next.next_attempt(), delay).await,
            Flaw::AcksBeforeScheduling => {
                self.inner.ack().await?;
                self.backend.publish(&next, Some(delay)).await
            }
            _ => self.inner.retry(next, delay).await,
        }
    }

    async fn defer(self: Box<Self>, next: Envelope, delay: Duration) -> Result<()> {
        self.inner.defer(next, delay).await
    }

    async fn dead_letter(self: Box<Self>, reason: &str) -> Result<()> {
        match self.flaw {
            Flaw::LosesDeadLetters => self.inner.ack().await,
            _ => self.inner.dead_letter(reason).await,
        }
    }

    async fn requeue(self: Box<Self>) -> Result<()> {
        let same = self.envelope().clone();
        match self.flaw {
            Flaw::RequeuesAtTheBack => self.inner.retry(same, Duration::ZERO).await,
            _ => self.inner.requeue().await,
        }
    }
}
