//! A worker's subscription, from its declare to its end.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::task::{Context, Poll, Wake, Waker, ready};

use futures::future::BoxFuture;
use futures::{FutureExt, StreamExt};

use super::log;
use crate::yielding::yield_now;
use crate::{Backend, Delivery, DeliveryStream, Error, QueueConfig, Result};

/// A job, or the error that ended the subscription. `ShutDown` stands for a clean end too.
pub(super) type Arrival = Result<Box<dyn Delivery>>;

pub(super) enum Intake<'a> {
    Closed,
    Opening(BoxFuture<'a, Result<DeliveryStream>>),
    Open(DeliveryStream),
}

impl<'a> Intake<'a> {
    /// It declares each time, since the broker that comes back may be another.
    pub fn open(backend: &'a dyn Backend, config: &'a QueueConfig, prefetch: u16) -> Self {
        Self::Opening(Box::pin(async move {
            backend.declare(std::slice::from_ref(config)).await?;
            let consumer = config.clone().with_prefetch(prefetch);
            let stream = backend.consume(&consumer).await?;
            log::subscribed(&config.name);
            Ok(stream)
        }))
    }

    pub fn poll_next(&mut self, cx: &mut Context<'_>) -> Poll<Arrival> {
        let arrival = match self {
            Self::Closed => return Poll::Pending,
            Self::Opening(opening) => match ready!(opening.poll_unpin(cx)) {
                Ok(stream) => {
                    *self = Self::Open(stream);
                    return self.poll_next(cx);
                }
                Err(error) => Err(error),
            },
            Self::Open(stream) => {
                ready!(stream.poll_next_unpin(cx)).unwrap_or(Err(Error::ShutDown))
            }
        };
        if arrival.is_err() {
            *self = Self::Closed;
        }
        Poll::Ready(arrival)
    }

    /// Drops the stream, and gives all that it had ready.
    pub async fn close(&mut self) -> Vec<Arrival> {
        let woken = Arc::new(Woken::default());
        let waker = Waker::from(Arc::clone(&woken));
        let mut arrivals = Vec::new();
        while let Self::Open(_) = self {
            let polled = self.poll_next(&mut Context::from_waker(&waker));
            match polled {
                Poll::Ready(arrival) => arrivals.push(arrival),
                // The stream is only giving other tasks a turn, and has more.
                Poll::Pending if woken.0.swap(false, SeqCst) => yield_now().await,
                Poll::Pending => break,
            }
        }
        *self = Self::Closed;
        arrivals
    }
}

#[derive(Default)]
struct Woken(AtomicBool);

impl Wake for Woken {
    fn wake(self: Arc<Self>) {
        self.0.store(true, SeqCst);
    }
}
