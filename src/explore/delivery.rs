//! A process's streams and deliveries, each with its points.

use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use async_trait::async_trait;
use futures::{FutureExt, Stream};

use super::mishap::Action;
use super::process::{Process, Setback};
use crate::memory::{MemoryDelivery, MemoryStream};
use crate::state::{Purpose, Settle, Submission};
use crate::{Delivery, Envelope, JobError, Result};

pub(super) struct ProcessStream {
    process: Process,
    stream: MemoryStream,
    /// Kept here while a mishap holds it up, so that waiting for it is cancel safe.
    arriving: Option<Box<MemoryDelivery>>,
    setback: Option<Setback>,
}

impl ProcessStream {
    pub fn new(process: Process, stream: MemoryStream) -> Self {
        Self {
            process,
            stream,
            arriving: None,
            setback: None,
        }
    }
}

impl Stream for ProcessStream {
    type Item = Result<Box<dyn Delivery>>;

    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        let Self {
            process,
            stream,
            arriving,
            setback,
        } = self.get_mut();
        ready!(process.poll_alive(cx));
        if arriving.is_none() {
            let delivery = match ready!(process.attribute(|| stream.poll_delivery(cx))) {
                Some(Ok(delivery)) => arriving.insert(delivery),
                Some(Err(error)) => {
                    process.tell_failure("stream", &error);
                    return Poll::Ready(Some(Err(error)));
                }
                None => return Poll::Ready(None),
            };
            *setback = process.pause_point(Action::Receive, &delivery.envelope().queue);
        }
        if let Some(sleep) = setback {
            ready!(sleep.poll_unpin(cx));
            *setback = None;
        }
        ready!(process.poll_alive(cx));
        let process = process.clone();
        Poll::Ready(
            arriving
                .take()
                .map(|delivery| Ok(Box::new(ProcessDelivery { process, delivery }) as _)),
        )
    }
}

impl Drop for ProcessStream {
    fn drop(&mut self) {
        // The process never saw it, so it goes back like all that the stream has not yielded.
        if let Some(delivery) = &mut self.arriving {
            let _ = delivery.settle_now(Settle::Requeue, None);
        }
    }
}

struct ProcessDelivery {
    process: Process,
    delivery: Box<MemoryDelivery>,
}

impl ProcessDelivery {
    async fn settle(&mut self, action: Action, settle: Settle<'_>) -> Result<()> {
        let Self { process, delivery } = self;
        let queue = delivery.envelope().queue.clone();
        let make = |fault| async move {
            match settle {
                Settle::Replace(next) => delivery.replace(next, fault).await,
                _ => delivery.settle_now(settle, fault),
            }
        };
        process.call(action, &queue, make).await
    }
}

#[async_trait]
impl Delivery for ProcessDelivery {
    fn envelope(&self) -> &Envelope {
        self.delivery.envelope()
    }

    fn redelivered(&self) -> bool {
        self.delivery.redelivered()
    }

    fn note_failure(&mut self, error: &JobError) {
        self.delivery.note_failure(error);
    }

    async fn ack(mut self: Box<Self>) -> Result<()> {
        self.settle(Action::Ack, Settle::Ack).await
    }

    async fn retry(mut self: Box<Self>, next: Envelope, delay: Duration) -> Result<()> {
        let next = Submission::after(&next, delay, Purpose::Retry);
        self.settle(Action::Retry, Settle::Replace(next)).await
    }

    async fn defer(mut self: Box<Self>, next: Envelope, delay: Duration) -> Result<()> {
        let next = Submission::after(&next, delay, Purpose::Deferral);
        self.settle(Action::Defer, Settle::Replace(next)).await
    }

    async fn dead_letter(mut self: Box<Self>, reason: &str) -> Result<()> {
        self.settle(Action::DeadLetter, Settle::DeadLetter(reason))
            .await
    }

    async fn requeue(mut self: Box<Self>) -> Result<()> {
        self.settle(Action::Requeue, Settle::Requeue).await
    }
}
