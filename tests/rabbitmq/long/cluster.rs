use std::time::Duration;

use membroker::{QueueConfig, RabbitMqBackend};

use crate::node::Node;
use crate::support::setting;
use crate::workload::{KINDS, Kind, Workload};

async fn start_workload(nodes: &[Node; 3]) -> Workload {
    let [first, second, third] = nodes.each_ref().map(Node::url);
    let backend = RabbitMqBackend::builder(first).or(second).or(third);
    let backend = backend.connect().await.unwrap();
    let workload = Workload::start(&backend, QueueConfig::new("jobs").replicated()).await;
    workload.makes_progress(&KINDS).await;
    workload
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "starts RabbitMQ"]
async fn killing_each_of_three_nodes_in_turn_loses_no_job_and_the_worker_carries_on() {
    let mut nodes = Node::cluster_of_three();
    let workload = start_workload(&nodes).await;
    for node in &mut nodes {
        node.kill();
        // RabbitMQ 3.10 can hold the jobs of a rung until the node is back.
        workload.makes_progress(&[Kind::Plain]).await;
        node.restart();
        workload.makes_progress(&KINDS).await;
    }
    workload.loses_nothing().await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "starts RabbitMQ"]
async fn freezing_one_of_three_nodes_for_forty_seconds_loses_no_job() {
    let nodes = Node::cluster_of_three();
    let workload = start_workload(&nodes).await;
    nodes[setting("FROZEN_NODE", 0) as usize].freeze_for(Duration::from_secs(40));
    workload.makes_progress(&KINDS).await;
    workload.loses_nothing().await;
}
