//! What cases are written in: calls that cannot hang, and checks that say what they expected.

use std::time::Duration;

use super::Harness;
use super::calls::Calls;
use super::client::{Client, Job};
use super::compare::same_dead_letters;
use super::stop::{Checked, Stop};
use crate::support::racing::{Tie, within};
use crate::support::text::Span;
use crate::{DeliveryStream, Envelope, Error, QueueConfig, Result, Uuid};

pub(super) const SHORT_DELAY: Duration = Duration::from_millis(300);
/// Outlasts a case, yet leaves nothing on a shared broker for long.
pub(super) const LONG_DELAY: Duration = Duration::from_secs(60);
/// The time given to a broker for what it does in the background.
pub(super) const PAUSE: Duration = Duration::from_millis(100);

/// The payloads `0`, `1` and so on.
pub(super) fn numbers(count: usize) -> Vec<String> {
    Vec::from_iter((0..count).map(|number| number.to_string()))
}

pub(super) struct Probe<'a> {
    pub harness: &'a dyn Harness,
    pub backend: Client<'a>,
    pub calls: Calls,
}

impl<'a> Probe<'a> {
    pub fn new(harness: &'a dyn Harness) -> Self {
        let calls = Calls::default();
        let backend = Client {
            backend: harness.backend(),
            calls: calls.clone(),
            prefix: "",
        };
        Self {
            harness,
            backend,
            calls,
        }
    }

    /// A name that no other case has, which the harness is later told to clean up.
    pub fn fresh_name(&self, padded_to: usize) -> String {
        let name = format!("{:-<padded_to$}", format!("conformance-{}", Uuid::new_v4()));
        self.calls.add_queue(&name);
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

    pub async fn publish(&self, queue: &str, payloads: &[impl AsRef<str> + Sync]) -> Checked {
        for payload in payloads {
            self.send(&Envelope::new(queue, payload.as_ref()), None)
                .await?;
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

    /// Publishes `envelope` to the queue of `stream`, which has nothing else, and takes it.
    pub async fn round_trip(
        &self,
        stream: &mut DeliveryStream,
        envelope: &Envelope,
    ) -> Checked<Job> {
        self.send(envelope, None).await?;
        self.next(stream, "a delivery").await
    }

    /// Makes a dead letter of `envelope`, in the same way, and returns it as it should be stored.
    pub async fn bury(
        &self,
        stream: &mut DeliveryStream,
        envelope: Envelope,
        reason: &str,
    ) -> Checked<(Envelope, String)> {
        let job = self.round_trip(stream, &envelope).await?;
        self.ok("dead_letter", job.dead_letter(reason)).await?;
        Ok((envelope, reason.to_owned()))
    }

    pub async fn dead_letters(&self, queue: &str) -> Checked<Vec<(Envelope, String)>> {
        let text = format!("dead_letters({})", self.calls.alias(queue));
        let call = self.calls.make(text, self.harness.dead_letters(queue));
        self.ok("dead_letters", call).await
    }

    pub async fn has_dead_letters(&self, queue: &str, expected: &[(Envelope, String)]) -> Checked {
        same_dead_letters(expected, &self.dead_letters(queue).await?)
    }

    pub async fn pass_time(&self, duration: Duration) {
        if !duration.is_zero() {
            self.calls.time_passed(duration);
        }
        self.harness.pass_time(duration).await;
    }

    pub async fn pause(&self) {
        self.pass_time(PAUSE).await;
    }

    pub async fn patiently<T>(&self, expected: &str, work: impl Future<Output = T>) -> Checked<T> {
        let patience = self.harness.patience();
        within(patience, Tie::LimitWins, work).await.ok_or_else(|| {
            self.calls.note(format!("wait {}", Span(patience)));
            Stop::mismatch(expected, format!("nothing in {}", Span(patience)))
        })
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
}
