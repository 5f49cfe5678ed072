//! A worker on a node that is killed or blocked, or that other tests must not slow down.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use membroker::{Admin, Backend, Envelope, QueueConfig, Uuid, Worker};
use tokio::sync::{Semaphore, watch};

use super::RabbitMq;
use super::recovery::*;
use crate::node::Node;
use crate::support::*;

pub(super) async fn declared(url: String, config: QueueConfig) -> RabbitMq {
    let broker = RabbitMq { url, config };
    let client = broker.connect().await;
    client.declare(&[broker.config()]).await.unwrap();
    broker
}

#[tokio::test]
#[ignore = "starts RabbitMQ"]
async fn a_worker_that_starts_after_a_crash_empties_its_queue_during_a_memory_alarm() {
    let node = Node::start("");
    let url = format!("{}?{IMPATIENT}", node.url());
    let broker = declared(url, QueueConfig::new("jobs").with_prefetch(100)).await;
    let client = broker.connect().await;
    fill(&broker, numbered(500)).await;
    crash_with_running(&broker, 100).await;

    node.control(&["set_vm_memory_high_watermark", "0.000001"]);
    client.declare(&[QueueConfig::new("other")]).await.unwrap();
    let probe = Envelope::new("other", "");
    eventually(async || client.publish(&probe, None).await.is_err()).await;
    work_off(&broker, 500, Duration::from_millis(10)).await;
}

#[tokio::test]
#[ignore = "starts RabbitMQ"]
async fn a_hundred_workers_that_each_stop_after_one_job_raise_no_count() {
    let node = Node::start("");
    for (config, waiting) in [
        (QueueConfig::new("full"), 30),
        (QueueConfig::new("short"), 5),
        (QueueConfig::new("replicated").replicated(), 30),
    ] {
        brief_workers_raise_no_count(&declared(node.url(), config).await, waiting, 100).await;
    }
}

#[derive(Default)]
struct Progress {
    started: usize,
    done: BTreeSet<Uuid>,
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "starts RabbitMQ"]
async fn six_kills_of_the_broker_under_a_backlog_leave_no_dead_letter_and_cost_no_speed() {
    const BACKLOG: usize = 1_500;
    const AT_ONCE: usize = 16;
    let mut node = Node::start("");
    let broker = declared(node.url(), QueueConfig::new("jobs")).await;
    fill(&broker, numbered(BACKLOG)).await;

    let (may_end, progress) = (Arc::new(Semaphore::new(0)), watch::Sender::default());
    let (client, mut seen) = (broker.connect().await, progress.subscribe());
    let theirs = Arc::clone(&may_end);
    let worker = Worker::new(client.clone(), broker.config()).run(move |job| {
        let (may_end, progress) = (Arc::clone(&theirs), progress.clone());
        async move {
            progress.send_modify(|progress: &mut Progress| progress.started += 1);
            may_end.acquire().await?.forget();
            progress.send_modify(|progress| _ = progress.done.insert(job.id));
            Ok(())
        }
    });
    tokio::spawn(worker);

    let (mut rounds, mut urgent) = (0, 0);
    for _ in 0..6 {
        node.restart();
        for _ in 0..5 {
            // A round ends only once the worker runs as many jobs at once as it may.
            rounds += 1;
            drop(in_time(seen.wait_for(|seen| seen.started == rounds * AT_ONCE)).await);
            may_end.add_permits(AT_ONCE);
            let job = Envelope::new("jobs", "urgent").with_priority(9);
            eventually(async || client.publish(&job, None).await.is_ok()).await;
            urgent += 1;
        }
    }
    may_end.add_permits(10 * BACKLOG);
    drop(in_time(seen.wait_for(|seen| seen.done.len() == BACKLOG + urgent)).await);
    assert_eq!(client.depth("jobs").await.unwrap().dead_letters, 0);
}
