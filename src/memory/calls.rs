//! The calls of `Backend`, which the backend's own handles and its connections share.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::shared::Shared;
use super::stream::MemoryStream;
use crate::state::{Caller, Mode, State, Submission};
use crate::{QueueConfig, Result};

/// One client's way to the broker.
#[derive(Clone, Copy)]
pub(crate) struct Calls<'a> {
    pub(super) shared: &'a Arc<Shared>,
    pub(super) caller: Caller,
}

impl Calls<'_> {
    /// Makes the call fail, without using up any injected fault.
    pub fn with_fault(mut self, fault: Option<Mode>) -> Self {
        self.caller.fault = fault;
        self
    }

    /// Any yield comes first, so a call that is cancelled has had no effect.
    pub(super) async fn make<R>(self, call: impl FnOnce(&mut State, Caller) -> R) -> R {
        if let Some(turn) = self.shared.budget.spend() {
            turn.await;
        }
        self.shared.call(|state| call(state, self.caller))
    }

    pub async fn declare(self, queues: &[QueueConfig]) -> Result<()> {
        self.make(|state, caller| state.declare(caller, queues))
            .await
    }

    pub fn submit(self, submission: Submission<'_>) -> impl Future<Output = Result<()>> {
        self.make(move |state, caller| state.publish(caller, submission))
    }

    pub async fn consume(self, queue: &QueueConfig) -> Result<MemoryStream> {
        let consumer = self
            .make(|state, caller| state.consume(caller, queue))
            .await?;
        Ok(MemoryStream::new(self.shared, consumer))
    }

    pub fn next_jitter_seed(self) -> u64 {
        self.shared.jitter_seeds.fetch_add(1, Relaxed)
    }

    pub fn close(self) {
        self.shared.call(|state| state.close(self.caller.client));
    }
}

/// Implements `Backend` for a type that has `fn calls(&self) -> Calls`.
macro_rules! implement_backend {
    ($handle:ty) => {
        const _: () = {
            use std::time::Duration;

            use $crate::state::{Purpose, Submission};
            use $crate::{Backend, DeliveryStream, Envelope, QueueConfig, Result};

            #[async_trait::async_trait]
            impl Backend for $handle {
                async fn declare(&self, queues: &[QueueConfig]) -> Result<()> {
                    self.calls().declare(queues).await
                }

                async fn publish(
                    &self,
                    envelope: &Envelope,
                    delay: Option<Duration>,
                ) -> Result<()> {
                    (self.calls().submit(Submission::publish(envelope, delay))).await
                }

                async fn defer(&self, envelope: &Envelope, delay: Duration) -> Result<()> {
                    let submission = Submission::after(envelope, delay, Purpose::Deferral);
                    self.calls().submit(submission).await
                }

                async fn consume(&self, queue: &QueueConfig) -> Result<DeliveryStream> {
                    Ok(Box::pin(self.calls().consume(queue).await?))
                }

                async fn close(&self) -> Result<()> {
                    self.calls().close();
                    Ok(())
                }

                fn jitter_seed(&self) -> u64 {
                    self.calls().next_jitter_seed()
                }
            }
        };
    };
}

pub(super) use implement_backend;
