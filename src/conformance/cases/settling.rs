use std::time::Duration;

use futures::future::BoxFuture;

use crate::conformance::client::Job;
use crate::conformance::compare::same_envelope;
use crate::conformance::probe::{Probe, SHORT_DELAY};
use crate::conformance::stop::Checked;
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

    probe.pass_time(SHORT_DELAY).await;
    let [came] = probe
        .receives(&mut probe.consume(&other, 1).await?, ["next"])
        .await?;
    same_envelope(&next, came.envelope())?;
    probe.leaves(stream, &queue, []).await
}

pub async fn a_retry_sends_next_as_given(probe: &Probe<'_>) -> Checked {
    sends_next_as_given(probe, "retry", Delivery::retry).await
}

pub async fn a_deferral_sends_next_as_given(probe: &Probe<'_>) -> Checked {
    sends_next_as_given(probe, "defer", Delivery::defer).await
}

pub async fn a_settle_ends_only_its_own_message(probe: &Probe<'_>) -> Checked {
    let queue = probe.queue(&["a", "b", "c"]).await?;
    let mut stream = probe.consume(&queue, 3).await?;
    let [a, b, c] = probe.receives(&mut stream, ["a", "b", "c"]).await?;
    // The middle one, so that neither "the oldest" nor "all up to here" can pass for it.
    probe.ok("ack", b.ack()).await?;
    for job in [a, c] {
        probe.ok("requeue", job.requeue()).await?;
    }
    probe
        .receives_only(&mut stream, &["a*", "c*"])
        .await
        .map(drop)
}
