use std::time::Duration;

use futures::future::BoxFuture;

use crate::conformance::probe::{Checked, Job, Probe, SHORT_DELAY, same};
use crate::{Delivery, Envelope, Result};

pub const RULE: &str = "`ack` finishes a message. `retry` and `defer` send `next` to \
    `next.queue` exactly as given, and then ack the original.";

pub async fn an_acked_message_does_not_come_again(probe: &Probe<'_>) -> Checked {
    let queue = probe.queue(&["a"]).await?;
    let mut stream = probe.consume(&queue, 1).await?;
    let [a] = probe.receives(&mut stream, ["a"]).await?;
    probe.ok("ack", a.ack()).await?;
    probe.leaves(stream, &queue, []).await
}

async fn sends_next_as_given(
    probe: &Probe<'_>,
    name: &str,
    settle: fn(Job, Envelope, Duration) -> BoxFuture<'static, Result<()>>,
) -> Checked {
    let (queue, other) = (probe.queue(&["a"]).await?, probe.queue(&[]).await?);
    let mut stream = probe.consume(&queue, 1).await?;
    let [a] = probe.receives(&mut stream, ["a"]).await?;
    let mut next = Envelope::new(&other, "next")
        .with_priority(3)
        .with_header("step", "2");
    (next.attempt, next.deferrals) = (7, 4);
    probe.ok(name, settle(a, next.clone(), SHORT_DELAY)).await?;

    probe.harness.pass_time(SHORT_DELAY).await;
    let [came] = probe
        .receives(&mut probe.consume(&other, 1).await?, ["next"])
        .await?;
    same("the envelope", &next, came.envelope())?;
    probe.leaves(stream, &queue, []).await
}

pub async fn a_retry_sends_next_as_given(probe: &Probe<'_>) -> Checked {
    sends_next_as_given(probe, "retry", Delivery::retry).await
}

pub async fn a_deferral_sends_next_as_given(probe: &Probe<'_>) -> Checked {
    sends_next_as_given(probe, "defer", Delivery::defer).await
}
