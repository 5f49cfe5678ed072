use std::time::Instant;

use futures::future::BoxFuture;

use crate::conformance::probe::{Checked, Job, LONG_DELAY, Probe, SHORT_DELAY, label, same};
use crate::{Backend, Envelope, Result};

pub const RULE: &str = "A message is released when its delay has passed and not before, \
    whatever other delays are running.";

/// Makes a call that asks for `SHORT_DELAY`, given a delivery of the same queue.
async fn is_not_early<'a>(
    probe: &Probe<'a>,
    name: &str,
    call: impl FnOnce(&'a dyn Backend, Job, Envelope) -> BoxFuture<'a, Result<()>>,
) -> Checked {
    let queue = probe.queue(&["first"]).await?;
    let mut stream = probe.consume(&queue, 2).await?;
    let [first] = probe.receives(&mut stream, ["first"]).await?;
    let asked = Instant::now();
    probe
        .ok(
            name,
            call(probe.backend, first, Envelope::new(queue, "later")),
        )
        .await?;
    let later = probe.on_time(&mut stream, asked).await?;
    same("the delivery", "later", &label(&later))
}

pub async fn a_delayed_publish_is_not_early(probe: &Probe<'_>) -> Checked {
    is_not_early(probe, "publish", |backend, first, later| {
        Box::pin(async move {
            backend
                .publish(&later, Some(SHORT_DELAY))
                .await
                .and(first.ack().await)
        })
    })
    .await
}

pub async fn a_deferred_publish_is_not_early(probe: &Probe<'_>) -> Checked {
    is_not_early(probe, "defer", |backend, first, later| {
        Box::pin(async move {
            backend
                .defer(&later, SHORT_DELAY)
                .await
                .and(first.ack().await)
        })
    })
    .await
}

pub async fn a_retry_is_not_early(probe: &Probe<'_>) -> Checked {
    is_not_early(probe, "retry", |_, first, later| {
        first.retry(later, SHORT_DELAY)
    })
    .await
}

pub async fn a_deferral_is_not_early(probe: &Probe<'_>) -> Checked {
    is_not_early(probe, "defer", |_, first, later| {
        first.defer(later, SHORT_DELAY)
    })
    .await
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
    probe.harness.pass_time(SHORT_DELAY).await;
    let _short = probe.receives(&mut stream, ["short"]).await?;
    probe.is_quiet(&mut stream).await
}
