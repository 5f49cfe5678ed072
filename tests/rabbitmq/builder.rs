//! Addresses, failover, and queues that an operator has made.

use std::time::Duration;

use futures::StreamExt;
use lapin::types::AMQPValue::LongInt;
use membroker::{Admin, Backend, Error, RabbitMqBackend, RabbitMqBackendBuilder};

use crate::connection::dead_broker;
use crate::proxy::Mode;
use crate::support::*;

#[test]
fn the_public_types_can_be_shared_and_shown_without_the_password() {
    fn is_shareable<T: std::fmt::Debug + Send + Sync>() {}
    is_shareable::<(RabbitMqBackend, RabbitMqBackendBuilder)>();
    let builder = RabbitMqBackend::builder("amqp://u:hunter2@a").or("amqp://u:hunter2@b");
    assert!(!format!("{builder:?}").contains("hunter2"));
}

#[tokio::test]
async fn a_failure_to_connect_names_each_node_and_explains_a_trailing_slash() {
    let [first, second] = [(); 2].map(|()| dead_broker());
    let builder = RabbitMqBackend::builder(format!("amqp://{}/", first.address));
    let error = builder
        .or(format!("amqp://{}", second.address))
        .connect()
        .await;
    let text = error.unwrap_err().to_string();
    assert!(
        text.contains(&format!("at {}, with an empty vhost", first.address)),
        "{text}"
    );
    assert!(text.contains("write `/%2f`"), "{text}");
    assert!(
        text.contains(&format!("nor at {}, vhost /", second.address)),
        "{text}"
    );
}

#[tokio::test]
async fn an_ipv6_host_is_shown_in_brackets() {
    // The proxy's own address, in the form of IPv6.
    let broker = dead_broker();
    let address = format!("[::ffff:127.0.0.1]:{}", broker.address.port());
    let error = RabbitMqBackend::connect(&format!("amqp://{address}")).await;
    let text = error.unwrap_err().to_string();
    assert!(text.contains(&format!("at {address}, vhost")), "{text}");
}

#[tokio::test]
#[ignore = "needs RabbitMQ"]
async fn the_backend_fails_over_to_whichever_node_answers() {
    let nodes = [(); 3].map(|()| start_proxy());
    nodes[0].set(Mode::Silent);
    let [first, second, third] = nodes.each_ref().map(|node| url_through(node, IMPATIENT));
    let backend = RabbitMqBackend::builder(first).or(second).or(third);
    let backend = backend.connect().await.unwrap();
    let queue = Queue::declared(&backend).await;
    let (mut stream, _held) = queue.take_one(&backend).await;

    for (failing, next_one) in [(1, 2), (2, 0), (0, 1)] {
        nodes[next_one].set(Mode::Forward);
        nodes[failing].set(Mode::Refuse);
        nodes[failing].cut();
        let lost = in_time(stream.next()).await;
        assert!(matches!(lost, Some(Err(Error::Disconnected))));
        stream = backend.consume(&queue.config()).await.unwrap();
        assert!(next(&mut stream).await.redelivered());
    }
}

#[tokio::test]
#[ignore = "needs RabbitMQ"]
async fn existing_queues_are_used_whatever_their_arguments_and_never_made() {
    let backend = RabbitMqBackend::builder(url()).existing_queues();
    let backend = backend.connect().await.unwrap();
    let queue = Queue::undeclared();
    for _ in 0..2 {
        let outcome = backend.declare(&[queue.config()]).await;
        assert!(matches!(outcome, Err(Error::UnknownQueue(name)) if name == queue.0));
    }

    let arguments = [
        ("x-max-length", LongInt(1)),
        ("x-overflow", text("reject-publish")),
    ];
    make_queue(&other_client().await, &queue.0, &arguments).await;
    backend.declare(&[queue.config()]).await.unwrap();
    assert_delay_holds(&backend, &queue.0, 20).await;
    queue.fill_dead_letters(&backend, 1).await;
    assert_eq!(backend.depth(&queue.0).await.unwrap().dead_letters, 1);

    backend
        .defer(&queue.job("fits"), Duration::ZERO)
        .await
        .unwrap();
    let error = backend
        .publish(&queue.job("too many"), None)
        .await
        .unwrap_err();
    assert!(error.to_string().contains("refused a message"), "{error}");
}
