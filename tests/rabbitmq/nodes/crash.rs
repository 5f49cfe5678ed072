use membroker::QueueConfig;

use crate::node::Node;
use crate::support::setting;
use crate::workload::{KINDS, Workload};

#[tokio::test(flavor = "multi_thread")]
#[ignore = "starts RabbitMQ"]
async fn no_confirmed_job_is_lost_when_the_broker_is_killed() {
    let mut node = Node::start("");
    let workload = Workload::start(&node.connect().await, QueueConfig::new("jobs")).await;
    workload.makes_progress(&KINDS).await;
    for _ in 0..setting("KILLS", 3) {
        node.kill();
        node.restart();
        workload.makes_progress(&KINDS).await;
    }
    workload.loses_nothing().await;
}
