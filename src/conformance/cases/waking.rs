use futures::TryStreamExt;
use futures::future::try_join;
use futures::stream::FuturesUnordered;

use crate::conformance::client::Job;
use crate::conformance::probe::{Probe, SHORT_DELAY};
use crate::conformance::stop::Checked;
use crate::{DeliveryStream, Envelope};

pub const RULE: &str = "A consumer that is waiting is woken once there is a message for it and it \
    has room.";

/// Expects `cause` to wake a stream that has already been polled.
async fn wakes(
    probe: &Probe<'_>,
    stream: &mut DeliveryStream,
    label: &str,
    cause: impl Future<Output = Checked>,
) -> Checked<Job> {
    // A set of futures polls only those that were woken, so the cause cannot wake the stream.
    let mut waiting = FuturesUnordered::from_iter([probe.receives(stream, [label])]);
    let (received, ()) = try_join(waiting.try_next(), cause).await?;
    let [job] = received.expect("the set has one future");
    Ok(job)
}

pub async fn a_waiting_consumer_is_woken(probe: &Probe<'_>) -> Checked {
    let queue = probe.queue(&[]).await?;
    let mut stream = probe.consume(&queue, 0).await?;
    let mut held = Vec::new();
    for delay in [None, Some(SHORT_DELAY)] {
        let send = async {
            probe.send(&Envelope::new(&queue, "a"), delay).await?;
            probe.pass_time(delay.unwrap_or_default()).await;
            Ok(())
        };
        held.push(wakes(probe, &mut stream, "a", send).await?);
    }
    Ok(())
}

pub async fn a_freed_slot_or_a_put_back_wakes_a_consumer(probe: &Probe<'_>) -> Checked {
    let queue = probe.queue(&["a", "b"]).await?;
    let mut first = probe.consume(&queue, 1).await?;
    let [a] = probe.receives(&mut first, ["a"]).await?;
    let b = wakes(probe, &mut first, "b", probe.ok("ack", a.ack())).await?;

    drop(first);
    probe.pause().await;
    let mut second = probe.consume(&queue, 1).await?;
    let requeue = probe.ok("requeue", b.requeue());
    wakes(probe, &mut second, "b*", requeue).await.map(drop)
}
