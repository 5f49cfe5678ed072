use membroker::{Admin, Backend, Envelope, QueueConfig, RabbitMqBackend};

use crate::node::Node;
use crate::support::*;

#[tokio::test]
#[ignore = "starts RabbitMQ"]
async fn a_backlog_drains_during_a_memory_alarm_and_publishing_resumes_after_it() {
    let node = Node::start("");
    let uri = format!("{}?{IMPATIENT}", node.url());
    let backend = RabbitMqBackend::builder(uri).connection_name("billing");
    let backend = backend.connect().await.unwrap();
    let (queue, other) = (
        QueueConfig::new("jobs").with_prefetch(2),
        QueueConfig::new("other"),
    );
    backend.declare(&[queue.clone(), other]).await.unwrap();
    for _ in 0..50 {
        let job = Envelope::new("jobs", "backlog");
        backend.publish(&job, None).await.unwrap();
    }
    let mut stream = backend.consume(&queue).await.unwrap();

    node.control(&["set_vm_memory_high_watermark", "0.000001"]);
    let probe = Envelope::new("other", "");
    eventually(async || backend.publish(&probe, None).await.is_err()).await;
    let error = backend.publish(&probe, None).await.unwrap_err();
    assert!(error.to_string().contains("short of memory"), "{error}");

    let error = next(&mut stream).await.dead_letter("no").await.unwrap_err();
    assert!(error.is_transient(), "{error}");
    for _ in 0..25 {
        next(&mut stream).await.ack().await.unwrap();
    }
    // With a large prefetch, acks go in transactions.
    drop(stream);
    let wide = queue.clone().with_prefetch(100);
    let mut stream = backend.consume(&wide).await.unwrap();
    for _ in 0..25 {
        next(&mut stream).await.ack().await.unwrap();
    }
    backend.declare(std::slice::from_ref(&queue)).await.unwrap();
    assert_eq!(backend.depth("jobs").await.unwrap().pending, 0);
    let listed = node.control(&["list_connections", "client_properties"]);
    for purpose in ["publishing", "consuming", "requests"] {
        let name = format!("billing ({purpose})");
        assert_eq!(listed.matches(&name).count(), 1, "{listed}");
    }

    node.control(&["set_vm_memory_high_watermark", "0.4"]);
    let job = Envelope::new("jobs", "after");
    eventually(async || backend.publish(&job, None).await.is_ok()).await;
    assert_eq!(next(&mut stream).await.envelope(), &job);
}
