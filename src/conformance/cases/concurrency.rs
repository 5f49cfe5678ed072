use std::time::Duration;

use futures::channel::mpsc::{UnboundedSender, unbounded};
use futures::future::{Either, select, try_join_all};
use futures::stream::{AbortHandle, Abortable, FuturesUnordered};
use futures::{FutureExt, StreamExt};

use crate::conformance::client::label;
use crate::conformance::compare::same;
use crate::conformance::probe::{Probe, SHORT_DELAY, numbers};
use crate::conformance::receiving::Tally;
use crate::conformance::stop::{Checked, Stop};
use crate::support::yielding::yield_now;
use crate::{DeliveryStream, Envelope, Result};

pub const RULE: &str = "Calls that overlap each have their whole effect, once. No message is \
    lost, and none is given to two consumers.";

const MESSAGES: usize = 200;
const CONSUMERS: usize = 4;
pub const PREFETCH: u16 = 5;
/// Enough to race, and few enough for a small pool of connections.
const CALLS_AT_ONCE: usize = 16;

async fn publish_at_once(
    probe: &Probe<'_>,
    queue: &str,
    payloads: &[String],
    delay: Option<Duration>,
) -> Checked {
    for batch in payloads.chunks(CALLS_AT_ONCE) {
        let jobs = Vec::from_iter(batch.iter().map(|payload| Envelope::new(queue, payload)));
        try_join_all(jobs.iter().map(|job| probe.send(job, delay))).await?;
    }
    Ok(())
}

/// Acks all that `stream` yields, and reports the label of each.
async fn work(mut stream: Abortable<DeliveryStream>, report: UnboundedSender<Result<String>>) {
    while let Some(item) = stream.next().await {
        let handle = async {
            let job = item?;
            let label = label(&job);
            // Or one consumer of a backend that never waits would take them all.
            yield_now().await;
            job.ack().await.map(|()| label)
        };
        if report.unbounded_send(handle.await).is_err() {
            return;
        }
    }
}

/// Ends a consumer when dropped. It may be on a task that outlives a failed case.
struct StopOnDrop(AbortHandle);

impl Drop for StopOnDrop {
    fn drop(&mut self) {
        self.0.abort();
    }
}

/// Expects `streams`, all at work together, to get each message of `queue` once.
pub async fn share_each_message_once(
    probe: &Probe<'_>,
    queue: &str,
    streams: Vec<DeliveryStream>,
    delay: Option<Duration>,
) -> Checked {
    let payloads = numbers(MESSAGES);
    let (backlog, rest) = payloads.split_at(MESSAGES / 2);
    publish_at_once(probe, queue, backlog, delay).await?;

    let (report, mut reports) = unbounded();
    let (consumers, mut stops) = (FuturesUnordered::new(), Vec::new());
    for stream in streams {
        let (stream, handle) = futures::stream::abortable(stream);
        stops.push(StopOnDrop(handle));
        let task = work(stream, report.clone()).boxed();
        consumers.push(probe.harness.run_in_parallel(task));
    }
    let check = async {
        let _stops = stops;
        publish_at_once(probe, queue, rest, delay).await?;
        probe.pass_time(delay.unwrap_or_default()).await;
        let mut tally = Tally::new(&payloads);
        let mut count = |report: Result<String>| match report {
            Ok(label) => tally.count(&label).map(|()| tally.expected()),
            Err(error) => Err(Stop::mismatch("no error", format!("the error {error:?}"))),
        };
        let mut missing = Some("a delivery".to_owned());
        while let Some(expected) = missing {
            let report = probe.patiently(&expected, reports.select_next_some());
            missing = count(report.await?)?;
        }
        probe.pause().await;
        let extra = reports.next().now_or_never().flatten();
        extra.map_or(Ok(()), |report| count(report).map(drop))
    };
    match select(check.boxed(), consumers.collect::<()>()).await {
        Either::Left((Ok(()), consumers)) => {
            probe.patiently("the consumers to stop", consumers).await
        }
        Either::Left((failure, _)) => failure,
        Either::Right(_) => Err(Stop::mismatch("open streams", "the end of every stream")),
    }
}

async fn compete(probe: &Probe<'_>, delay: Option<Duration>) -> Checked {
    let queue = probe.queue(&[]).await?;
    let streams = try_join_all((0..CONSUMERS).map(|_| probe.consume(&queue, PREFETCH))).await?;
    share_each_message_once(probe, &queue, streams, delay).await
}

pub async fn competing_consumers_get_each_message_once(probe: &Probe<'_>) -> Checked {
    compete(probe, None).await
}

pub async fn competing_consumers_get_each_delayed_message_once(probe: &Probe<'_>) -> Checked {
    compete(probe, Some(SHORT_DELAY)).await
}

pub async fn overlapping_publishes_are_all_kept(probe: &Probe<'_>) -> Checked {
    let (queue, payloads) = (probe.queue(&[]).await?, numbers(3 * CALLS_AT_ONCE));
    publish_at_once(probe, &queue, &payloads, None).await?;
    let mut stream = probe.consume(&queue, 0).await?;
    probe.receives_only(&mut stream, &payloads).await.map(drop)
}

pub async fn overlapping_settles_each_take_effect(probe: &Probe<'_>) -> Checked {
    let (queue, payloads) = (probe.queue(&[]).await?, numbers(CALLS_AT_ONCE));
    probe.publish(&queue, &payloads).await?;
    let mut stream = probe.consume(&queue, 0).await?;
    let jobs = probe.receives_all(&mut stream, &payloads).await?;

    let (mut settles, mut returning, mut dead) = (Vec::new(), Vec::new(), Vec::new());
    for (index, (job, payload)) in jobs.into_iter().zip(payloads).enumerate() {
        settles.push(match index % 4 {
            0 => probe.ok("ack", job.ack()),
            1 => {
                returning.push(payload);
                probe.ok("retry", job.retry_after(Duration::ZERO))
            }
            2 => {
                returning.push(payload + "*");
                probe.ok("requeue", job.requeue())
            }
            _ => {
                dead.push(payload);
                probe.ok("dead_letter", job.dead_letter("no"))
            }
        });
    }
    try_join_all(settles).await?;
    let _held = probe.receives_only(&mut stream, &returning).await?;

    let letters = probe.dead_letters(&queue).await?;
    let payload = |(job, _): &(Envelope, _)| String::from_utf8_lossy(&job.payload).into_owned();
    let mut stored = Vec::from_iter(letters.iter().map(payload));
    stored.sort();
    dead.sort();
    same("the dead letters", dead, stored)
}
