use std::time::Duration;

use crate::conformance::probe::Probe;
use crate::conformance::stop::Checked;

pub const RULE: &str = "Dropping a stream puts back what it was given and has not yielded. \
    What it has yielded can still be settled.";

async fn drop_with_two_unread(probe: &Probe<'_>, left: [&str; 3]) -> Checked {
    let queue = probe.queue(&["a", "b", "c", "d"]).await?;
    let mut stream = probe.consume(&queue, 3).await?;
    let _a = probe.receives(&mut stream, ["a"]).await?;
    probe.pause().await;
    probe.leaves(stream, &queue, left).await
}

pub async fn dropping_a_stream_puts_back_what_it_has_not_yielded(probe: &Probe<'_>) -> Checked {
    // A pull-based backend may not have fetched them.
    drop_with_two_unread(probe, ["b?", "c?", "d"]).await
}

pub async fn what_a_dropped_stream_had_not_yielded_is_redelivered(probe: &Probe<'_>) -> Checked {
    drop_with_two_unread(probe, ["b*", "c*", "d"]).await
}

pub async fn a_delivery_outlives_its_stream(probe: &Probe<'_>) -> Checked {
    let queue = probe.queue(&["a", "b"]).await?;
    let [a, b] = probe
        .receives(&mut probe.consume(&queue, 2).await?, ["a", "b"])
        .await?;
    probe.pause().await;
    probe.ok("ack", a.ack()).await?;
    probe.ok("retry", b.retry_after(Duration::ZERO)).await?;

    let mut stream = probe.consume(&queue, 0).await?;
    let _retried = probe.receives(&mut stream, ["b"]).await?;
    probe.is_quiet(&mut stream).await
}

pub async fn a_stream_that_comes_and_goes_leaves_others_alone(probe: &Probe<'_>) -> Checked {
    let queue = probe.queue(&["a"]).await?;
    let mut staying = probe.consume(&queue, 2).await?;
    let _a = probe.receives(&mut staying, ["a"]).await?;
    probe.is_quiet(&mut probe.consume(&queue, 1).await?).await?;
    probe.pause().await;
    probe.publish(&queue, &["b"]).await?;
    // The stream that went may have been given it first.
    probe.receives(&mut staying, ["b?"]).await.map(drop)
}
