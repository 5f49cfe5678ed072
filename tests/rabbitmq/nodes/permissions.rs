//! Users who may do only some things.

use std::time::Duration;

use membroker::{Admin, Backend, Envelope, Error, QueueConfig, RabbitMqBackend, Select, Worker};
use tokio::sync::watch;

use crate::node::Node;
use crate::support::*;

const DOCUMENTED: &str = r"^(jobs|membroker\..*|amq\.default)$";
const NOT_THE_LADDER: &str = r"^(jobs|membroker\.(dead|delay\.v1)\..*|amq\.default)$";
const NOT_THE_QUEUE: &str = r"^(membroker\..*|amq\.default)$";

fn allow(node: &Node, [configure, write, read]: [&str; 3]) {
    node.control(&["set_permissions", "app", configure, write, read]);
}

async fn connect_as_app(node: &Node) -> RabbitMqBackend {
    let backend = RabbitMqBackend::connect(&node.url_for("app"))
        .await
        .unwrap();
    backend.declare(&[QueueConfig::new("jobs")]).await.unwrap();
    backend
}

fn node_with_app() -> Node {
    let node = Node::start("");
    node.control(&["add_user", "app", "app"]);
    node
}

#[tokio::test]
#[ignore = "starts RabbitMQ"]
async fn the_documented_permissions_are_enough_and_with_fewer_a_delay_fails_and_names_the_cure() {
    let (node, job) = (node_with_app(), Envelope::new("jobs", ""));
    let no_default = r"^(jobs|membroker\..*)$";
    allow(&node, [no_default, DOCUMENTED, no_default]);
    let backend = connect_as_app(&node).await;
    assert_delay_holds(&backend, "jobs", 100).await;
    backend.publish(&job, None).await.unwrap();
    let delivery = next(&mut backend.consume(&QueueConfig::new("jobs")).await.unwrap()).await;
    delivery.dead_letter("no").await.unwrap();
    assert_eq!(backend.redrive("jobs", Select::All).await.unwrap(), 1);
    backend.delete_queue("jobs").await.unwrap();

    for permissions in [
        [NOT_THE_LADDER, DOCUMENTED, DOCUMENTED],
        [DOCUMENTED, NOT_THE_LADDER, DOCUMENTED],
        [DOCUMENTED, DOCUMENTED, NOT_THE_LADDER],
        [DOCUMENTED, NOT_THE_QUEUE, DOCUMENTED],
    ] {
        allow(&node, permissions);
        let backend = connect_as_app(&node).await;
        let refused = backend.defer(&job, Duration::from_millis(100)).await;
        let Err(error @ Error::Backend(_)) = refused else {
            panic!("{permissions:?}: {refused:?}")
        };
        let cure =
            r"configure, write and read on `^membroker\.delay\.v2\.`, and write on queue `jobs`";
        assert!(error.to_string().contains(cure), "{error}");
    }
    let queues = node.control(&["list_queues", "name"]);
    assert!(!queues.contains("membroker.delay.v1"), "{queues}");
}

#[tokio::test]
#[ignore = "starts RabbitMQ"]
async fn a_worker_that_may_not_make_the_ladder_makes_no_dead_letter_and_retries_once_it_may() {
    let node = node_with_app();
    allow(&node, [NOT_THE_LADDER; 3]);
    let backend = connect_as_app(&node).await;
    backend
        .publish(&Envelope::new("jobs", ""), None)
        .await
        .unwrap();

    let attempts = watch::Sender::new(Vec::new());
    let handler = async |job: Envelope| {
        attempts.send_modify(|attempts| attempts.push(job.attempt));
        if job.attempt == 1 { Err("no")? } else { Ok(()) }
    };
    let operator = async {
        let mut seen = attempts.subscribe();
        drop(in_time(seen.wait_for(|attempts| attempts.len() >= 6)).await);
        assert!(attempts.borrow().iter().all(|&attempt| attempt == 1));
        allow(&node, [DOCUMENTED; 3]);
        drop(in_time(seen.wait_for(|attempts| attempts.contains(&2))).await);
    };
    // With no interruption allowed, a single count would make a dead letter too.
    let worker = Worker::new(backend.clone(), QueueConfig::new("jobs")).max_interruptions(0);
    worker.run_until(operator, &handler).await.unwrap();
    let depth = backend.depth("jobs").await.unwrap();
    assert_eq!((depth.pending, depth.dead_letters), (0, 0));
}
