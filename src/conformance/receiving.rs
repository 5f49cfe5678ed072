//! The checks on what a stream yields.

use futures::{FutureExt, StreamExt};

use super::client::{Item, Job, describe, label};
use super::probe::{PAUSE, Probe, SHORT_DELAY};
use super::stop::{Checked, Stop};
use crate::{DeliveryStream, Envelope, Error};

/// A longer list of deliveries is shown only around the place where it goes wrong.
const MOST_LABELS_SHOWN: usize = 12;

/// Whether a [`label`] is the one wanted. A `?` at the end of that allows a `*` or none.
fn fits(wanted: &str, label: &str) -> bool {
    match wanted.strip_suffix('?') {
        Some(payload) => payload == label.trim_end_matches('*'),
        None => wanted == label,
    }
}

/// `wrong` is the index of the first delivery that is wrong or missing.
fn wrong_deliveries(wanted: &[&str], seen: &[String], wrong: usize, then: Option<String>) -> Stop {
    let start = match wanted.len() {
        0..=MOST_LABELS_SHOWN => 0,
        _ => wrong.saturating_sub(MOST_LABELS_SHOWN / 4),
    };
    let shown = |count: usize| start..count.min(start + MOST_LABELS_SHOWN);
    let place = match wanted.len() {
        0..=MOST_LABELS_SHOWN => String::new(),
        count => format!(", from number {} of {count}", start + 1),
    };
    let (wanted, seen) = (&wanted[shown(wanted.len())], &seen[shown(seen.len())]);
    let legend = match wanted.iter().any(|label| label.ends_with('?')) {
        true => "* marks a redelivery, and ? what may be one",
        false => "* marks a redelivery",
    };
    let came = match then {
        Some(then) if seen.is_empty() => then,
        Some(then) => format!("{seen:?}, then {then}"),
        None => format!("{seen:?}"),
    };
    Stop::mismatch(format!("the deliveries {wanted:?}{place} ({legend})"), came)
}

impl Probe<'_> {
    /// Expects the stream's next item to be one that `accept` gives back as `Ok`.
    pub async fn item<T>(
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

    /// Expects deliveries with these [labels](fits), in this order.
    pub async fn receives<const N: usize>(
        &self,
        stream: &mut DeliveryStream,
        labels: [&str; N],
    ) -> Checked<[Job; N]> {
        let jobs = self.receives_all(stream, &labels).await?;
        Ok(jobs.try_into().expect("there are N"))
    }

    pub async fn receives_all(
        &self,
        stream: &mut DeliveryStream,
        labels: &[impl AsRef<str> + Sync],
    ) -> Checked<Vec<Job>> {
        let wanted = Vec::from_iter(labels.iter().map(AsRef::as_ref));
        let (mut jobs, mut seen) = (Vec::new(), Vec::new());
        let (mut wrong, mut then) = (None, None);
        for (index, wanted) in wanted.iter().enumerate() {
            // Enough of what follows a wrong one to show the pattern.
            if wrong.is_some_and(|wrong| index >= wrong + MOST_LABELS_SHOWN) {
                break;
            }
            match self.next(stream, "a delivery").await {
                Ok(job) => {
                    seen.push(label(&job));
                    jobs.push(job);
                }
                Err(Stop::Mismatch { came, .. }) => then = Some(came),
                Err(stop) => return Err(stop),
            }
            if !seen.get(index).is_some_and(|seen| fits(wanted, seen)) {
                wrong.get_or_insert(index);
            }
            if then.is_some() {
                break;
            }
        }
        match wrong {
            Some(wrong) => Err(wrong_deliveries(&wanted, &seen, wrong, then)),
            None => Ok(jobs),
        }
    }

    /// Expects deliveries with these labels, in any order, and then no more.
    pub async fn receives_only(
        &self,
        stream: &mut DeliveryStream,
        labels: &[impl AsRef<str> + Sync],
    ) -> Checked<Vec<Job>> {
        let mut tally = Tally::new(labels);
        let mut jobs = Vec::new();
        while let Some(expected) = tally.expected() {
            let job = self.next(stream, &expected).await?;
            tally.count(&label(&job))?;
            jobs.push(job);
        }
        self.is_quiet(stream).await?;
        Ok(jobs)
    }

    /// Expects nothing to come. A slow machine can hide a fault here, but cannot make one up.
    pub async fn is_quiet(&self, stream: &mut DeliveryStream) -> Checked {
        // Several polls, for a stream that only starts to fetch when it is polled.
        for _ in 0..5 {
            if let Some(item) = stream.next().now_or_never() {
                return Err(Stop::mismatch("no further delivery", describe(&item)));
            }
            self.pass_time(PAUSE / 4).await;
        }
        Ok(())
    }

    /// Returns once all that has been given `SHORT_DELAY` so far is released, as shown by a message
    /// that is sent after them.
    pub async fn short_delays_end(&self) -> Checked {
        let queue = self.queue(&[]).await?;
        let mut stream = self.consume(&queue, 1).await?;
        self.send(&Envelope::new(queue, "delayed"), Some(SHORT_DELAY))
            .await?;
        self.pass_time(SHORT_DELAY).await;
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

/// Ticks off deliveries that may come in any order.
pub(super) struct Tally {
    missing: Vec<String>,
    seen: Vec<String>,
}

impl Tally {
    pub fn new(labels: &[impl AsRef<str>]) -> Self {
        Self {
            missing: Vec::from_iter(labels.iter().map(|label| label.as_ref().to_owned())),
            seen: Vec::new(),
        }
    }

    /// What is still to come, in words, or `None` if nothing is.
    pub fn expected(&self) -> Option<String> {
        let shown = &self.missing[..self.missing.len().min(MOST_LABELS_SHOWN)];
        let others = match self.missing.len() - shown.len() {
            0 => String::new(),
            count => format!(" and {count} more"),
        };
        let text = format!("the deliveries {shown:?}{others}, in any order (* marks a redelivery)");
        (!shown.is_empty()).then_some(text)
    }

    pub fn count(&mut self, label: &str) -> Checked {
        if let Some(index) = self.missing.iter().position(|wanted| fits(wanted, label)) {
            self.missing.remove(index);
            self.seen.push(label.to_owned());
            return Ok(());
        }
        let is_repeat = self.seen.iter().any(|seen| seen == label);
        let again = if is_repeat { " again" } else { "" };
        Err(Stop::mismatch(
            self.expected().unwrap_or("no further delivery".into()),
            format!("the delivery `{label}`{again}"),
        ))
    }
}
