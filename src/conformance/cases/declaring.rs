use crate::conformance::probe::{Checked, Probe};

pub const RULE: &str = "Declaring a queue again changes nothing for its messages or its \
    consumers.";

pub async fn declaring_again_disturbs_nothing(probe: &Probe<'_>) -> Checked {
    let queue = probe.queue(&["a", "b"]).await?;
    let mut stream = probe.consume(&queue, 1).await?;
    let [a] = probe.receives(&mut stream, ["a"]).await?;
    probe.declare(&queue).await?;
    probe.ok("ack", a.ack()).await?;
    probe.receives(&mut stream, ["b"]).await.map(drop)
}
