use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use futures::Stream;

use super::Shared;
use super::budget::{CALLS_PER_YIELD, YIELDS_PER_STOP};
use super::delivery::MemoryDelivery;
use crate::state::{ConsumerId, Next, Redelivery};
use crate::{Delivery, Error, Result};

pub(super) struct MemoryStream {
    shared: Arc<Shared>,
    /// `None` once the stream has ended.
    consumer: Option<ConsumerId>,
    /// Since the last yield to the executor. Only redeliveries can come without end.
    redeliveries: u32,
    /// Since the last delivery.
    yields: u32,
}

impl MemoryStream {
    pub fn new(shared: &Arc<Shared>, consumer: Option<ConsumerId>) -> Self {
        Self {
            shared: Arc::clone(shared),
            consumer,
            redeliveries: 0,
            yields: 0,
        }
    }
}

impl Stream for MemoryStream {
    type Item = Result<Box<dyn Delivery>>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        let Some(consumer) = self.consumer else {
            return Poll::Ready(None);
        };
        let redelivery = if self.redeliveries < CALLS_PER_YIELD && !self.shared.budget.is_stopped()
        {
            Redelivery::Take
        } else {
            Redelivery::Postpone
        };
        match (self.shared).call(|state| state.next(consumer, cx.waker(), redelivery)) {
            Next::Delivery(handout) => {
                self.redeliveries += u32::from(handout.redelivered);
                self.yields = 0;
                self.shared.budget.count_delivery();
                let delivery = MemoryDelivery::new(&self.shared, handout);
                Poll::Ready(Some(Ok(Box::new(delivery))))
            }
            Next::Empty { replaced } => {
                drop(replaced);
                Poll::Pending
            }
            Next::Postponed => {
                self.redeliveries = 0;
                self.yields += 1;
                if self.yields >= YIELDS_PER_STOP {
                    self.shared.budget.end_stop();
                }
                cx.waker().wake_by_ref();
                Poll::Pending
            }
            Next::Disconnected => {
                self.consumer = None;
                Poll::Ready(Some(Err(Error::Disconnected)))
            }
            Next::Closed => {
                self.consumer = None;
                Poll::Ready(None)
            }
        }
    }
}

impl Drop for MemoryStream {
    fn drop(&mut self) {
        if let Some(consumer) = self.consumer {
            (self.shared).housekeep(|core| core.state.drop_stream(consumer));
        }
    }
}
