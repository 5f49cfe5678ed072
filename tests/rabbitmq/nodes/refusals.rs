//! A refusal says what is wrong, and is transient only if trying again can help.

use std::time::Duration;

use futures::future::join_all;
use lapin::options::BasicConsumeOptions;
use membroker::{
    Admin, Backend, Envelope, Error, JobError, QueueConfig, RabbitMqBackend, Result, Select, Worker,
};
use tokio::sync::watch;

use crate::node::Node;
use crate::support::*;

const SOON: Duration = Duration::from_millis(1);

#[track_caller]
fn assert_invalid<T>(outcome: Result<T>, words: &str) {
    let error = outcome.err().expect("it was not refused");
    let says_so = error.to_string().contains(words);
    assert!(matches!(error, Error::Invalid(_)) && says_so, "{error}");
}

#[track_caller]
fn assert_transient<T>(outcome: Result<T>, words: &str) {
    let error = outcome.err().expect("it was not refused");
    let says_so = error.to_string().contains(words);
    assert!(error.is_transient() && says_so, "{error}");
}

#[tokio::test]
#[ignore = "starts RabbitMQ"]
async fn a_payload_over_the_brokers_limit_is_invalid_and_no_other_is_blamed() {
    let node = Node::start("max_message_size = 10000");
    let (backend, queue) = (node.connect().await, QueueConfig::new("jobs"));
    let queues = [queue.clone(), QueueConfig::new("other")];
    backend.declare(&queues).await.unwrap();
    let job = |size| Envelope::new("jobs", vec![0; size]);
    backend.publish(&job(10_000), None).await.unwrap();
    let mut stream = backend.consume(&queue).await.unwrap();

    for size in [10_001, 600_000] {
        let words = format!("{size} bytes long; the limit is 10000 bytes");
        for _ in 0..20 {
            assert_invalid(backend.publish(&job(size), None).await, &words);
            assert_invalid(backend.defer(&job(size), SOON).await, &words);
            assert_invalid(next(&mut stream).await.retry(job(size), SOON).await, &words);
        }
    }
    assert_eq!(next(&mut stream).await.envelope().payload.len(), 10_000);

    // These are small enough to share a channel.
    let jobs = [1, 10_001, 1].map(|size| Envelope::new("other", vec![0; size]));
    let outcomes = join_all(jobs.iter().map(|job| backend.publish(job, None))).await;
    let [before, large, after] = outcomes.try_into().unwrap();
    assert_invalid(large, "the limit is 10000 bytes");
    for innocent in [before, after] {
        assert!(innocent.err().is_none_or(|error| error.is_transient()));
    }
}

#[tokio::test]
#[ignore = "starts RabbitMQ"]
async fn at_the_limit_of_queues_errors_say_so_and_a_worker_goes_on() {
    let node = Node::start("");
    node.control(&["set_vhost_limits", r#"{"max-queues": 1}"#]);
    let (backend, queue) = (node.connect().await, QueueConfig::new("jobs"));
    backend.declare(std::slice::from_ref(&queue)).await.unwrap();
    let (job, words) = (Envelope::new("jobs", ""), "at its limit of queues");
    backend.publish(&job, None).await.unwrap();

    let delivery = next(&mut backend.consume(&queue).await.unwrap()).await;
    assert_transient(delivery.dead_letter("no").await, words);
    assert_transient(backend.defer(&job, SOON).await, words);
    // A long name crowds the cause out of the broker's reply.
    let another = QueueConfig::new("q".repeat(200));
    assert_transient(backend.declare(&[another]).await, words);
    assert_eq!(backend.depth("jobs").await.unwrap().dead_letters, 0);

    let runs = watch::Sender::new(0);
    let fail = |_| async {
        runs.send_modify(|runs| *runs += 1);
        Err(JobError::permanent("no"))
    };
    let operator = async {
        drop(in_time(runs.subscribe().wait_for(|runs| *runs >= 2)).await);
        node.control(&["clear_vhost_limits"]);
        eventually(async || backend.depth("jobs").await.unwrap().dead_letters == 1).await;
    };
    tokio::select! {
        ended = Worker::new(backend.clone(), queue).run(fail) => panic!("it ended: {ended:?}"),
        () = operator => {}
    }
    assert_delay_holds(&backend, "jobs", 1).await;
}

#[tokio::test]
#[ignore = "starts RabbitMQ"]
async fn a_missing_permission_or_a_wrong_login_is_invalid_and_what_can_pass_is_not() {
    let node = Node::start("");
    let (admin, queue) = (node.connect().await, QueueConfig::new("jobs"));
    admin.declare(std::slice::from_ref(&queue)).await.unwrap();
    node.control(&["add_user", "idle", "idle"]);
    let connect = async |uri: String| RabbitMqBackend::connect(&uri).await;
    assert_invalid(connect(node.url_for("idle")).await, "vhost");
    assert_invalid(connect(node.url_for("nobody")).await, "Login was refused");
    assert_invalid(connect(node.url() + "/nowhere").await, "nowhere");

    node.control(&["set_permissions", "idle", "^$", "^$", "^$"]);
    let backend = connect(node.url_for("idle")).await.unwrap();
    let (job, words) = (Envelope::new("jobs", ""), "lacks a permission");
    assert_invalid(backend.declare(std::slice::from_ref(&queue)).await, words);
    assert_invalid(backend.publish(&job, None).await, words);
    assert_transient(backend.defer(&job, SOON).await, words);
    assert_invalid(backend.consume(&queue).await, words);
    assert_invalid(backend.purge("jobs").await, words);
    assert_invalid(backend.delete_queue("jobs").await, words);

    let other = other_client_at(&node.url()).await;
    let alone = BasicConsumeOptions {
        exclusive: true,
        ..Default::default()
    };
    let consume = other.basic_consume("jobs".into(), "".into(), alone, Default::default());
    let _alone = consume.await.unwrap();
    assert_transient(admin.consume(&queue).await, "exclusive use");

    // A login that has worked may work again, so a worker must outlive its loss.
    node.control(&["delete_user", "idle"]);
    eventually(async || {
        let error = backend.discard("jobs", Select::All).await.unwrap_err();
        error.is_transient() && error.to_string().contains("Login was refused")
    })
    .await;

    node.control(&["set_vhost_limits", r#"{"max-connections": 0}"#]);
    assert_transient(connect(node.url()).await, "connection limit");
}

/// Thousands at once, on many different rungs.
async fn burst_of_delays(backend: &RabbitMqBackend) -> Vec<Result<()>> {
    let job = Envelope::new("jobs", "");
    let delay = |number: u64| Duration::from_millis(1 << (number % 12));
    join_all((0..2_000).map(|number| backend.publish(&job, Some(delay(number))))).await
}

#[tokio::test]
#[ignore = "starts RabbitMQ"]
async fn a_burst_of_delays_needs_few_channels_and_at_a_limit_of_channels_errors_name_it() {
    let node = Node::start("");
    let set_limit = |most: u32| {
        node.control(&[
            "set_user_limits",
            "guest",
            &format!(r#"{{"max-channels": {most}}}"#),
        ])
    };
    set_limit(16);
    let (backend, queue) = (node.connect().await, QueueConfig::new("jobs"));
    backend.declare(std::slice::from_ref(&queue)).await.unwrap();
    burst_of_delays(&backend)
        .await
        .into_iter()
        .for_each(Result::unwrap);
    eventually(async || backend.depth("jobs").await.unwrap().pending == 2_000).await;
    backend.close().await.unwrap();

    set_limit(3);
    let (backend, words) = (node.connect().await, "limit of channels");
    let mut refused = burst_of_delays(&backend).await;
    refused.retain(Result::is_err);
    assert!(!refused.is_empty());
    refused
        .into_iter()
        .for_each(|outcome| assert_transient(outcome, words));
    set_limit(0);
    assert_transient(backend.consume(&queue).await, "limit of (0)");

    node.control(&["clear_user_limits", "guest", "all"]);
    burst_of_delays(&backend)
        .await
        .into_iter()
        .for_each(Result::unwrap);
}

#[tokio::test]
#[ignore = "starts RabbitMQ"]
async fn at_a_nodes_limit_of_channels_an_error_names_it() {
    let node = Node::start("");
    let (backend, queue) = (node.connect().await, QueueConfig::new("jobs"));
    backend.declare(std::slice::from_ref(&queue)).await.unwrap();
    node.control(&[
        "eval",
        "application:set_env(rabbit, channel_max_per_node, 1).",
    ]);
    let consumed = backend.consume(&queue).await;
    // Earlier versions have no such limit.
    match node.control(&["version"]).starts_with("3.") {
        true => drop(consumed.unwrap()),
        false => assert_transient(consumed, "limit of channels"),
    }
}
