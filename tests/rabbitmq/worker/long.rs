use std::time::Instant;

use membroker::{QueueConfig, Worker};
use tokio::sync::watch;

use super::nodes::declared;
use super::recovery::*;
use crate::node::Node;
use crate::support::*;

#[tokio::test]
#[ignore = "starts RabbitMQ"]
async fn after_a_kill_under_a_large_backlog_the_first_job_waits_for_one_prefetch_of_counts() {
    let mut node = Node::start("");
    let broker = declared(node.url(), QueueConfig::new("jobs")).await;
    fill(&broker, numbered(100_000)).await;
    node.restart();

    let (started, mut first) = watch::channel(None);
    let stop = async { drop(first.wait_for(Option::is_some).await) };
    let worker = Worker::new(broker.connect().await, broker.config());
    let since = Instant::now();
    let work = worker.run_until(stop, |job| {
        println!("the first job started after {:?}", since.elapsed());
        started.send_replace(Some(job));
        async { Ok(()) }
    });
    in_time(work).await.unwrap();
    assert_eq!(payload(started.borrow().as_ref().unwrap()), "16");
}
