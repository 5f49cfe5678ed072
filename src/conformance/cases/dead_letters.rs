use crate::Envelope;
use crate::conformance::probe::{Checked, Probe, same};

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
        probe.send(&sent, None).await?;
        let [job] = probe.receives(&mut stream, ["a"]).await?;
        probe.ok("dead_letter", job.dead_letter(reason)).await?;
        expected.push((sent, reason.to_owned()));
    }
    let stored = probe
        .ok("dead_letters", probe.harness.dead_letters(&queue))
        .await?;
    same("the dead letters", expected, stored)?;
    probe.leaves(stream, &queue, []).await
}
