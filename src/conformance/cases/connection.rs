use std::time::Duration;

use crate::conformance::Cut;
use crate::conformance::probe::{LONG_DELAY, Probe, SHORT_DELAY};
use crate::conformance::scheduling::Scheduler;
use crate::conformance::stop::{Checked, Stop};
use crate::{DeliveryStream, Error};

pub const RULE: &str = "When the connection is lost, each stream yields one Disconnected and \
    ends. What was in flight is put back, and settling it gives Disconnected. No other message is \
    affected, and the same handle works again afterwards.";

async fn cut(probe: &Probe<'_>) -> Checked {
    probe.calls.note("cut_connection()".into());
    match probe.harness.cut_connection().await {
        Cut::Made => Ok(()),
        Cut::Unsupported => Err(Stop::Unsupported("cut the connection")),
    }
}

/// Cuts, waits for `stream` to notice, and gives a new stream of its queue.
async fn reconnect(
    probe: &Probe<'_>,
    stream: &mut DeliveryStream,
    queue: &str,
) -> Checked<DeliveryStream> {
    cut(probe).await?;
    probe.disconnects(stream).await?;
    probe.consume(queue, 0).await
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
    let labels = ["a*", "b*", "c*", "d*", "e*", "f?"];
    let mut stream = probe.consume(&queue, 0).await?;
    probe.receives_only(&mut stream, &labels).await.map(drop)
}

pub async fn what_was_unread_at_a_lost_connection_is_redelivered(probe: &Probe<'_>) -> Checked {
    let queue = probe.queue(&["a"]).await?;
    let _unread = probe.consume(&queue, 1).await?;
    probe.pause().await;
    let mut idle = probe.consume(&probe.queue(&[]).await?, 1).await?;
    let mut stream = reconnect(probe, &mut idle, &queue).await?;
    probe.receives(&mut stream, ["a*"]).await.map(drop)
}

pub async fn a_lost_connection_brings_back_nothing_that_was_settled(probe: &Probe<'_>) -> Checked {
    let labels = ["acked", "retried", "deferred", "dead-lettered"];
    let queue = probe.queue(&labels).await?;
    let mut stream = probe.consume(&queue, 0).await?;
    let [a, b, c, d] = probe.receives(&mut stream, labels).await?;
    probe.ok("ack", a.ack()).await?;
    probe.ok("retry", b.retry_after(LONG_DELAY)).await?;
    probe.ok("defer", c.defer_for(LONG_DELAY)).await?;
    probe.ok("dead_letter", d.dead_letter("no")).await?;
    // One that is not settled shows when the broker has put things back.
    probe.publish(&queue, &["held"]).await?;
    let _held = probe.receives(&mut stream, ["held"]).await?;
    probe.pause().await;

    let mut stream = reconnect(probe, &mut stream, &queue).await?;
    probe.receives_only(&mut stream, &["held*"]).await.map(drop)
}

pub async fn a_lost_connection_keeps_pending_and_delayed_messages(probe: &Probe<'_>) -> Checked {
    let queue = probe.queue(&["pending"]).await?;
    let mut idle = probe.consume(&probe.queue(&[]).await?, 1).await?;
    let mut scheduler = Scheduler::new(probe).await?;
    let mut labels = Vec::from(scheduler.send_each_way(&queue, SHORT_DELAY).await?);
    labels.push("pending");
    probe.pause().await;

    let mut stream = reconnect(probe, &mut idle, &queue).await?;
    probe.pass_time(SHORT_DELAY).await;
    probe.receives_only(&mut stream, &labels).await.map(drop)
}
