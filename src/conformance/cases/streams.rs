use std::time::Duration;

use crate::conformance::probe::{Checked, Probe};

pub const RULE: &str = "Dropping a stream puts back what it was given and has not yielded. \
    What it has yielded can still be settled.";

pub async fn dropping_a_stream_puts_back_what_it_has_not_yielded(probe: &Probe<'_>) -> Checked {
    let queue = probe.queue(&["a", "b", "c", "d"]).await?;
    let mut stream = probe.consume(&queue, 3).await?;
    let _a = probe.receives(&mut stream, ["a"]).await?;
    probe.pause().await;
    probe.leaves(stream, &queue, ["b*", "c*", "d"]).await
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
