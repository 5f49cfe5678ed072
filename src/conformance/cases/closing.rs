use futures::future::try_join;

use crate::conformance::probe::{Probe, SHORT_DELAY};
use crate::conformance::stop::Checked;
use crate::{Envelope, Error, QueueConfig};

pub const RULE: &str = "`close` ends every stream, with nothing more yielded, and may be \
    called twice. After it `declare`, `publish`, both `defer`s, `retry` and `dead_letter` fail \
    with ShutDown.";

pub async fn close_ends_every_stream(probe: &Probe<'_>) -> Checked {
    let mut unread = probe.consume(&probe.queue(&["a", "b"]).await?, 5).await?;
    let mut waiting = probe.consume(&probe.queue(&[]).await?, 5).await?;
    probe.pause().await;
    try_join(
        probe.ends(&mut waiting),
        probe.ok("close", probe.backend.close()),
    )
    .await?;
    probe.ends(&mut unread).await?;
    probe.ok("close", probe.backend.close()).await
}

pub async fn a_closed_backend_refuses_work(probe: &Probe<'_>) -> Checked {
    let queue = probe.queue(&["a", "b", "c"]).await?;
    let mut stream = probe.consume(&queue, 0).await?;
    let [a, b, c] = probe.receives(&mut stream, ["a", "b", "c"]).await?;
    probe.ok("close", probe.backend.close()).await?;

    let (configs, job) = ([QueueConfig::new(&queue)], Envelope::new(&queue, "late"));
    for (name, call) in [
        ("declare", probe.backend.declare(&configs)),
        ("publish", probe.backend.publish(&job, None)),
        ("Backend::defer", probe.backend.defer(&job, SHORT_DELAY)),
        ("retry", a.retry_after(SHORT_DELAY)),
        ("Delivery::defer", b.defer_for(SHORT_DELAY)),
        ("dead_letter", c.dead_letter("late")),
    ] {
        probe.fails(name, &Error::ShutDown, call).await?;
    }
    Ok(())
}
