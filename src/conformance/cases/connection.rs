use std::time::Duration;

use crate::Error;
use crate::conformance::Cut;
use crate::conformance::probe::{Checked, Probe, Stop, label, same};

pub const RULE: &str = "When the connection is lost, each stream yields one Disconnected and \
    ends. What was in flight is put back, settling it gives Disconnected, and the same handle \
    works again afterwards.";

async fn cut(probe: &Probe<'_>) -> Checked {
    match probe.harness.cut_connection().await {
        Cut::Made => Ok(()),
        Cut::Unsupported => Err(Stop::NeedsCut),
    }
}

pub async fn a_lost_connection_ends_each_stream_with_one_error(probe: &Probe<'_>) -> Checked {
    let queue = probe.queue(&[]).await?;
    let mut streams = [
        probe.consume(&queue, 1).await?,
        probe.consume(&queue, 1).await?,
    ];
    cut(probe).await?;
    for stream in &mut streams {
        probe.disconnects(stream).await?;
        probe.ends(stream).await?;
    }
    Ok(())
}

pub async fn a_lost_connection_puts_back_all_that_was_in_flight(probe: &Probe<'_>) -> Checked {
    let queue = probe.queue(&["a", "b", "c", "d", "e", "f"]).await?;
    let mut stream = probe.consume(&queue, 5).await?;
    let [a, b, c, d, e] = probe
        .receives(&mut stream, ["a", "b", "c", "d", "e"])
        .await?;
    let _unread = probe.consume(&queue, 1).await?;
    probe.pause().await;
    cut(probe).await?;
    probe.disconnects(&mut stream).await?;

    // Once the handle works again, so that an old delivery cannot pass for a new one.
    probe.declare(&queue).await?;
    for (name, call) in [
        ("ack", a.ack()),
        ("retry", b.retry_after(Duration::ZERO)),
        ("defer", c.defer_for(Duration::ZERO)),
        ("dead_letter", d.dead_letter("late")),
        ("requeue", e.requeue()),
    ] {
        probe.fails(name, &Error::Disconnected, call).await?;
    }

    // In any order: a broker may notice the loss of one consumer before another's.
    let mut stream = probe.consume(&queue, 0).await?;
    let mut jobs = Vec::new();
    for _ in 0..6 {
        jobs.push(probe.next(&mut stream, "six redeliveries").await?);
    }
    let mut labels = Vec::from_iter(jobs.iter().map(label));
    labels.sort();
    same("the deliveries", "a* b* c* d* e* f*", &labels.join(" "))?;
    probe.is_quiet(&mut stream).await
}
