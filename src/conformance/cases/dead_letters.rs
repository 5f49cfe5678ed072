use crate::Envelope;
use crate::conformance::probe::{Probe, numbers};
use crate::conformance::stop::Checked;

pub const RULE: &str = "`dead_letter` takes a message out of its queue, and stores it with its \
    reason.";

pub async fn a_dead_letter_is_stored_with_its_reason(probe: &Probe<'_>) -> Checked {
    let queue = probe.queue(&[]).await?;
    let mut stream = probe.consume(&queue, 1).await?;
    let mut expected = Vec::new();
    for (priority, reason) in [(0, "no such user"), (7, "línea 1\nlínea 2")] {
        let sent = Envelope::new(&queue, "a")
            .with_priority(priority)
            .with_header("k", "v")
            .next_attempt();
        expected.push(probe.bury(&mut stream, sent, reason).await?);
    }
    probe.has_dead_letters(&queue, &expected).await?;
    probe.leaves(stream, &queue, []).await
}

pub async fn many_dead_letters_are_all_kept_in_order(probe: &Probe<'_>) -> Checked {
    let queue = probe.queue(&[]).await?;
    let mut stream = probe.consume(&queue, 1).await?;
    // One id for all: a job that is delivered twice can fail twice.
    let job = Envelope::new(&queue, "");
    let mut expected = Vec::new();
    for payload in numbers(12) {
        let job = job.clone().with_payload(payload);
        expected.push(probe.bury(&mut stream, job, "no").await?);
    }
    probe.has_dead_letters(&queue, &expected).await
}

pub async fn a_reason_of_a_thousand_bytes_is_kept_whole(probe: &Probe<'_>) -> Checked {
    let queue = probe.queue(&[]).await?;
    let mut stream = probe.consume(&queue, 1).await?;
    let (job, reason) = (Envelope::new(&queue, "a"), "backtrace\n".repeat(100));
    let letter = probe.bury(&mut stream, job, &reason).await?;
    probe.has_dead_letters(&queue, &[letter]).await
}
