//! Quorum queues.

use std::time::Duration;

use futures::StreamExt;
use lapin::options::BasicNackOptions;
use lapin::types::AMQPValue::LongLongInt;
use membroker::{
    Admin, Backend, DeliveryStream, Envelope, Error, QueueConfig, RabbitMqBackend, Result, Select,
    async_trait,
};

use crate::harness::{RabbitMq, assert_conforms};
use crate::support::*;

/// The cases that need priorities, or a requeued message to regain its very place.
const DIFFERENCES: &[&str] = &[
    "higher_priorities_go_first_and_ties_keep_their_order",
    "each_priority_up_to_the_maximum_is_its_own_level",
    "the_highest_priority_goes_before_low_ones",
    "released_messages_are_ordered_like_plain_ones",
    "requeued_messages_regain_their_places",
];

/// Makes every queue a replicated one.
struct Replicating(RabbitMqBackend);

#[async_trait]
impl Backend for Replicating {
    async fn declare(&self, queues: &[QueueConfig]) -> Result<()> {
        let queues = Vec::from_iter(queues.iter().cloned().map(QueueConfig::replicated));
        self.0.declare(&queues).await
    }

    async fn publish(&self, envelope: &Envelope, delay: Option<Duration>) -> Result<()> {
        self.0.publish(envelope, delay).await
    }

    async fn defer(&self, envelope: &Envelope, delay: Duration) -> Result<()> {
        self.0.defer(envelope, delay).await
    }

    async fn consume(&self, queue: &QueueConfig) -> Result<DeliveryStream> {
        self.0.consume(&queue.clone().replicated()).await
    }

    async fn close(&self) -> Result<()> {
        self.0.close().await
    }
}

#[tokio::test]
#[ignore = "needs RabbitMQ"]
async fn the_conformance_suite_passes_apart_from_the_listed_differences() {
    let fresh = async || {
        let harness = RabbitMq::at_amqp_url().await;
        harness.wrapped(|backend| Box::new(Replicating(backend)))
    };
    assert_conforms(fresh, DIFFERENCES).await;
}

#[tokio::test]
#[ignore = "needs RabbitMQ"]
async fn no_number_of_requeues_or_reads_destroys_a_job() {
    let backend = connect().await;
    let queue = Queue::replicated(&backend).await;
    let (mut stream, mut delivery) = queue.take_one(&backend).await;
    let job = delivery.envelope().clone();
    for _ in 0..1_000 {
        delivery.requeue().await.unwrap();
        delivery = next(&mut stream).await;
    }
    delivery.dead_letter("no").await.unwrap();
    for _ in 0..100 {
        let letters = backend.list_dead_letters(&queue.0, 5).await.unwrap();
        assert_eq!(letters, [(job.clone(), "no".into())]);
    }
}

#[tokio::test]
#[ignore = "needs RabbitMQ"]
async fn the_queue_and_its_dead_letters_are_quorum_queues_even_if_those_were_deleted() {
    let (backend, operator) = (connect().await, other_client().await);
    let queue = Queue::replicated(&backend).await;
    let dead_letters = format!("membroker.dead.{}", queue.0);
    let quorum = [
        ("x-queue-type", text("quorum")),
        ("x-delivery-limit", LongLongInt(i64::MAX)),
    ];
    assert_queue(&operator, &queue.0, &quorum).await;
    assert_queue(&operator, &dead_letters, &quorum).await;

    let delete = operator.queue_delete(dead_letters.as_str().into(), Default::default());
    delete.await.unwrap();
    queue.fill_dead_letters(&backend, 1).await;
    assert_queue(&operator, &dead_letters, &quorum).await;
}

#[tokio::test]
#[ignore = "needs RabbitMQ"]
async fn priorities_and_a_change_of_type_are_invalid() {
    let backend = connect().await;
    let (classic, quorum) = (
        Queue::declared(&backend).await,
        Queue::replicated(&backend).await,
    );
    let new = Queue::undeclared();
    for config in [
        new.config().replicated().with_max_priority(1),
        classic.config().replicated(),
        quorum.config().with_max_priority(0),
    ] {
        let outcome = backend.declare(&[config]).await;
        assert!(matches!(outcome, Err(Error::Invalid(text)) if text.contains("replicated")));
    }
}

#[tokio::test]
#[ignore = "needs RabbitMQ"]
async fn a_classic_dead_letter_queue_that_was_left_behind_stops_no_replicated_queue() {
    let (backend, operator) = (connect().await, other_client().await);
    let queue = Queue::declared(&backend).await;
    let delete = operator.queue_delete(queue.0.as_str().into(), Default::default());
    delete.await.unwrap();
    let gone = backend.dead_letters(&queue.0).await;
    assert!(matches!(gone, Err(Error::UnknownQueue(_))), "{gone:?}");
    let replicated = queue.config().replicated();
    backend.declare(&[replicated]).await.unwrap();
    queue.fill_dead_letters(&backend, 1).await;
    assert_eq!(backend.depth(&queue.0).await.unwrap().dead_letters, 1);
}

/// It is how a reader of dead letters knows which must go back together.
#[tokio::test]
#[ignore = "needs RabbitMQ"]
async fn the_broker_counts_a_nack_in_a_header_that_the_backend_knows() {
    let (backend, other) = (connect().await, other_client().await);
    let queue = Queue::replicated(&backend).await;
    backend.publish(&queue.job(""), None).await.unwrap();
    for nacks in 0..2 {
        let get = other.basic_get(queue.0.as_str().into(), Default::default());
        let message = get.await.unwrap().unwrap();
        let headers = message.properties.headers().clone().unwrap();
        let counts = ["x-delivery-count", "x-acquired-count"]
            .map(|name| (headers.inner().get(name)).map(|count| count.as_long_long_int().unwrap()));
        println!("after {nacks} nacks: {counts:?}");
        assert_eq!(counts.iter().flatten().max().unwrap_or(&0), &nacks);
        let requeue = BasicNackOptions {
            requeue: true,
            multiple: false,
        };
        message.nack(requeue).await.unwrap();
    }
}

/// As `consumer_timeout` does from RabbitMQ 4.3 on, by its source.
#[tokio::test]
#[ignore = "needs RabbitMQ"]
async fn when_the_broker_cancels_a_consumer_a_late_ack_fails_and_no_unread_job_is_yielded() {
    let (backend, proxy) = connect_through_proxy("").await;
    let queue = Queue::replicated(&backend).await;
    let (mut stream, held) = queue.take_one(&backend).await;
    backend.publish(&queue.job("unread"), None).await.unwrap();
    eventually(async || proxy.has_passed_on(b"unread")).await;

    proxy.cancel_consumer();
    assert!(matches!(held.ack().await, Err(Error::Disconnected)));
    let last = in_time(stream.next()).await;
    assert!(matches!(last, Some(Err(Error::Disconnected))), "{last:?}");
    let mut stream = backend.consume(&queue.config()).await.unwrap();
    while payload(next(&mut stream).await.envelope()) != "unread" {}
}

/// On 4.3 such a message has priority 4, so one at 0 would wait behind all of them.
#[tokio::test]
#[ignore = "needs RabbitMQ"]
async fn jobs_are_first_in_first_out_and_sorted_like_another_clients_that_have_no_priority() {
    let backend = connect().await;
    let queue = Queue::replicated(&backend).await;
    let jobs = [0, 255, 3, 9].map(|priority| queue.job("").with_priority(priority));
    for job in &jobs {
        backend.publish(job, None).await.unwrap();
    }
    let mut stream = backend.consume(&queue.config().replicated()).await.unwrap();
    for job in &jobs {
        let delivery = next(&mut stream).await;
        assert_eq!(delivery.envelope(), job);
        delivery.dead_letter("no").await.unwrap();
    }
    drop(stream);

    backend.redrive(&queue.0, Select::Oldest(1)).await.unwrap();
    backend.publish(&jobs[0], None).await.unwrap();
    backend
        .defer(&jobs[1], Duration::from_millis(1))
        .await
        .unwrap();
    for _ in 0..3 {
        assert_eq!(*get(&queue.0).await.properties.priority(), Some(4));
    }
}
