use crate::Envelope;
use crate::conformance::compare::same_envelope;
use crate::conformance::probe::{Probe, SHORT_DELAY};
use crate::conformance::scheduling::{Scheduler, Way};
use crate::conformance::stop::Checked;

pub const RULE: &str = "An envelope is delivered exactly as it was sent, and as often, whatever \
    its bytes and its header names.";

/// Names that a broker or a wire format might take for its own.
const HEADER_NAMES: [&str; 13] = [
    "plain",
    "Plain",
    "CC",
    "BCC",
    "x-death",
    "x-delay",
    "x-match",
    "x-first-death-queue",
    "attempt",
    "membroker-attempt",
    "membroker-delay-5",
    "\0 \n",
    "日本語",
];

fn awkward(queue: &str) -> Envelope {
    let mut awkward = Envelope::new(queue, Vec::from_iter(0..=255))
        .with_priority(200)
        .with_header("empty", "");
    (awkward.attempt, awkward.deferrals) = (u32::MAX, u32::MAX - 1);
    for name in HEADER_NAMES {
        awkward = awkward.with_header(name, format!("\0é{name}"));
    }
    awkward
}

/// Awkward too. Its payload is over 1 MiB, with a period that no block size shares.
fn large(queue: &str) -> Envelope {
    let mut large = awkward(queue).with_payload(Vec::from_iter(0..251).repeat(4200));
    for number in 0..300 {
        large = large.with_header(format!("header-{number}"), number.to_string());
    }
    large
}

pub async fn an_envelope_arrives_as_it_was_sent(probe: &Probe<'_>) -> Checked {
    let queue = probe.queue(&[]).await?;
    let mut stream = probe.consume(&queue, 1).await?;
    for sent in [Envelope::new(&queue, ""), awkward(&queue)] {
        for delay in [None, Some(SHORT_DELAY)] {
            probe.send(&sent, delay).await?;
            probe.pass_time(delay.unwrap_or_default()).await;
            let job = probe.next(&mut stream, "a delivery").await?;
            same_envelope(&sent, job.envelope())?;
            probe.ok("ack", job.ack()).await?;
        }
    }
    Ok(())
}

pub async fn large_values_survive_each_kind_of_delay(probe: &Probe<'_>) -> Checked {
    let queue = probe.queue(&[]).await?;
    let mut stream = probe.consume(&queue, 1).await?;
    let (sent, mut scheduler) = (large(&queue), Scheduler::new(probe).await?);
    for way in Way::ALL {
        // One at a time, so that the last calls of a failure are those that caused it.
        let delay = SHORT_DELAY / 10;
        scheduler.send(way, &sent, delay).await?;
        probe.pass_time(delay).await;
        let job = probe.next(&mut stream, "a delivery").await?;
        same_envelope(&sent, job.envelope())?;
        probe.ok("ack", job.ack()).await?;
    }
    Ok(())
}

pub async fn large_values_survive_a_requeue_and_a_dead_letter(probe: &Probe<'_>) -> Checked {
    let queue = probe.queue(&[]).await?;
    let mut stream = probe.consume(&queue, 1).await?;
    let sent = large(&queue);
    let job = probe.round_trip(&mut stream, &sent).await?;
    probe.ok("requeue", job.requeue()).await?;
    let job = probe.next(&mut stream, "a redelivery").await?;
    same_envelope(&sent, job.envelope())?;
    probe.ok("dead_letter", job.dead_letter("large")).await?;
    probe
        .has_dead_letters(&queue, &[(sent, "large".into())])
        .await
}

pub async fn copies_of_one_envelope_are_separate_messages(probe: &Probe<'_>) -> Checked {
    let queue = probe.queue(&[]).await?;
    let job = Envelope::new(&queue, "a");
    for delay in [None, None, Some(SHORT_DELAY), Some(SHORT_DELAY)] {
        probe.send(&job, delay).await?;
    }
    probe.pass_time(SHORT_DELAY).await;
    let mut stream = probe.consume(&queue, 1).await?;
    for _ in 0..4 {
        let [copy] = probe.receives(&mut stream, ["a"]).await?;
        probe.ok("ack", copy.ack()).await?;
    }
    Ok(())
}
