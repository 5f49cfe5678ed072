use super::concurrency::{PREFETCH, share_each_message_once};
use crate::Backend;
use crate::conformance::client::Client;
use crate::conformance::probe::{Probe, SHORT_DELAY};
use crate::conformance::scheduling::Scheduler;
use crate::conformance::stop::{Checked, Stop};

pub const RULE: &str = "Clients of one broker share its queues. Closing one puts back what its \
    streams had not yielded, and affects no other message and no other client.";

async fn connect(probe: &Probe<'_>) -> Checked<Box<dyn Backend>> {
    let client = probe.patiently("a second client", probe.harness.second_client());
    client
        .await?
        .ok_or(Stop::Unsupported("connect a second client"))
}

/// A probe that calls `backend`, and adds to the same list of calls.
fn through<'a>(probe: &Probe<'a>, backend: &'a dyn Backend) -> Probe<'a> {
    let backend = Client {
        backend,
        calls: probe.calls.clone(),
        prefix: "second client: ",
    };
    Probe {
        harness: probe.harness,
        calls: probe.calls.clone(),
        backend,
    }
}

async fn close(probe: &Probe<'_>) -> Checked {
    probe.ok("close", probe.backend.close()).await
}

pub async fn closing_a_client_leaves_its_unread_messages_to_another(probe: &Probe<'_>) -> Checked {
    let backend = connect(probe).await?;
    let second = through(probe, &*backend);
    let queue = second.queue(&["acked", "b", "c", "d"]).await?;
    let mut unread = second.consume(&queue, 2).await?;
    let [acked] = second.receives(&mut unread, ["acked"]).await?;
    second.ok("ack", acked.ack()).await?;
    probe.pause().await;
    close(&second).await?;

    probe.declare(&queue).await?;
    let mut stream = probe.consume(&queue, 0).await?;
    probe
        .receives_only(&mut stream, &["b?", "c?", "d"])
        .await
        .map(drop)
}

pub async fn closing_a_client_leaves_another_at_work(probe: &Probe<'_>) -> Checked {
    let backend = connect(probe).await?;
    let second = through(probe, &*backend);
    let queue = probe.queue(&["a"]).await?;
    let mut stream = probe.consume(&queue, 2).await?;
    let [a] = probe.receives(&mut stream, ["a"]).await?;
    second.declare(&queue).await?;
    close(&second).await?;
    probe.is_quiet(&mut stream).await?;

    probe.ok("ack", a.ack()).await?;
    probe.publish(&queue, &["b"]).await?;
    probe.receives(&mut stream, ["b"]).await.map(drop)
}

pub async fn a_delay_outlives_the_client_that_asked_for_it(probe: &Probe<'_>) -> Checked {
    let backend = connect(probe).await?;
    let second = through(probe, &*backend);
    let queue = second.queue(&[]).await?;
    let mut scheduler = Scheduler::new(&second).await?;
    let labels = scheduler.send_each_way(&queue, SHORT_DELAY).await?;
    close(&second).await?;

    probe.declare(&queue).await?;
    let mut stream = probe.consume(&queue, 0).await?;
    probe.pass_time(SHORT_DELAY).await;
    probe.receives_only(&mut stream, &labels).await.map(drop)
}

pub async fn competing_clients_get_each_message_once(probe: &Probe<'_>) -> Checked {
    let backend = connect(probe).await?;
    let second = through(probe, &*backend);
    let queue = probe.queue(&[]).await?;
    second.declare(&queue).await?;
    let mut streams = Vec::new();
    for client in [probe, &second] {
        streams.push(client.consume(&queue, PREFETCH).await?);
    }
    share_each_message_once(probe, &queue, streams, None).await?;
    close(&second).await
}
