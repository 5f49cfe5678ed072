//! A backend whose calls, streams and deliveries add themselves to the list of [`Calls`].

use std::fmt::Write;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use async_trait::async_trait;
use futures::future::BoxFuture;
use futures::{Stream, StreamExt};

use super::calls::Calls;
use crate::support::text::{Span, counted, excerpt};
use crate::{Backend, Delivery, DeliveryStream, Envelope, QueueConfig, Result};

pub(super) type Job = Box<dyn Delivery>;
/// What a stream gives when it is ready.
pub(super) type Item = Option<Result<Job>>;

/// A delivery's payload, with `*` after it if it is redelivered.
pub(super) fn label(job: &Job) -> String {
    excerpt(&job.envelope().payload, 40) + if job.redelivered() { "*" } else { "" }
}

pub(super) fn describe(item: &Item) -> String {
    match item {
        Some(Ok(job)) => format!("the delivery `{}`", label(job)),
        Some(Err(error)) => format!("the error {error:?}"),
        None => "the end of the stream".to_owned(),
    }
}

/// The payload and the queue, then each field that is not at its default.
fn summary(calls: &Calls, envelope: &Envelope) -> String {
    let (payload, queue) = (excerpt(&envelope.payload, 40), calls.alias(&envelope.queue));
    let mut text = format!("`{payload}` to {queue}");
    for (field, value, default) in [
        ("priority", envelope.priority.into(), 0),
        ("attempt", envelope.attempt, 1),
        ("deferrals", envelope.deferrals, 0),
    ] {
        if value != default {
            let _ = write!(text, ", {field} {value}");
        }
    }
    if !envelope.headers.is_empty() {
        let _ = write!(text, ", {}", counted(envelope.headers.len(), "header"));
    }
    text
}

fn delayed(calls: &Calls, envelope: &Envelope, delay: Duration) -> String {
    format!("{}, delay {}", summary(calls, envelope), Span(delay))
}

/// Has the methods of [`Backend`], which it cannot implement because it borrows.
pub(super) struct Client<'a> {
    pub backend: &'a dyn Backend,
    pub calls: Calls,
    /// Goes before each call, to tell one client from another.
    pub prefix: &'static str,
}

type Call<'a, T = ()> = BoxFuture<'a, Result<T>>;

impl Client<'_> {
    fn listed<'a, T: Send + 'a>(&'a self, text: &str, call: Call<'a, T>) -> Call<'a, T> {
        Box::pin(self.calls.make(format!("{}{text}", self.prefix), call))
    }

    pub fn declare<'a>(&'a self, queues: &'a [QueueConfig]) -> Call<'a> {
        let names = Vec::from_iter(queues.iter().map(|queue| self.calls.alias(&queue.name)));
        let text = format!("declare({})", names.join(", "));
        self.listed(&text, self.backend.declare(queues))
    }

    pub fn publish<'a>(&'a self, envelope: &'a Envelope, delay: Option<Duration>) -> Call<'a> {
        let arguments = match delay {
            Some(delay) => delayed(&self.calls, envelope, delay),
            None => summary(&self.calls, envelope),
        };
        let text = format!("publish({arguments})");
        self.listed(&text, self.backend.publish(envelope, delay))
    }

    pub fn defer<'a>(&'a self, envelope: &'a Envelope, delay: Duration) -> Call<'a> {
        let text = format!("defer({})", delayed(&self.calls, envelope, delay));
        self.listed(&text, self.backend.defer(envelope, delay))
    }

    pub async fn consume(&self, queue: &QueueConfig) -> Result<DeliveryStream> {
        let (name, alias) = (self.calls.name_a_consumer(), self.calls.alias(&queue.name));
        let text = format!("consume({alias}, prefetch {}) as {name}", queue.prefetch);
        let stream = self.listed(&text, self.backend.consume(queue)).await?;
        let listing = Listing::new(&self.calls, name);
        Ok(Box::pin(ListedStream { stream, listing }))
    }

    pub fn close(&self) -> Call<'_> {
        self.listed("close()", self.backend.close())
    }
}

/// The name of a stream or a delivery in the list. Dropping it lists the drop.
struct Listing {
    calls: Calls,
    name: String,
    is_settled: bool,
}

impl Listing {
    fn new(calls: &Calls, name: String) -> Self {
        let (calls, is_settled) = (calls.clone(), false);
        Self {
            calls,
            name,
            is_settled,
        }
    }

    async fn settle(mut self, text: String, call: Call<'_>) -> Result<()> {
        self.is_settled = true;
        self.calls.make(format!("{}.{text}", self.name), call).await
    }
}

impl Drop for Listing {
    fn drop(&mut self) {
        if !self.is_settled {
            self.calls.dropped(std::mem::take(&mut self.name));
        }
    }
}

struct ListedStream {
    stream: DeliveryStream,
    listing: Listing,
}

impl Stream for ListedStream {
    type Item = Result<Job>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Item> {
        let item = ready!(self.stream.poll_next_unpin(cx));
        let Listing { calls, name, .. } = &self.listing;
        calls.note(format!("{name} gets {}", describe(&item)));
        let wrap = |job: Job| -> Job {
            let listing = Listing::new(calls, format!("`{}`", label(&job)));
            Box::new(ListedJob { job, listing })
        };
        Poll::Ready(item.map(|outcome| outcome.map(wrap)))
    }
}

struct ListedJob {
    job: Job,
    listing: Listing,
}

#[async_trait]
impl Delivery for ListedJob {
    fn envelope(&self) -> &Envelope {
        self.job.envelope()
    }

    fn redelivered(&self) -> bool {
        self.job.redelivered()
    }

    async fn ack(self: Box<Self>) -> Result<()> {
        self.listing.settle("ack()".into(), self.job.ack()).await
    }

    async fn retry(self: Box<Self>, next: Envelope, delay: Duration) -> Result<()> {
        let text = format!("retry({})", delayed(&self.listing.calls, &next, delay));
        self.listing.settle(text, self.job.retry(next, delay)).await
    }

    async fn defer(self: Box<Self>, next: Envelope, delay: Duration) -> Result<()> {
        let text = format!("defer({})", delayed(&self.listing.calls, &next, delay));
        self.listing.settle(text, self.job.defer(next, delay)).await
    }

    async fn dead_letter(self: Box<Self>, reason: &str) -> Result<()> {
        let text = format!("dead_letter(`{}`)", excerpt(reason, 40));
        self.listing
            .settle(text, self.job.dead_letter(reason))
            .await
    }

    async fn requeue(self: Box<Self>) -> Result<()> {
        let text = "requeue()".into();
        self.listing.settle(text, self.job.requeue()).await
    }

    // Forwarded too, since a backend may have its own.
    async fn retry_after(self: Box<Self>, delay: Duration) -> Result<()> {
        let text = format!("retry_after({})", Span(delay));
        self.listing.settle(text, self.job.retry_after(delay)).await
    }

    async fn defer_for(self: Box<Self>, delay: Duration) -> Result<()> {
        let text = format!("defer_for({})", Span(delay));
        self.listing.settle(text, self.job.defer_for(delay)).await
    }
}
