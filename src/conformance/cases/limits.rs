use std::time::Duration;

use crate::conformance::compare::same_envelope;
use crate::conformance::probe::{Probe, SHORT_DELAY};
use crate::conformance::stop::{Checked, Stop};
use crate::{Envelope, Error, QueueConfig, Result};

pub const RULE: &str = "A queue name is 1 to 200 bytes, has no control character and does not \
    start with `amq.` or `membroker.`. A payload is at most 16 MiB, a header name 1 to 255 bytes, \
    and all headers 64 KiB. Past a limit a call changes nothing, and fails with Invalid, naming \
    the value and the limit.";

const PAYLOAD_BYTES: usize = 16 * 1024 * 1024;
/// The value that fills the header limit beside a name of 255 bytes.
const VALUE_BYTES: usize = 64 * 1024 - 255 - 6;

pub async fn input_at_the_limits_is_accepted(probe: &Probe<'_>) -> Checked {
    let queue = probe.fresh_name(200);
    probe.declare(&queue).await?;
    let mut stream = probe.consume(&queue, 1).await?;
    let heavy = Envelope::new(&queue, "").with_payload(vec![b'x'; PAYLOAD_BYTES]);
    let wordy = Envelope::new(&queue, "").with_header("n".repeat(255), "v".repeat(VALUE_BYTES));
    for (sent, delay) in [(heavy, None), (wordy, Some(SHORT_DELAY))] {
        probe.send(&sent, delay).await?;
        probe.pass_time(delay.unwrap_or_default()).await;
        let job = probe.next(&mut stream, "a delivery").await?;
        same_envelope(&sent, job.envelope())?;
        probe
            .ok("dead_letter", job.dead_letter("at the limit"))
            .await?;
    }
    Ok(())
}

/// Expects `Invalid`, with each of `mentions` in its text.
async fn is_invalid<T>(
    probe: &Probe<'_>,
    name: &str,
    mentions: &[&str],
    call: impl Future<Output = Result<T>>,
) -> Checked {
    let text = probe
        .fails(name, &Error::Invalid("...".into()), call)
        .await?
        .to_string();
    if mentions.iter().all(|part| text.contains(part)) {
        return Ok(());
    }
    Err(Stop::mismatch(
        format!("`{name}` to give an error that mentions {mentions:?}"),
        text,
    ))
}

pub async fn a_bad_queue_name_is_invalid(probe: &Probe<'_>) -> Checked {
    let backend = &probe.backend;
    for (name, mentions) in [
        ("", &[][..]),
        (&"q".repeat(201), &["201", "200"]),
        (&"é".repeat(128), &["256", "200"]),
        ("two\nlines", &[]),
        ("amq.mine", &["amq."]),
        ("membroker.mine", &["membroker."]),
    ] {
        let (configs, job) = ([QueueConfig::new(name)], Envelope::new(name, ""));
        is_invalid(probe, "declare", mentions, backend.declare(&configs)).await?;
        is_invalid(probe, "consume", mentions, backend.consume(&configs[0])).await?;
        is_invalid(probe, "publish", mentions, backend.publish(&job, None)).await?;
        is_invalid(probe, "defer", mentions, backend.defer(&job, SHORT_DELAY)).await?;
    }
    Ok(())
}

pub async fn an_oversized_envelope_is_invalid(probe: &Probe<'_>) -> Checked {
    let queue = probe.queue(&[]).await?;
    let mut stream = probe.consume(&queue, 0).await?;
    let job = || Envelope::new(&queue, "");
    for (job, mentions) in [
        (
            job().with_payload(vec![0; PAYLOAD_BYTES + 1]),
            &["16777217"][..],
        ),
        (job().with_header("", "v"), &["255"]),
        (job().with_header("n".repeat(256), "v"), &["256", "255"]),
        (
            job().with_header("n".repeat(255), "v".repeat(VALUE_BYTES + 1)),
            &["65537"],
        ),
    ] {
        is_invalid(
            probe,
            "publish",
            mentions,
            probe.backend.publish(&job, None),
        )
        .await?;
        is_invalid(
            probe,
            "defer",
            mentions,
            probe.backend.defer(&job, Duration::ZERO),
        )
        .await?;
    }
    probe.publish(&queue, &["valid"]).await?;
    probe.receives(&mut stream, ["valid"]).await.map(drop)
}
