use crate::Envelope;
use crate::conformance::probe::{Checked, Probe, SHORT_DELAY};

pub const RULE: &str = "A message joins its queue behind those of its own or a higher priority \
    and ahead of the rest, whether it was plain, delayed or deferred.";

pub async fn higher_priorities_go_first_and_ties_keep_their_order(probe: &Probe<'_>) -> Checked {
    let queue = probe.queue(&[]).await?;
    for (payload, priority) in [
        ("0a", 0),
        ("5a", 5),
        ("9", 9),
        ("0b", 0),
        ("5b", 5),
        ("1", 1),
    ] {
        probe
            .send(
                &Envelope::new(&queue, payload).with_priority(priority),
                None,
            )
            .await?;
    }
    let mut stream = probe.consume(&queue, 0).await?;
    probe
        .receives(&mut stream, ["9", "5a", "5b", "1", "0a", "0b"])
        .await
        .map(drop)
}

pub async fn released_messages_are_ordered_like_plain_ones(probe: &Probe<'_>) -> Checked {
    let queue = probe.queue(&["plain 0"]).await?;
    let job = |payload, priority| Envelope::new(&queue, payload).with_priority(priority);
    probe.send(&job("plain 5", 5), None).await?;
    probe.send(&job("delayed 0", 0), Some(SHORT_DELAY)).await?;
    probe.send(&job("delayed 9", 9), Some(SHORT_DELAY)).await?;
    probe
        .ok(
            "defer",
            probe.backend.defer(&job("deferred 5", 5), SHORT_DELAY),
        )
        .await?;
    probe.short_delays_end().await?;
    probe.send(&job("later 5", 5), None).await?;

    let order = [
        "delayed 9",
        "plain 5",
        "deferred 5",
        "later 5",
        "plain 0",
        "delayed 0",
    ];
    probe
        .receives(&mut probe.consume(&queue, 0).await?, order)
        .await
        .map(drop)
}

pub async fn equal_delays_keep_their_order(probe: &Probe<'_>) -> Checked {
    let queue = probe.queue(&[]).await?;
    let order = ["1", "2", "3", "4", "5", "6"];
    for payload in order {
        probe
            .send(&Envelope::new(&queue, payload), Some(SHORT_DELAY))
            .await?;
    }
    probe.short_delays_end().await?;
    probe
        .receives(&mut probe.consume(&queue, 0).await?, order)
        .await
        .map(drop)
}
