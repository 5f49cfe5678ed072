//! What cases are written in: calls that cannot hang, and checks that say what they expected.

use std::fmt::Debug;
use std::pin::pin;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use futures::future::{Either, select};
use futures::{FutureExt, StreamExt};
use futures_timer::Delay;

use super::Harness;
use crate::text::{Span, excerpt};
use crate::{Backend, Delivery, DeliveryStream, Envelope, Error, QueueConfig, Result, Uuid};

pub(super) const SHORT_DELAY: Duration = Duration::from_millis(300);
/// Outlasts a case, yet leaves nothing on a shared broker for long.
pub(super) const LONG_DELAY: Duration = Duration::from_secs(60);
/// The time given to a broker for what it does in the background.
const PAUSE: Duration = Duration::from_millis(100);

/// Why a case did not pass.
pub(super) enum Stop {
    Mismatch { expected: String, came: String },
    NeedsCut,
}

impl Stop {
    pub fn mismatch(expected: impl Into<String>, came: impl Into<String>) -> Self {
        let (expected, came) = (expected.into(), came.into());
        Self::Mismatch { expected, came }
    }
}

pub(super) type Checked<T = ()> = Result<T, Stop>;
pub(super) type Job = Box<dyn Delivery>;
type Item = Option<Result<Job>>;

/// The output of `work`, or `None` after `limit` of real time. The limit is checked first, so that
/// its wake-up cannot rescue a backend that has lost its own.
pub(super) async fn within<T>(limit: Duration, work: impl Future<Output = T>) -> Option<T> {
    match select(Delay::new(limit), pin!(work)).await {
        Either::Left(_) => None,
        Either::Right((output, _)) => Some(output),
    }
}

pub(super) fn same<T: PartialEq + Debug>(what: &str, expected: T, came: T) -> Checked {
    if expected == came {
        return Ok(());
    }
    let show = |value: T| {
        let text = format!("{value:?}");
        let cut = text
            .char_indices()
            .nth(400)
            .map(|(end, _)| format!("{}...", &text[..end]));
        cut.unwrap_or(text)
    };
    Err(Stop::mismatch(
        format!("{what} {}", show(expected)),
        show(came),
    ))
}

/// A delivery's payload, with `*` after it if it is redelivered.
pub(super) fn label(job: &Job) -> String {
    excerpt(&job.envelope().payload, 40) + if job.redelivered() { "*" } else { "" }
}

fn describe(item: &Item) -> String {
    match item {
        Some(Ok(job)) => format!("the delivery `{}`", label(job)),
        Some(Err(error)) => format!("the error {error:?}"),
        None => "the end of the stream".to_owned(),
    }
}

pub(super) struct Probe<'a> {
    pub harness: &'a dyn Harness,
    pub backend: &'a dyn Backend,
    queues: Mutex<Vec<String>>,
}

impl<'a> Probe<'a> {
    pub fn new(harness: &'a dyn Harness) -> Self {
        Self {
            harness,
            backend: harness.backend(),
            queues: Mutex::default(),
        }
    }

    pub fn queues(&self) -> Vec<String> {
        self.queues
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .clone()
    }

    /// A name that no other case has, which the harness is later told to clean up.
    pub fn fresh_name(&self, padded_to: usize) -> String {
        let name = format!("{:-<padded_to$}", format!("conformance-{}", Uuid::new_v4()));
        let mut queues = self.queues.lock().unwrap_or_else(PoisonError::into_inner);
        queues.push(name.clone());
        name
    }

    /// Declares a fresh queue, and publishes these payloads to it.
    pub async fn queue(&self, payloads: &[&str]) -> Checked<String> {
        let name = self.fresh_name(0);
        self.declare(&name).await?;
        self.publish(&name, payloads).await?;
        Ok(name)
    }

    pub async fn declare(&self, queue: &str) -> Checked {
        self.ok("declare", self.backend.declare(&[QueueConfig::new(queue)]))
            .await
    }

    pub async fn publish(&self, queue: &str, payloads: &[&str]) -> Checked {
        for payload in payloads {
            self.send(&Envelope::new(queue, payload), None).await?;
        }
        Ok(())
    }

    pub async fn send(&self, envelope: &Envelope, delay: Option<Duration>) -> Checked {
        self.ok("publish", self.backend.publish(envelope, delay))
            .await
    }

    pub async fn consume(&self, queue: &str, prefetch: u16) -> Checked<DeliveryStream> {
        let config = QueueConfig::new(queue).with_prefetch(prefetch);
        self.ok("consume", self.backend.consume(&config)).await
    }

    async fn patiently<T>(&self, expected: &str, work: impl Future<Output = T>) -> Checked<T> {
        let patience = self.harness.patience();
        let nothing = || Stop::mismatch(expected, format!("nothing in {}", Span(patience)));
        within(patience, work).await.ok_or_else(nothing)
    }

    pub async fn ok<T>(&self, name: &str, call: impl Future<Output = Result<T>>) -> Checked<T> {
        let expected = format!("`{name}` to succeed");
        let outcome = self.patiently(&expected, call).await?;
        outcome.map_err(|error| Stop::mismatch(expected, format!("the error {error:?}")))
    }

    /// Expects the call to fail with the same variant as `like`.
    pub async fn fails<T>(
        &self,
        name: &str,
        like: &Error,
        call: impl Future<Output = Result<T>>,
    ) -> Checked<Error> {
        let expected = format!("`{name}` to fail with {like:?}");
        match self.patiently(&expected, call).await? {
            Err(error) if std::mem::discriminant(&error) == std::mem::discriminant(like) => {
                Ok(error)
            }
            Err(error) => Err(Stop::mismatch(expected, format!("the error {error:?}"))),
            Ok(_) => Err(Stop::mismatch(expected, "success")),
        }
    }

    /// Expects the stream's next item to be one that `accept` gives back as `Ok`.
    async fn item<T>(
        &self,
        stream: &mut DeliveryStream,
        expected: &str,
        accept: fn(Item) -> Result<T, Item>,
    ) -> Checked<T> {
        let item = self.patiently(expected, stream.next()).await?;
        accept(item).map_err(|item| Stop::mismatch(expected, describe(&item)))
    }

    pub async fn next(&self, stream: &mut DeliveryStream, expected: &str) -> Checked<Job> {
        let accept = |item| match item {
            Some(Ok(job)) => Ok(job),
            other => Err(other),
        };
        self.item(stream, expected, accept).await
    }

    pub async fn ends(&self, stream: &mut DeliveryStream) -> Checked {
        let accept = |item: Item| item.map_or(Ok(()), |item| Err(Some(item)));
        self.item(stream, "the end of the stream", accept).await
    }

    pub async fn disconnects(&self, stream: &mut DeliveryStream) -> Checked {
        let accept = |item| match item {
            Some(Err(Error::Disconnected)) => Ok(()),
            other => Err(other),
        };
        self.item(stream, "the error Disconnected", accept).await
    }

    /// Expects deliveries with these [labels](label), in this order.
    pub async fn receives<const N: usize>(
        &self,
        stream: &mut DeliveryStream,
        labels: [&str; N],
    ) -> Checked<[Job; N]> {
        let expected = format!("the deliveries {labels:?} (* marks a redelivery)");
        let mut jobs = Vec::new();
        let seen = |jobs: &[Job]| Vec::from_iter(jobs.iter().map(label));
        while jobs.len() < N {
            match self.next(stream, &expected).await {
                Ok(job) => jobs.push(job),
                Err(Stop::Mismatch { came, .. }) if !jobs.is_empty() => {
                    return Err(Stop::mismatch(
                        expected,
                        format!("{:?}, then {came}", seen(&jobs)),
                    ));
                }
                Err(stop) => return Err(stop),
            }
        }
        if seen(&jobs) != labels {
            return Err(Stop::mismatch(expected, format!("{:?}", seen(&jobs))));
        }
        Ok(jobs.try_into().expect("there are N"))
    }

    pub async fn pause(&self) {
        self.harness.pass_time(PAUSE).await;
    }

    /// Expects nothing to come. A slow machine can hide a fault here, but cannot make one up.
    pub async fn is_quiet(&self, stream: &mut DeliveryStream) -> Checked {
        // Several polls, for a stream that only starts to fetch when it is polled.
        for _ in 0..5 {
            if let Some(item) = stream.next().now_or_never() {
                return Err(Stop::mismatch("no further delivery", describe(&item)));
            }
            self.harness.pass_time(PAUSE / 4).await;
        }
        Ok(())
    }

    /// Waits for a message that was given `SHORT_DELAY` by a call that began at `asked`.
    pub async fn on_time(&self, stream: &mut DeliveryStream, asked: Instant) -> Checked<Job> {
        const STEPS: u32 = 10;
        let expected = format!("a delivery after {}", Span(SHORT_DELAY));
        for step in 0..STEPS {
            // The backend's clock may be virtual or real, so it is early only if both say so.
            match stream.next().now_or_never() {
                Some(Some(Ok(job))) if asked.elapsed() >= SHORT_DELAY => return Ok(job),
                Some(item) => {
                    let waited = Span(asked.elapsed().max(SHORT_DELAY * step / STEPS));
                    return Err(Stop::mismatch(
                        expected,
                        format!("{} after {waited}", describe(&item)),
                    ));
                }
                None => self.harness.pass_time(SHORT_DELAY / STEPS).await,
            }
        }
        self.next(stream, &expected).await
    }

    /// Returns once all that has been given `SHORT_DELAY` so far is released, as shown by a message
    /// that is sent after them.
    pub async fn short_delays_end(&self) -> Checked {
        let queue = self.queue(&[]).await?;
        let mut stream = self.consume(&queue, 1).await?;
        self.send(&Envelope::new(queue, "delayed"), Some(SHORT_DELAY))
            .await?;
        self.harness.pass_time(SHORT_DELAY).await;
        let [marker] = self.receives(&mut stream, ["delayed"]).await?;
        self.pause().await;
        self.ok("ack", marker.ack()).await
    }

    /// Expects the queue to be left with these messages and no others, once `stream` is dropped.
    pub async fn leaves<const N: usize>(
        &self,
        stream: DeliveryStream,
        queue: &str,
        labels: [&str; N],
    ) -> Checked {
        drop(stream);
        self.pause().await;
        let mut stream = self.consume(queue, 0).await?;
        let _held = self.receives(&mut stream, labels).await?;
        self.is_quiet(&mut stream).await
    }
}
