use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;

use super::pauses::Throttling;
use super::shared::Shared;
use crate::cooperation::progress::{Progress, WeakStatus};
use crate::state::{Delivered, Dropped, Failure, Mode, Purpose, Settle, Submission};
use crate::support::text::shortened;
use crate::{Delivery, Envelope, JobError, JobErrorKind, Result};

/// The history keeps one for each attempt.
const LONGEST_FAILURE_BYTES: usize = 4_096;

pub(crate) struct MemoryDelivery {
    shared: Arc<Shared>,
    delivered: Delivered,
    worker: Option<WeakStatus>,
    settled: bool,
}

impl MemoryDelivery {
    pub(super) fn new(shared: &Arc<Shared>, delivered: Delivered) -> Self {
        Self {
            shared: Arc::clone(shared),
            delivered,
            worker: None,
            settled: false,
        }
    }

    /// `fault` is for this call alone.
    pub fn settle_now(&mut self, settle: Settle<'_>, fault: Option<Mode>) -> Result<()> {
        self.settled = true;
        (self.shared).call(|state| state.settle(&self.delivered, settle, fault))
    }

    /// A retry or a deferral. These can feed a loop, so they may yield first.
    pub async fn replace(&mut self, next: Submission<'_>, fault: Option<Mode>) -> Result<()> {
        let settle = Settle::Replace(next);
        if let Some(turn) = self.shared.budget.spend() {
            let mut if_cancelled = SettleOnDrop {
                shared: &self.shared,
                delivered: &self.delivered,
                settle: Some(settle),
                fault,
            };
            self.settled = true;
            turn.await;
            if_cancelled.settle = None;
        }
        self.settle_now(settle, fault)
    }
}

/// The yield is the library's own doing, so a caller who gives up during it must not lose the job.
struct SettleOnDrop<'a> {
    shared: &'a Arc<Shared>,
    delivered: &'a Delivered,
    settle: Option<Settle<'a>>,
    fault: Option<Mode>,
}

impl Drop for SettleOnDrop<'_> {
    fn drop(&mut self) {
        if let Some(settle) = self.settle {
            let _nobody_to_tell = (self.shared)
                .housekeep(|core| core.state.settle(self.delivered, settle, self.fault));
        }
    }
}

#[async_trait]
impl Delivery for MemoryDelivery {
    fn envelope(&self) -> &Envelope {
        &self.delivered.envelope
    }

    fn redelivered(&self) -> bool {
        self.delivered.redelivered
    }

    fn note_failure(&mut self, error: &JobError) {
        let failure: Arc<str> = shortened(&error.to_string(), LONGEST_FAILURE_BYTES).into();
        if error.kind() == JobErrorKind::Panicked {
            (self.shared).call(|state| state.note_panic(&self.delivered.envelope, &failure));
        }
        if let JobErrorKind::Throttled(delay) = error.kind() {
            let queue = &self.delivered.envelope.queue;
            let throttling = Throttling::begin(delay, self.worker.clone());
            let _dropped_outside_the_lock = self.shared.lock().workers.throttle(queue, throttling);
        }
        // The handler's own error comes before a panic in `on_outcome` or `backoff`.
        self.delivered.failure.get_or_insert(Failure {
            text: failure,
            is_a_deferral: matches!(error.kind(), JobErrorKind::Deferred(_)),
        });
    }

    fn note_progress(&mut self, progress: Progress<'_>) {
        let (shared, delivered) = (&self.shared, &self.delivered);
        match progress {
            Progress::Received(status) => {
                self.worker = Some(status.downgrade());
                // Once for each stream, which spares its other jobs the lock.
                if !delivered.is_for_worker {
                    let core = &mut *shared.lock();
                    core.state.note_worker(delivered);
                    (core.workers).add(&delivered.envelope.queue, status.downgrade());
                }
            }
            Progress::Started => shared.note(|state, now| state.note_start(delivered, now)),
            Progress::TookOver => shared.lock().state.note_takeover(delivered),
        }
    }

    async fn ack(mut self: Box<Self>) -> Result<()> {
        self.settle_now(Settle::Ack, None)
    }

    async fn retry(mut self: Box<Self>, next: Envelope, delay: Duration) -> Result<()> {
        (self.replace(Submission::after(&next, delay, Purpose::Retry), None)).await
    }

    async fn defer(mut self: Box<Self>, next: Envelope, delay: Duration) -> Result<()> {
        (self.replace(Submission::after(&next, delay, Purpose::Deferral), None)).await
    }

    async fn dead_letter(mut self: Box<Self>, reason: &str) -> Result<()> {
        self.settle_now(Settle::DeadLetter(reason), None)
    }

    async fn requeue(mut self: Box<Self>) -> Result<()> {
        self.settle_now(Settle::Requeue, None)
    }
}

impl Drop for MemoryDelivery {
    fn drop(&mut self) {
        if !self.settled {
            let dropped = match std::thread::panicking() {
                true => Dropped::InPanic,
                false => Dropped::Normally,
            };
            (self.shared).housekeep(|core| core.state.drop_delivery(self.delivered.tag, dropped));
        }
    }
}
