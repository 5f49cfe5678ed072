use std::time::{Duration, Instant};

use membroker::{Backend, Envelope, QueueConfig};

use crate::node::Node;
use crate::support::*;

#[tokio::test]
#[ignore = "starts RabbitMQ"]
async fn a_damaged_ladder_of_32_priorities_is_mended_within_a_minute_with_no_call_made() {
    let node = Node::start("");
    let (backend, operator) = (node.connect().await, other_client_at(&node.url()).await);
    let queues = ["jobs", "filler"].map(|name| QueueConfig::new(name).with_max_priority(31));
    backend.declare(&queues).await.unwrap();
    for priority in 0..32 {
        let job = Envelope::new("filler", "").with_priority(priority);
        let delay = Duration::from_millis(512 + 256 + 1);
        backend.defer(&job, delay).await.unwrap();
    }
    let bindings = || {
        let listed = node.control(&["list_bindings", "source_name", "destination_name"]);
        let mut lines = Vec::from_iter(listed.lines().map(str::to_owned));
        lines.sort();
        lines
    };
    let whole = bindings();

    let delete = operator.queue_delete("membroker.delay.v2.p0.09".into(), Default::default());
    delete.await.unwrap();
    let delete = operator.exchange_delete("membroker.delay.v2.08".into(), Default::default());
    delete.await.unwrap();
    let damaged = Instant::now();
    assert_ne!(bindings(), whole);
    while bindings() != whole {
        assert!(damaged.elapsed() < Duration::from_secs(60));
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
    println!("mended in {:.0?}", damaged.elapsed());
    assert_delay_holds(&backend, "jobs", 512 + 256 + 1).await;
}
