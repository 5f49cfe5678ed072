use std::time::Duration;

use crate::Envelope;
use crate::conformance::probe::Probe;
use crate::conformance::stop::Checked;

pub const RULE: &str = "A message that is put back returns to the place it had within its \
    priority, and is next delivered as redelivered.";

pub async fn requeued_messages_regain_their_places(probe: &Probe<'_>) -> Checked {
    let queue = probe.queue(&["a", "b", "c", "d"]).await?;
    let mut stream = probe.consume(&queue, 3).await?;
    let [a, b, c] = probe.receives(&mut stream, ["a", "b", "c"]).await?;
    probe
        .send(&Envelope::new(&queue, "high").with_priority(5), None)
        .await?;
    drop(stream);
    probe.pause().await;
    for job in [b, c, a] {
        probe.ok("requeue", job.requeue()).await?;
    }
    probe.pause().await;
    let order = ["high", "a*", "b*", "c*", "d"];
    probe
        .receives(&mut probe.consume(&queue, 0).await?, order)
        .await
        .map(drop)
}

pub async fn what_follows_a_redelivery_is_not_marked_as_one(probe: &Probe<'_>) -> Checked {
    let queue = probe.queue(&["a"]).await?;
    let stream = &mut probe.consume(&queue, 1).await?;
    let [mut job] = probe.receives(stream, ["a"]).await?;
    for name in ["retry", "defer"] {
        probe.ok("requeue", job.requeue()).await?;
        let [again] = probe.receives(stream, ["a*"]).await?;
        let call = match name {
            "retry" => again.retry_after(Duration::ZERO),
            _ => again.defer_for(Duration::ZERO),
        };
        probe.ok(name, call).await?;
        [job] = probe.receives(stream, ["a"]).await?;
    }
    Ok(())
}
