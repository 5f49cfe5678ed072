use std::time::{Duration, Instant};

use futures::{FutureExt, StreamExt};

use crate::conformance::client::{Job, describe, label};
use crate::conformance::compare::same;
use crate::conformance::probe::{LONG_DELAY, PAUSE, Probe, SHORT_DELAY};
use crate::conformance::scheduling::{Scheduler, Way};
use crate::conformance::stop::{Checked, Stop};
use crate::support::text::Span;
use crate::support::yielding::yield_now;
use crate::{DeliveryStream, Envelope, Error};

pub const RULE: &str = "A message is released when its delay has passed and not before, \
    whatever other delays are running.";

/// Has whole seconds and a fraction, so that dropping either one shows.
const MIXED_DELAY: Duration = Duration::from_millis(1200);
/// The lateness that is always allowed: enough for a backend that looks once a second.
const LEAST_LATENESS_ALLOWED: Duration = Duration::from_secs(2);
const STEP: Duration = Duration::from_millis(30);

/// Watches a stream while time passes, after a call that asked for `delay`.
struct Watch {
    delay: Duration,
    asked: Instant,
    passed: Duration,
}

impl Watch {
    /// To be called before the delay is asked for.
    fn start(delay: Duration) -> Self {
        let (asked, passed) = (Instant::now(), Duration::ZERO);
        Self {
            delay,
            asked,
            passed,
        }
    }

    /// The next delivery, unless `limit` passes on the backend's clock first. An early one fails.
    async fn next_within(
        &mut self,
        probe: &Probe<'_>,
        stream: &mut DeliveryStream,
        limit: Duration,
    ) -> Checked<Option<Job>> {
        while self.passed < limit {
            let Some(item) = stream.next().now_or_never() else {
                probe.pass_time(STEP).await;
                self.passed += STEP;
                continue;
            };
            // The backend's clock may be virtual or real, so it is early only if both say so.
            let waited = self.asked.elapsed().max(self.passed);
            return match item {
                Some(Ok(job)) if waited >= self.delay => Ok(Some(job)),
                item => Err(Stop::mismatch(
                    format!("a delivery after {}", Span(self.delay)),
                    format!("{} after {}", describe(&item), Span(waited)),
                )),
            };
        }
        Ok(None)
    }
}

async fn is_not_early(probe: &Probe<'_>, way: Way) -> Checked {
    let queue = probe.queue(&["first"]).await?;
    let mut stream = probe.consume(&queue, 2).await?;
    let [first] = probe.receives(&mut stream, ["first"]).await?;
    let later = Envelope::new(queue, "later");
    let mut watch = Watch::start(SHORT_DELAY);
    let call = match way {
        Way::Publish => probe.backend.publish(&later, Some(SHORT_DELAY)),
        Way::Hold => probe.backend.defer(&later, SHORT_DELAY),
        Way::Retry => first.retry(later.clone(), SHORT_DELAY),
        Way::Defer => first.defer(later.clone(), SHORT_DELAY),
    };
    probe.ok(way.name(), call).await?;
    match watch.next_within(probe, &mut stream, SHORT_DELAY).await? {
        Some(job) => same("the delivery", "later", &label(&job)),
        None => probe.receives(&mut stream, ["later"]).await.map(drop),
    }
}

pub async fn a_delayed_publish_is_not_early(probe: &Probe<'_>) -> Checked {
    is_not_early(probe, Way::Publish).await
}

pub async fn a_deferred_publish_is_not_early(probe: &Probe<'_>) -> Checked {
    is_not_early(probe, Way::Hold).await
}

pub async fn a_retry_is_not_early(probe: &Probe<'_>) -> Checked {
    is_not_early(probe, Way::Retry).await
}

pub async fn a_deferral_is_not_early(probe: &Probe<'_>) -> Checked {
    is_not_early(probe, Way::Defer).await
}

pub async fn a_long_delay_does_not_block_a_short_one(probe: &Probe<'_>) -> Checked {
    let queue = probe.queue(&[]).await?;
    let mut stream = probe.consume(&queue, 0).await?;
    probe
        .send(&Envelope::new(&queue, "long"), Some(LONG_DELAY))
        .await?;
    probe
        .send(&Envelope::new(&queue, "short"), Some(SHORT_DELAY))
        .await?;
    probe.pass_time(SHORT_DELAY).await;
    let _short = probe.receives(&mut stream, ["short"]).await?;
    probe.is_quiet(&mut stream).await
}

pub async fn a_delay_of_weeks_does_not_overflow(probe: &Probe<'_>) -> Checked {
    let queue = probe.queue(&[]).await?;
    let mut stream = probe.consume(&queue, 0).await?;
    let mut scheduler = Scheduler::new(probe).await?;
    // A backend may have a longest delay, as long as it says so.
    let allow_refusal = |outcome| match outcome {
        Err(Error::Invalid(_)) => Ok(()),
        outcome => outcome,
    };
    for (name, wrap) in [
        ("2^32 us", Duration::from_micros(1 << 32)),
        ("2^31 ms", Duration::from_millis(1 << 31)),
        ("2^32 ms", Duration::from_millis(1 << 32)),
    ] {
        for way in Way::ALL {
            let job = Envelope::new(&queue, format!("{} after {name} + 50 ms", way.name()));
            let delay = wrap + Duration::from_millis(50);
            scheduler.send_or(way, &job, delay, allow_refusal).await?;
        }
    }
    probe
        .send(&Envelope::new(&queue, "short"), Some(SHORT_DELAY))
        .await?;
    probe.pass_time(SHORT_DELAY).await;
    probe.receives_only(&mut stream, &["short"]).await.map(drop)
}

/// Sends a message in each way, and returns those that have not come within `limit`.
async fn late_ones(probe: &Probe<'_>, limit: Duration) -> Checked<Vec<&'static str>> {
    let queue = probe.queue(&[]).await?;
    let mut stream = probe.consume(&queue, 0).await?;
    let mut scheduler = Scheduler::new(probe).await?;
    let mut watch = Watch::start(MIXED_DELAY);
    let mut late = Vec::from(scheduler.send_each_way(&queue, MIXED_DELAY).await?);
    let mut is_marker_sent = false;
    while !late.is_empty() {
        let job = match watch.next_within(probe, &mut stream, limit).await? {
            Some(job) => job,
            None if is_marker_sent => probe.next(&mut stream, "the delivery `marker`").await?,
            None => {
                // Virtual time costs nothing, so the backend's own threads get some real time.
                let began = Instant::now();
                while began.elapsed() < PAUSE {
                    yield_now().await;
                }
                // Only what a plain message overtakes is late. A stalled broker holds up both.
                probe.publish(&queue, &["marker"]).await?;
                is_marker_sent = true;
                continue;
            }
        };
        let came = label(&job);
        probe.ok("ack", job.ack()).await?;
        if came == "marker" {
            break;
        }
        late.retain(|name| *name != came);
    }
    Ok(late)
}

pub async fn a_delay_is_not_far_too_late(probe: &Probe<'_>) -> Checked {
    // A busy machine can be late once. A fault in the backend is late each time.
    const TRIES: usize = 3;
    let limit = MIXED_DELAY + LEAST_LATENESS_ALLOWED.max(probe.harness.patience() / 5);
    let mut late = Vec::new();
    for _ in 0..TRIES {
        late = late_ones(probe, limit).await?;
        if late.is_empty() {
            return Ok(());
        }
    }
    Err(Stop::mismatch(
        format!(
            "a delay of {} to end within {}",
            Span(MIXED_DELAY),
            Span(limit)
        ),
        format!("no delivery from {late:?}, on the last of {TRIES} tries that were all late"),
    ))
}
