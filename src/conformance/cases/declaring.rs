use crate::conformance::probe::{Probe, SHORT_DELAY};
use crate::conformance::scheduling::Scheduler;
use crate::conformance::stop::Checked;
use crate::{Envelope, QueueConfig, Uuid};

pub const RULE: &str = "`declare` makes a separate queue for each name. Declaring a queue again \
    changes nothing for its messages or its consumers.";

pub async fn declaring_again_disturbs_nothing(probe: &Probe<'_>) -> Checked {
    let queue = probe.queue(&["a", "b"]).await?;
    let mut stream = probe.consume(&queue, 1).await?;
    let [a] = probe.receives(&mut stream, ["a"]).await?;
    probe.declare(&queue).await?;
    probe.ok("ack", a.ack()).await?;
    probe.receives(&mut stream, ["b"]).await.map(drop)
}

pub async fn declaring_during_a_delay_keeps_the_message(probe: &Probe<'_>) -> Checked {
    let queue = probe.queue(&[]).await?;
    let mut scheduler = Scheduler::new(probe).await?;
    let labels = scheduler.send_each_way(&queue, SHORT_DELAY).await?;
    probe.declare(&queue).await?;
    probe.pass_time(SHORT_DELAY).await;
    let mut stream = probe.consume(&queue, 0).await?;
    probe.receives_only(&mut stream, &labels).await.map(drop)
}

pub async fn declaring_keeps_the_dead_letters(probe: &Probe<'_>) -> Checked {
    let queue = probe.queue(&[]).await?;
    let mut stream = probe.consume(&queue, 1).await?;
    let letter = probe
        .bury(&mut stream, Envelope::new(&queue, "a"), "no")
        .await?;
    probe.declare(&queue).await?;
    probe.has_dead_letters(&queue, &[letter]).await
}

pub async fn one_call_declares_queues_with_similar_names(probe: &Probe<'_>) -> Checked {
    // Alike in all but case, punctuation or accents, and only after many bytes.
    let stem = format!("{:-<180}", format!("conformance-{}", Uuid::new_v4()));
    let endings = ["e", "E", "é", "e:1", "e.1"];
    let configs = endings.map(|ending| QueueConfig::new(format!("{stem}{ending}")));
    for config in &configs {
        probe.calls.add_queue(&config.name);
    }
    probe.ok("declare", probe.backend.declare(&configs)).await?;
    for (config, ending) in configs.iter().zip(endings) {
        probe.publish(&config.name, &[ending]).await?;
    }
    for (config, ending) in configs.iter().zip(endings).rev() {
        let mut stream = probe.consume(&config.name, 1).await?;
        let [job] = probe.receives(&mut stream, [ending]).await?;
        probe.ok("ack", job.ack()).await?;
    }
    Ok(())
}
