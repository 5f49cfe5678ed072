use std::time::Duration;

use crate::Envelope;
use crate::conformance::probe::{Probe, SHORT_DELAY, numbers};
use crate::conformance::stop::Checked;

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

async fn keep_their_order(probe: &Probe<'_>, count: usize, delay: Option<Duration>) -> Checked {
    let (queue, order) = (probe.queue(&[]).await?, numbers(count));
    for payload in &order {
        probe.send(&Envelope::new(&queue, payload), delay).await?;
    }
    if delay.is_some() {
        probe.short_delays_end().await?;
    }
    let mut stream = probe.consume(&queue, 0).await?;
    probe.receives_all(&mut stream, &order).await.map(drop)
}

pub async fn equal_delays_keep_their_order(probe: &Probe<'_>) -> Checked {
    keep_their_order(probe, 24, Some(SHORT_DELAY)).await
}

pub async fn hundreds_of_messages_keep_their_order(probe: &Probe<'_>) -> Checked {
    // Past 10 and 100, where numbers stop sorting as text, and past what one byte can count.
    keep_their_order(probe, 260, None).await
}

pub async fn each_priority_up_to_the_maximum_is_its_own_level(probe: &Probe<'_>) -> Checked {
    let queue = probe.queue(&[]).await?;
    let mut order = numbers(11);
    for (priority, payload) in (0..).zip(&order) {
        let job = Envelope::new(&queue, payload).with_priority(priority);
        probe.send(&job, None).await?;
    }
    order.reverse();
    let mut stream = probe.consume(&queue, 0).await?;
    probe.receives_all(&mut stream, &order).await.map(drop)
}

pub async fn the_highest_priority_goes_before_low_ones(probe: &Probe<'_>) -> Checked {
    let queue = probe.queue(&[]).await?;
    // 255 is what `defer_for` gives. It may sort as the queue's maximum, but not as less.
    for priority in [0, 9, u8::MAX] {
        let job = Envelope::new(&queue, priority.to_string()).with_priority(priority);
        probe.send(&job, None).await?;
    }
    let mut stream = probe.consume(&queue, 0).await?;
    probe
        .receives(&mut stream, ["255", "9", "0"])
        .await
        .map(drop)
}
