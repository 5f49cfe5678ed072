use crate::conformance::probe::{LONG_DELAY, Probe, numbers};
use crate::conformance::stop::Checked;

pub const RULE: &str = "A consumer has no more unsettled deliveries than the prefetch given to \
    `consume`, where 0 is no limit, and any end of a delivery frees its slot.";

pub async fn a_consumer_gets_no_more_than_its_prefetch(probe: &Probe<'_>) -> Checked {
    let queue = probe.queue(&["a", "b", "c", "d"]).await?;
    let mut stream = probe.consume(&queue, 2).await?;
    let [a, _b] = probe.receives(&mut stream, ["a", "b"]).await?;
    probe.is_quiet(&mut stream).await?;
    probe.ok("ack", a.ack()).await?;
    let _c = probe.receives(&mut stream, ["c"]).await?;
    probe.is_quiet(&mut stream).await
}

pub async fn a_prefetch_of_zero_is_unlimited(probe: &Probe<'_>) -> Checked {
    let queue = probe.queue(&["a"; 40]).await?;
    probe
        .receives(&mut probe.consume(&queue, 0).await?, ["a"; 40])
        .await
        .map(drop)
}

pub async fn however_a_delivery_ends_its_slot_is_freed(probe: &Probe<'_>) -> Checked {
    let queue = probe.queue(&["a", "b", "c", "d", "e", "f"]).await?;
    let stream = &mut probe.consume(&queue, 1).await?;
    let [a] = probe.receives(stream, ["a"]).await?;
    probe.ok("ack", a.ack()).await?;
    let [b] = probe.receives(stream, ["b"]).await?;
    probe.ok("retry", b.retry_after(LONG_DELAY)).await?;
    let [c] = probe.receives(stream, ["c"]).await?;
    probe.ok("defer", c.defer_for(LONG_DELAY)).await?;
    let [d] = probe.receives(stream, ["d"]).await?;
    probe.ok("dead_letter", d.dead_letter("no")).await?;
    let [e] = probe.receives(stream, ["e"]).await?;
    probe.ok("requeue", e.requeue()).await?;
    drop(probe.receives(stream, ["e*"]).await?);
    // A dropped delivery may be put back or not, so either message will do.
    probe
        .next(stream, "a delivery, after one was dropped")
        .await
        .map(drop)
}

pub async fn each_consumer_has_a_prefetch_of_its_own(probe: &Probe<'_>) -> Checked {
    let queue = probe.queue(&["a", "b", "c", "d", "e"]).await?;
    let mut first = probe.consume(&queue, 1).await?;
    let _a = probe.receives(&mut first, ["a"]).await?;
    let mut second = probe.consume(&queue, 3).await?;
    let _held = probe.receives(&mut second, ["b", "c", "d"]).await?;
    probe.is_quiet(&mut first).await
}

pub async fn a_prefetch_of_hundreds_is_kept_exactly(probe: &Probe<'_>) -> Checked {
    const PREFETCH: u16 = 257;
    let (queue, payloads) = (probe.queue(&[]).await?, numbers(PREFETCH.into()));
    probe.publish(&queue, &payloads).await?;
    probe.publish(&queue, &["one too many"]).await?;
    let mut stream = probe.consume(&queue, PREFETCH).await?;
    let _held = probe.receives_all(&mut stream, &payloads).await?;
    probe.is_quiet(&mut stream).await
}
