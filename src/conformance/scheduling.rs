//! The four calls that take a delay. A backend may have a path for each, so cases try them all.

use std::time::Duration;

use super::probe::Probe;
use super::stop::Checked;
use crate::{DeliveryStream, Envelope, Result};

#[derive(Clone, Copy)]
pub(super) enum Way {
    Publish,
    Hold,
    Retry,
    Defer,
}

impl Way {
    pub const ALL: [Self; 4] = [Self::Publish, Self::Hold, Self::Retry, Self::Defer];

    pub fn name(self) -> &'static str {
        match self {
            Self::Publish => "publish",
            Self::Hold => "Backend::defer",
            Self::Retry => "retry",
            Self::Defer => "Delivery::defer",
        }
    }
}

/// Sends envelopes in any [`Way`]. The deliveries that it settles come from a queue of its own.
pub(super) struct Scheduler<'a> {
    probe: &'a Probe<'a>,
    queue: String,
    originals: DeliveryStream,
}

impl<'a> Scheduler<'a> {
    pub async fn new(probe: &'a Probe<'a>) -> Checked<Self> {
        let queue = probe.queue(&[]).await?;
        let originals = probe.consume(&queue, 1).await?;
        Ok(Self {
            probe,
            queue,
            originals,
        })
    }

    pub async fn send(&mut self, way: Way, envelope: &Envelope, delay: Duration) -> Checked {
        self.send_or(way, envelope, delay, |outcome| outcome).await
    }

    /// Like `send`, with `excuse` to turn an error that is allowed into `Ok`.
    pub async fn send_or(
        &mut self,
        way: Way,
        envelope: &Envelope,
        delay: Duration,
        excuse: fn(Result<()>) -> Result<()>,
    ) -> Checked {
        let (probe, original) = (self.probe, Envelope::new(&self.queue, "original"));
        let original = probe.round_trip(&mut self.originals, &original);
        let call = match way {
            Way::Publish => probe.backend.publish(envelope, Some(delay)),
            Way::Hold => probe.backend.defer(envelope, delay),
            Way::Retry => original.await?.retry(envelope.clone(), delay),
            Way::Defer => original.await?.defer(envelope.clone(), delay),
        };
        probe.ok(way.name(), async { excuse(call.await) }).await
    }

    /// Sends a message to `queue` in each way, and returns their labels.
    pub async fn send_each_way(
        &mut self,
        queue: &str,
        delay: Duration,
    ) -> Checked<[&'static str; 4]> {
        for way in Way::ALL {
            self.send(way, &Envelope::new(queue, way.name()), delay)
                .await?;
        }
        Ok(Way::ALL.map(Way::name))
    }
}
