use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;

use super::Shared;
use crate::state::{Handout, Purpose, Settle, Submission};
use crate::{Delivery, Envelope, Result};

pub(super) struct MemoryDelivery {
    shared: Arc<Shared>,
    handout: Handout,
    settled: bool,
}

impl MemoryDelivery {
    pub fn new(shared: &Arc<Shared>, handout: Handout) -> Self {
        Self {
            shared: Arc::clone(shared),
            handout,
            settled: false,
        }
    }

    fn settle(&mut self, settle: Settle<'_>) -> Result<()> {
        self.settled = true;
        (self.shared).call(|state| state.settle(self.handout.ticket, settle))
    }

    async fn replace(&mut self, next: Envelope, delay: Duration, purpose: Purpose) -> Result<()> {
        self.shared.budget.spend().await;
        self.settle(Settle::Replace(Submission {
            envelope: &next,
            delay: Some(delay),
            purpose,
        }))
    }
}

#[async_trait]
impl Delivery for MemoryDelivery {
    fn envelope(&self) -> &Envelope {
        &self.handout.envelope
    }

    fn redelivered(&self) -> bool {
        self.handout.redelivered
    }

    async fn ack(mut self: Box<Self>) -> Result<()> {
        self.settle(Settle::Ack)
    }

    async fn retry(mut self: Box<Self>, next: Envelope, delay: Duration) -> Result<()> {
        self.replace(next, delay, Purpose::Retry).await
    }

    async fn defer(mut self: Box<Self>, next: Envelope, delay: Duration) -> Result<()> {
        self.replace(next, delay, Purpose::Deferral).await
    }

    async fn dead_letter(mut self: Box<Self>, reason: &str) -> Result<()> {
        self.settle(Settle::DeadLetter(reason))
    }

    async fn requeue(mut self: Box<Self>) -> Result<()> {
        self.settle(Settle::Requeue)
    }
}

impl Drop for MemoryDelivery {
    fn drop(&mut self) {
        if !self.settled {
            (self.shared).housekeep(|core| core.state.drop_delivery(self.handout.ticket));
        }
    }
}
