//! A process's streams and deliveries, each with its points.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use async_trait::async_trait;
use futures::{FutureExt, Stream};

use super::conditions::Setback;
use super::instance::{Injection, Instance};
use super::outcome::Failure;
use super::record::Visit;
use crate::cooperation::progress::Progress;
use crate::explore::action::{Action, Exposure};
use crate::memory::{MemoryDelivery, MemoryStream};
use crate::state::{Purpose, Settle, Submission};
use crate::support::locking::lock;
use crate::{Delivery, Envelope, JobError, JobErrorKind, Result};

pub(super) struct ProcessStream {
    instance: Arc<Instance>,
    stream: MemoryStream,
    /// Kept here while a mishap holds it up, so that waiting for it is cancel safe.
    arriving: Option<Box<MemoryDelivery>>,
    setback: Option<Setback>,
}

impl ProcessStream {
    pub fn new(instance: Arc<Instance>, stream: MemoryStream) -> Self {
        Self {
            instance,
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
            instance,
            stream,
            arriving,
            setback,
        } = self.get_mut();
        ready!(instance.poll_alive(cx));
        if arriving.is_none() {
            let delivery = match ready!(instance.attribute(|| stream.poll_delivery(cx))) {
                Some(Ok(delivery)) => arriving.insert(delivery),
                Some(Err(error)) => {
                    instance.note_input();
                    instance.tell_failure(None, "stream", &error);
                    return Poll::Ready(Some(Err(error)));
                }
                None => return Poll::Ready(None),
            };
            let job = delivery.envelope();
            let arrival = Visit {
                action: Action::Receive,
                subject: &job.queue,
                exposure: Exposure::default(),
                job: Some(job.into()),
            };
            *setback = instance.pause_point(arrival).setback;
        }
        if let Some(sleep) = setback {
            ready!(sleep.poll_unpin(cx));
            *setback = None;
        }
        ready!(instance.poll_alive(cx));
        let arrived = |delivery| Ok(Box::new(ProcessDelivery::new(instance, delivery)) as _);
        Poll::Ready(arriving.take().map(arrived))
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
    instance: Arc<Instance>,
    delivery: Box<MemoryDelivery>,
    is_echo: bool,
    has_failed: bool,
}

impl ProcessDelivery {
    fn new(instance: &Arc<Instance>, delivery: Box<MemoryDelivery>) -> Self {
        let (job, simulation) = (delivery.envelope(), &instance.simulation);
        lock(&instance.jobs_in_hand).push(job.id);
        instance.note_input();
        let now = || simulation.backend.elapsed_so_far();
        Self {
            is_echo: !delivery.redelivered() && simulation.record().conditions.take_echo(job, now),
            instance: Arc::clone(instance),
            delivery,
            has_failed: false,
        }
    }

    async fn settle(&mut self, action: Action, settle: Settle<'_>) -> Result<()> {
        let (instance, delivery) = (&self.instance, &mut self.delivery);
        let (queue, job) = (
            delivery.envelope().queue.clone(),
            delivery.envelope().into(),
        );
        let make = |Injection { fault, echo_after }| async move {
            match (settle, echo_after) {
                (_, Some(delay)) => lose_ack(instance, delivery, delay),
                (Settle::Replace(next), _) => delivery.replace(next, fault).await,
                _ => delivery.settle_now(settle, fault),
            }
        };
        instance.call(action, &queue, Some(job), make).await
    }
}

/// The job waits as a delayed copy, which frees its slot and does not count as a success.
fn lose_ack(instance: &Instance, delivery: &mut MemoryDelivery, delay: Duration) -> Result<()> {
    let (job, backend) = (delivery.envelope().clone(), &instance.simulation.backend);
    // For the history, which a scenario can read.
    delivery.note_failure(&"but the ack is lost".into());
    let (copy, before) = (
        Submission::after(&job, delay, Purpose::Retry),
        backend.total_events(),
    );
    delivery.settle_now(Settle::Replace(copy), None)?;
    let (due, events) = (
        backend.elapsed_so_far() + delay,
        before..backend.total_events(),
    );
    let record = &mut *instance.simulation.record();
    record.conditions.expect_echo(job, due);
    if let Some(trace) = &mut record.trace {
        trace.note_lost_ack(events);
    }
    Ok(())
}

impl Drop for ProcessDelivery {
    fn drop(&mut self) {
        let (mut jobs, id) = (lock(&self.instance.jobs_in_hand), self.envelope().id);
        if let Some(index) = jobs.iter().position(|&each| each == id) {
            jobs.swap_remove(index);
        }
    }
}

#[async_trait]
impl Delivery for ProcessDelivery {
    fn envelope(&self) -> &Envelope {
        self.delivery.envelope()
    }

    fn redelivered(&self) -> bool {
        self.is_echo || self.delivery.redelivered()
    }

    fn note_failure(&mut self, error: &JobError) {
        // The handler is in a task that could not be killed, so in truth it never got this far.
        if self.instance.tasks.is_stopped() {
            return;
        }
        self.has_failed = true;
        self.delivery.note_failure(error);
        let (name, simulation) = (self.instance.name(), &self.instance.simulation);
        match error.kind() {
            JobErrorKind::TimedOut => simulation.record().clues.a_handler_timed_out = true,
            JobErrorKind::Panicked => {
                let job = Some(self.envelope().into());
                self.instance.tell(job, || "catches a panic".to_owned());
                let (name, message) = (Arc::clone(name), error.to_string());
                simulation.fail(Failure::HandlerPanicked { name, message });
            }
            _ => {}
        }
    }

    fn note_progress(&mut self, progress: Progress<'_>) {
        self.delivery.note_progress(progress);
    }

    async fn ack(mut self: Box<Self>) -> Result<()> {
        self.settle(Action::Ack, Settle::Ack).await
    }

    async fn retry(mut self: Box<Self>, next: Envelope, delay: Duration) -> Result<()> {
        if !self.has_failed && delay.is_zero() && next == *self.envelope() {
            self.delivery.note_failure(&"given back unchanged".into());
        }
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
