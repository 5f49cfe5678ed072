use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use futures::Stream;

use super::budget::StreamBudget;
use super::delivery::MemoryDelivery;
use super::shared::Shared;
use crate::state::{ConsumerId, Next};
use crate::{Delivery, Result};

pub(crate) struct MemoryStream {
    shared: Arc<Shared>,
    /// `None` once the stream has ended.
    consumer: Option<ConsumerId>,
    budget: StreamBudget,
}

impl MemoryStream {
    pub(super) fn new(shared: &Arc<Shared>, consumer: Option<ConsumerId>) -> Self {
        Self {
            shared: Arc::clone(shared),
            consumer,
            budget: StreamBudget::default(),
        }
    }

    #[inline]
    pub fn poll_delivery(
        &mut self,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Box<MemoryDelivery>>>> {
        let Some(consumer) = self.consumer else {
            return Poll::Ready(None);
        };
        let redelivery = self.budget.redelivery(&self.shared.budget);
        match (self.shared).call(|state| state.next(consumer, cx.waker(), redelivery)) {
            Next::Delivery(delivered) => {
                (self.budget).count_delivery(&self.shared.budget, delivered.redelivered);
                Poll::Ready(Some(Ok(Box::new(MemoryDelivery::new(
                    &self.shared,
                    delivered,
                )))))
            }
            Next::Empty { replaced } => {
                drop(replaced);
                Poll::Pending
            }
            Next::Postponed => {
                self.budget.count_yield(&self.shared.budget);
                cx.waker().wake_by_ref();
                Poll::Pending
            }
            Next::End(error) => {
                self.consumer = None;
                Poll::Ready(error.map(Err))
            }
        }
    }
}

impl Stream for MemoryStream {
    type Item = Result<Box<dyn Delivery>>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        self.poll_delivery(cx).map_ok(|delivery| delivery as _)
    }
}

impl Drop for MemoryStream {
    fn drop(&mut self) {
        if let Some(consumer) = self.consumer {
            (self.shared).housekeep(|core| core.state.drop_stream(consumer));
        }
    }
}
