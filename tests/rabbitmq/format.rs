//! Version 1 of the message format and version 2 of the topology, as another client sees and writes them.
//! What users have left in a broker depends on these values: add tests here, and change none.

use std::time::Duration;

use lapin::types::AMQPValue::{self, FieldArray, LongInt, LongLongInt};
use lapin::{BasicProperties, ExchangeKind};
use membroker::{Backend, Envelope, Uuid};

use crate::support::*;

const ID: &str = "0e7a3c52-6f0b-4d5e-9a41-2b8c7d1f3e60";

fn sample(queue: &Queue) -> Envelope {
    let mut job = queue
        .job("body")
        .with_priority(4)
        .with_header("tenant", "7")
        .with_header("CC", "ada");
    (job.id, job.attempt, job.deferrals) = (ID.parse().unwrap(), 3, 2);
    job
}

fn sample_properties(more: &[(&str, AMQPValue)]) -> BasicProperties {
    let headers = [
        ("membroker-format", LongLongInt(1)),
        ("membroker-attempt", LongLongInt(3)),
        ("membroker-deferrals", LongLongInt(2)),
        (
            "membroker-headers",
            FieldArray(vec![text("CC"), text("ada")].into()),
        ),
        ("tenant", text("7")),
    ];
    let properties = BasicProperties::default()
        .with_message_id(ID.into())
        .with_priority(4);
    properties
        .with_delivery_mode(2)
        .with_headers(table(&[&headers, more].concat()))
}

#[tokio::test]
#[ignore = "needs RabbitMQ"]
async fn messages_and_dead_letters_are_written_and_read_in_version_1() {
    let backend = connect().await;
    let queue = Queue::declared(&backend).await;
    backend.publish(&sample(&queue), None).await.unwrap();
    let written = get(&queue.0).await;
    assert_eq!(
        (&written.data[..], written.properties),
        (&b"body"[..], sample_properties(&[]))
    );

    send("", &queue.0, sample_properties(&[])).await;
    let delivery = next(&mut backend.consume(&queue.config()).await.unwrap()).await;
    assert_eq!(delivery.envelope(), &sample(&queue));

    delivery.dead_letter("why").await.unwrap();
    let dead_queue = format!("membroker.dead.{}", queue.0);
    let dead_letter = sample_properties(&[("membroker-reason", text("why"))]);
    assert_eq!(get(&dead_queue).await.properties, dead_letter);
    send("", &dead_queue, dead_letter).await;
    assert_eq!(
        backend.dead_letters(&queue.0).await.unwrap(),
        [(sample(&queue), "why".into())]
    );
}

#[tokio::test]
#[ignore = "needs RabbitMQ"]
async fn the_topology_is_version_2_and_carries_a_message_that_another_client_delays() {
    let backend = connect().await;
    let queue = Queue::declared(&backend).await;
    let mut stream = backend.consume(&queue.config()).await.unwrap();
    let delay = Duration::from_millis(255);
    backend.defer(&sample(&queue), delay).await.unwrap();
    next(&mut stream).await.ack().await.unwrap();

    let channel = other_client().await;
    let quorum = ("x-queue-type", text("quorum"));
    assert_queue(&channel, &queue.0, &[("x-max-priority", LongInt(10))]).await;
    let orphans = [quorum.clone(), ("x-delivery-limit", LongLongInt(i64::MAX))];
    assert_queue(&channel, "membroker.delay.v2.orphans", &orphans).await;
    let mut below = "membroker.delay.v2.exit".to_owned();
    assert_exchange(
        &channel,
        &below,
        ExchangeKind::Direct,
        "membroker.delay.v2.orphans",
    )
    .await;
    for n in 0..8 {
        let arguments = [
            quorum.clone(),
            ("x-dead-letter-strategy", text("at-least-once")),
            ("x-overflow", text("reject-publish")),
            ("x-message-ttl", LongLongInt(1 << n)),
            ("x-dead-letter-exchange", text(&below)),
        ];
        assert_queue(
            &channel,
            &format!("membroker.delay.v2.p4.{n:02}"),
            &arguments,
        )
        .await;
        let exchange = format!("membroker.delay.v2.{n:02}");
        assert_exchange(&channel, &exchange, ExchangeKind::Headers, &below).await;
        below = exchange;
    }

    let stops = [
        ("membroker-delay-7", text("p4")),
        ("membroker-delay-6", text("p4")),
    ];
    let start = std::time::Instant::now();
    send("membroker.delay.v2.07", &queue.0, sample_properties(&stops)).await;
    assert_eq!(next(&mut stream).await.envelope(), &sample(&queue));
    assert!(start.elapsed() >= Duration::from_millis(128 + 64));
}

#[tokio::test]
#[ignore = "needs RabbitMQ"]
async fn a_plain_message_from_another_client_is_delivered_with_defaults() {
    let backend = connect().await;
    let queue = Queue::declared(&backend).await;
    let mut stream = backend.consume(&queue.config()).await.unwrap();
    let mut expected = queue.job("body");

    send("", &queue.0, BasicProperties::default()).await;
    let bare = next(&mut stream).await;
    expected.id = bare.envelope().id;
    assert_eq!(bare.envelope(), &expected);

    let headers = table(&[
        ("x-request-id", text("r1")),
        ("count", LongInt(-5)),
        ("nested", AMQPValue::FieldTable(table(&[]))),
        ("membroker-attempt", LongInt(-1)),
    ]);
    let properties = BasicProperties::default().with_message_id("order-17".into());
    send("", &queue.0, properties.with_headers(headers)).await;
    expected.id = Uuid::new_v5(&Uuid::NAMESPACE_OID, b"order-17");
    let expected = expected
        .with_header("x-request-id", "r1")
        .with_header("count", "-5");
    assert_eq!(next(&mut stream).await.envelope(), &expected);
}

#[tokio::test]
#[ignore = "needs RabbitMQ"]
async fn the_largest_escaped_headers_fit_a_frame_and_larger_foreign_ones_are_not_lost() {
    let backend = connect().await;
    let queue = Queue::declared(&backend).await;
    let mut stream = backend.consume(&queue.config()).await.unwrap();
    let ascii = |n: u32| char::from_u32(1 + n % 127).unwrap();
    let names = (0..7_281).map(|n| format!("\0{}{}", ascii(n), ascii(n / 127)));
    let crowded = names.fold(queue.job(""), |job, name| job.with_header(name, ""));
    backend
        .defer(&crowded, Duration::from_millis(255))
        .await
        .unwrap();
    let delivery = next(&mut stream).await;
    assert!(delivery.envelope() == &crowded);
    delivery.dead_letter(&"r".repeat(5_000)).await.unwrap();

    let huge = table(&[("huge", text(&"x".repeat(130_000)))]);
    send("", &queue.0, BasicProperties::default().with_headers(huge)).await;
    let delivery = next(&mut stream).await;
    delivery.dead_letter(&"r".repeat(5_000)).await.unwrap();
    let letters = backend.dead_letters(&queue.0).await.unwrap();
    assert!(letters[0].0 == crowded);
    let (job, reason) = &letters[1];
    assert_eq!((payload(job), job.headers.len()), ("body", 0));
    assert!(reason.ends_with("rrr (1 header left out, too large for a frame: huge)"));
}

#[tokio::test]
#[ignore = "needs RabbitMQ"]
async fn a_delayed_job_above_its_queues_maximum_has_its_priority_in_a_header() {
    let backend = connect().await;
    let queue = Queue::declared(&backend).await;
    for (priority, property, header) in [(10, 10, None), (31, 10, Some(31)), (32, 32, None)] {
        let job = queue.job("").with_priority(priority);
        backend.defer(&job, Duration::from_millis(1)).await.unwrap();
        queue.comes_to_rest(1).await;
        let written = get(&queue.0).await.properties;
        assert_eq!(*written.priority(), Some(property));
        let headers = written.headers().as_ref().unwrap().inner();
        assert_eq!(
            headers.get("membroker-priority"),
            header.map(LongLongInt).as_ref()
        );
    }
}
