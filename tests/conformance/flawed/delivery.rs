//! The flaws that are in a settle.

use std::time::Duration;

use membroker::{Delivery, Envelope, Error, Result, async_trait};

use super::{Flaw, Flawed};

pub struct FlawedDelivery {
    pub inner: Box<dyn Delivery>,
    pub envelope: Envelope,
    pub redelivered: bool,
    pub backend: Flawed,
}

impl FlawedDelivery {
    fn leave_in_flight(self) -> Result<()> {
        self.backend.notes().never_settled.push(self.inner);
        Ok(())
    }

    fn next(&self, next: Envelope) -> Envelope {
        match self.backend.flaw {
            Flaw::RaisesAttemptItself => next.next_attempt(),
            _ => next,
        }
    }
}

#[async_trait]
impl Delivery for FlawedDelivery {
    fn envelope(&self) -> &Envelope {
        &self.envelope
    }

    fn redelivered(&self) -> bool {
        self.redelivered
    }

    async fn ack(self: Box<Self>) -> Result<()> {
        match self.backend.flaw {
            Flaw::AckDoesNothing => return self.inner.requeue().await,
            Flaw::AckRemovesNothing => return self.leave_in_flight(),
            Flaw::HangsOnAck => std::future::pending().await,
            Flaw::PanicsOnAck => panic!("ack is broken"),
            Flaw::AckEndsEarlierMessages => {
                let notes = &mut *self.backend.notes();
                let earlier = notes
                    .yielded
                    .iter()
                    .take_while(|job| **job != self.envelope);
                notes.lost.extend(earlier.map(|job| job.id));
            }
            _ => {}
        }
        match self.inner.ack().await {
            Err(Error::Disconnected) if self.backend.flaw == Flaw::StaleAckSucceeds => Ok(()),
            outcome => outcome,
        }
    }

    async fn retry(self: Box<Self>, next: Envelope, delay: Duration) -> Result<()> {
        let (delay, next) = (self.backend.delay(&next, delay), self.next(next));
        match self.backend.flaw {
            Flaw::AcksBeforeScheduling => {
                self.inner.ack().await?;
                self.backend.client.publish(&next, Some(delay)).await
            }
            Flaw::RoundsRetriesUpToMinutes => {
                let seconds = delay.as_secs().next_multiple_of(60);
                self.inner.retry(next, Duration::from_secs(seconds)).await
            }
            _ => self.inner.retry(next, delay).await,
        }
    }

    async fn defer(self: Box<Self>, next: Envelope, delay: Duration) -> Result<()> {
        let (delay, next) = (self.backend.delay(&next, delay), self.next(next));
        self.inner.defer(next, delay).await
    }

    async fn dead_letter(self: Box<Self>, reason: &str) -> Result<()> {
        let is_first = self.backend.notes().dead.insert(self.envelope.id);
        match self.backend.flaw {
            Flaw::LosesDeadLetters => self.inner.ack().await,
            Flaw::KeysDeadLettersById if !is_first => self.inner.ack().await,
            Flaw::DeadLettersOverwriteEachOther if self.backend.write_is_overwritten().await => {
                self.inner.ack().await
            }
            Flaw::DeadLetterKeepsItsSlot => self.leave_in_flight(),
            Flaw::CutsReasons => {
                self.inner
                    .dead_letter(&reason[..reason.len().min(255)])
                    .await
            }
            _ => self.inner.dead_letter(reason).await,
        }
    }

    async fn requeue(self: Box<Self>) -> Result<()> {
        self.backend.notes().requeued.insert(self.envelope.id);
        match self.backend.flaw {
            Flaw::RequeuesAtTheBack => self.inner.retry(self.envelope, Duration::ZERO).await,
            _ => self.inner.requeue().await,
        }
    }
}
