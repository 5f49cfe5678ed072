//! What health checks leave in the broker's log, and in lapin's.

use lapin::types::AMQPValue::LongInt;
use membroker::{Admin, Backend, Depth, QueueConfig, RabbitMqBackend};

use crate::node::{Node, output_of};
use crate::support::*;

#[tokio::test]
#[ignore = "starts RabbitMQ"]
async fn health_checks_put_no_error_in_either_log() {
    assert_health_checks_are_quiet(50).await;
}

pub async fn assert_health_checks_are_quiet(checks: usize) {
    // In a process of its own, since lapin logs to the global subscriber.
    if std::env::var("OWN_PROCESS").is_err() {
        let printed = output_of(this_test_again().arg("--nocapture").env("OWN_PROCESS", "1"));
        return assert!(printed.contains("1 passed"), "{printed}");
    }
    let lapin = Log::default();
    let writer = lapin.clone();
    let subscriber = tracing_subscriber::fmt().with_writer(move || writer.clone());
    subscriber.with_env_filter("error").init();
    let node = Node::start("");
    let logs = || [node.log(), lapin.text()];

    // Earlier releases made a classic queue's dead-letter queue only for its first letter.
    let operator = other_client_at(&node.url()).await;
    for name in ["earlier", "never-declared"] {
        make_queue(&operator, name, &[("x-max-priority", LongInt(10))]).await;
    }
    make_queue(&operator, "operators", &[]).await;
    let (service, monitor) = (node.connect().await, node.connect().await);
    let guest = RabbitMqBackend::builder(node.url()).existing_queues();
    let guest = guest.connect().await.unwrap();
    let queues = [
        (&service, QueueConfig::new("new")),
        (&service, QueueConfig::new("earlier")),
        (&service, QueueConfig::new("replicated").replicated()),
        (&guest, QueueConfig::new("operators")),
    ];
    for (owner, config) in &queues {
        owner.declare(std::slice::from_ref(config)).await.unwrap();
    }
    for _ in 0..checks {
        for (owner, QueueConfig { name, .. }) in &queues {
            assert_eq!(owner.depth(name).await.unwrap(), Depth::default());
            assert_eq!(monitor.depth(name).await.unwrap(), Depth::default());
        }
    }
    for (_, QueueConfig { name, .. }) in &queues {
        assert_eq!(monitor.list_dead_letters(name, 1).await.unwrap(), []);
    }

    // When an error is in a log, all before it are.
    let log_an_error = async |marker| {
        monitor.depth(marker).await.unwrap_err();
        eventually(async || logs().iter().all(|log| log.contains(marker))).await;
    };
    log_an_error("first-error").await;
    for log in logs() {
        let is_error = |line: &&str| line.contains("[error]") || line.contains("ERROR");
        // The broker writes a heading, and then the cause.
        let mut errors = log.lines().filter(is_error);
        let first = errors.find(|line| !line.contains("Channel error on"));
        assert!(first.unwrap().contains("first-error"), "{first:?}");
    }

    // Only a refusal shows that a dead-letter queue is missing, but no process needs a second.
    for _ in 0..3 {
        let short_lived = node.connect().await;
        short_lived.depth("never-declared").await.unwrap();
    }
    log_an_error("last-error").await;
    assert_eq!(node.log().matches("dead.never-declared").count(), 1);
}
