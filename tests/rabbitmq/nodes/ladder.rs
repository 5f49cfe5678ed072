//! A ladder that someone has damaged, or put under a policy.

use std::time::Duration;

use membroker::{Admin, Backend, Envelope, Error, QueueConfig, RabbitMqBackend};

use crate::node::Node;
use crate::support::*;

const RUNG: &str = "membroker.delay.v2.p0.09";

#[tokio::test]
#[ignore = "starts RabbitMQ"]
async fn a_damaged_ladder_is_mended_after_a_declare_or_a_refusal_and_has_no_needless_rungs() {
    let node = Node::start("");
    let (backend, operator) = (node.connect().await, other_client_at(&node.url()).await);
    let queues = [QueueConfig::new("jobs")];
    backend.declare(&queues).await.unwrap();
    assert_delay_holds(&backend, "jobs", 513).await;
    let delete_rung = async || {
        let delete = operator.queue_delete(RUNG.into(), Default::default());
        delete.await.unwrap()
    };

    delete_rung().await;
    backend.declare(&queues).await.unwrap();
    assert_delay_holds(&backend, "jobs", 513).await;

    for exchange in ["membroker.delay.v2.09", "membroker.delay.v2.exit"] {
        let delete = operator.exchange_delete(exchange.into(), Default::default());
        delete.await.unwrap();
        assert_delay_holds(&backend, "jobs", 513).await;
    }

    assert_only_distinct_levels_get_rungs(&node, &backend).await;
}

#[tokio::test]
#[ignore = "starts RabbitMQ"]
async fn jobs_of_a_deleted_queue_are_kept_and_stall_no_other_and_a_refused_rung_is_an_error() {
    let node = Node::start("");
    let (backend, operator) = (node.connect().await, other_client_at(&node.url()).await);
    let queues = ["doomed", "jobs"].map(QueueConfig::new);
    backend.declare(&queues).await.unwrap();
    let job = Envelope::new("doomed", "");
    for _ in 0..100 {
        backend
            .defer(&job, Duration::from_millis(8_192))
            .await
            .unwrap();
    }
    let delete = operator.queue_delete("doomed".into(), Default::default());
    let arrived_in_time = delete.await.unwrap();
    assert_delay_holds(&backend, "jobs", 8_192).await;
    for _ in arrived_in_time..100 {
        eventually(async || {
            let get = operator.basic_get("membroker.delay.v2.orphans".into(), Default::default());
            let orphan = get.await.unwrap();
            orphan.is_some_and(|orphan| orphan.routing_key.as_str() == "doomed")
        })
        .await;
    }
    assert!(arrived_in_time < 50);

    // What a broker without such quorum queues answers, too.
    make_queue(&operator, "membroker.delay.v2.p0.00", &[]).await;
    let job = Envelope::new("jobs", "");
    let refused = backend.defer(&job, Duration::from_millis(101)).await;
    let names_it = |error: &Error| error.to_string().contains("membroker.delay.v2.p0.00");
    assert!(
        matches!(&refused, Err(error @ Error::Backend(_)) if names_it(error)),
        "{refused:?}"
    );

    let delete = operator.queue_delete("membroker.delay.v2.p0.00".into(), Default::default());
    delete.await.unwrap();
    assert_delay_holds(&backend, "jobs", 101).await;
}

/// `jobs` has the default maximum of 10.
async fn assert_only_distinct_levels_get_rungs(node: &Node, backend: &RabbitMqBackend) {
    let mut stream = backend.consume(&QueueConfig::new("jobs")).await.unwrap();
    for priority in 0..32 {
        let job = Envelope::new("jobs", "").with_priority(priority);
        backend.defer(&job, Duration::from_millis(2)).await.unwrap();
        let delivery = next(&mut stream).await;
        assert_eq!(delivery.envelope(), &job);
        delivery.ack().await.unwrap();
    }
    let queues = node.control(&["list_queues", "name"]);
    let rungs = queues.lines().filter(|name| name.ends_with(".01"));
    assert_eq!(rungs.count(), 11, "{queues}");
}

/// The guide lists what each does.
#[tokio::test]
#[ignore = "starts RabbitMQ"]
async fn policies_on_the_rungs_refuse_jobs_misroute_them_or_give_up_their_safety() {
    let node = Node::start("");
    let backend = node.connect().await;
    backend.declare(&[QueueConfig::new("jobs")]).await.unwrap();
    let set_policy =
        |policy| node.control(&["set_policy", "all", r"^membroker\.delay\.v2\.p", policy]);
    let (job, hours) = (Envelope::new("jobs", ""), Duration::from_millis(1 << 24));

    set_policy(r#"{"max-length": 1}"#);
    eventually(async || {
        backend
            .defer(&job, hours)
            .await
            .is_err_and(|it| it.is_transient())
    })
    .await;
    assert_eq!(backend.depth("jobs").await.unwrap().pending, 0);

    set_policy(r#"{"dead-letter-routing-key": "elsewhere"}"#);
    backend.defer(&job, Duration::from_millis(1)).await.unwrap();
    let other = other_client_at(&node.url()).await;
    let orphan = || other.basic_get("membroker.delay.v2.orphans".into(), Default::default());
    eventually(async || orphan().await.unwrap().is_some()).await;
    assert_eq!(backend.depth("jobs").await.unwrap().pending, 0);

    set_policy(r#"{"overflow": "drop-head"}"#);
    eventually(async || node.log().contains("at-most-once")).await;
}
