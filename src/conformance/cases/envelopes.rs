use crate::Envelope;
use crate::conformance::probe::{Checked, Probe, SHORT_DELAY, same};

pub const RULE: &str = "An envelope is delivered exactly as it was sent, whatever its bytes \
    and its header names.";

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

pub async fn an_envelope_arrives_as_it_was_sent(probe: &Probe<'_>) -> Checked {
    let queue = probe.queue(&[]).await?;
    let mut awkward = Envelope::new(&queue, Vec::from_iter(0..=255))
        .with_priority(200)
        .with_header("empty", "");
    (awkward.attempt, awkward.deferrals) = (u32::MAX, u32::MAX - 1);
    for name in HEADER_NAMES {
        awkward = awkward.with_header(name, format!("\0é{name}"));
    }

    let mut stream = probe.consume(&queue, 1).await?;
    for sent in [Envelope::new(&queue, ""), awkward] {
        for delay in [None, Some(SHORT_DELAY)] {
            probe.send(&sent, delay).await?;
            probe.harness.pass_time(delay.unwrap_or_default()).await;
            let job = probe.next(&mut stream, "a delivery").await?;
            same("the headers", &sent.headers, &job.envelope().headers)?;
            same("the envelope", &sent, job.envelope())?;
            probe.ok("ack", job.ack()).await?;
        }
    }
    Ok(())
}
