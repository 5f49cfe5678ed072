//! Jobs that other clients have published.

use std::time::Duration;

use lapin::BasicProperties;
use lapin::types::AMQPValue::{self, ByteArray, LongInt};
use membroker::{Admin, Backend, Error, Select};

use crate::support::*;

const DELAY: Duration = Duration::from_millis(3);

fn rich_headers() -> [(&'static str, AMQPValue); 5] {
    [
        ("binary", ByteArray(vec![0xff, 0, 0xfe].into())),
        ("latin-1", AMQPValue::LongString(vec![0xe9].into())),
        ("count", LongInt(-5)),
        ("nested", AMQPValue::FieldTable(table(&[("a", LongInt(1))]))),
        ("x-request-id", text("r1")),
    ]
}

fn rich_properties() -> BasicProperties {
    BasicProperties::default()
        .with_message_id("order-17".into())
        .with_content_type("application/json".into())
        .with_content_encoding("gzip".into())
        .with_correlation_id("c-9".into())
        .with_reply_to("answers".into())
        .with_type("order".into())
        .with_app_id("shop".into())
        .with_timestamp(1_700_000_000)
        .with_priority(2)
        .with_delivery_mode(2)
}

#[tokio::test]
#[ignore = "needs RabbitMQ"]
async fn a_job_keeps_its_properties_through_retries_a_dead_letter_and_a_redrive() {
    let backend = connect().await;
    let queue = Queue::declared(&backend).await;
    let sent = rich_properties().with_headers(table(&rich_headers()));
    send("", &queue.0, sent.with_expiration("600000".into())).await;
    let mut stream = backend.consume(&queue.config()).await.unwrap();
    let mut delivery = next(&mut stream).await;
    let first = delivery.envelope().clone();
    for _ in 0..2 {
        let expected = delivery.envelope().next_attempt();
        delivery.retry_after(DELAY).await.unwrap();
        delivery = next(&mut stream).await;
        assert_eq!(delivery.envelope(), &expected);
    }
    drop(stream);
    delivery.dead_letter("no").await.unwrap();
    assert_eq!(
        backend
            .redrive(&queue.0, Select::Id(first.id))
            .await
            .unwrap(),
        1
    );

    let came = get(&queue.0).await.properties;
    let headers = came.headers().clone().unwrap();
    for (name, value) in rich_headers() {
        assert_eq!(headers.inner().get(name), Some(&value), "{name}");
    }
    assert!(!headers.contains_key("x-death") && !headers.contains_key("membroker-reason"));
    assert_eq!(came, rich_properties().with_headers(headers));
}

#[tokio::test]
#[ignore = "needs RabbitMQ"]
async fn a_successor_has_the_headers_it_was_given_and_another_job_inherits_nothing() {
    let backend = connect().await;
    let (queue, target) = (
        Queue::declared(&backend).await,
        Queue::declared(&backend).await,
    );
    let mut stream = backend.consume(&queue.config()).await.unwrap();
    let mut take = async || {
        send(
            "",
            &queue.0,
            rich_properties().with_headers(table(&rich_headers())),
        )
        .await;
        next(&mut stream).await
    };

    let delivery = take().await;
    let mut edited = delivery.envelope().clone().with_header("count", "6");
    edited.headers.remove("binary");
    edited.queue = target.0.clone();
    delivery.retry(edited, Duration::ZERO).await.unwrap();
    let headers = get(&target.0).await.properties.headers().clone().unwrap();
    assert_eq!(headers.inner().get("count"), Some(&text("6")));
    assert!(!headers.contains_key("binary") && headers.contains_key("nested"));

    take()
        .await
        .retry(target.job(""), Duration::ZERO)
        .await
        .unwrap();
    assert_eq!(get(&target.0).await.properties.content_type(), &None);
}

#[tokio::test]
#[ignore = "needs RabbitMQ"]
async fn a_delivered_header_over_the_limit_can_be_retried_but_not_added() {
    let backend = connect().await;
    let queue = Queue::declared(&backend).await;
    let mut stream = backend.consume(&queue.config()).await.unwrap();
    for name in ["large", "x-large"] {
        let value = "v".repeat(66_000);
        let headers = table(&[(name, text(&value))]);
        send("", &queue.0, rich_properties().with_headers(headers)).await;
        let delivery = next(&mut stream).await;
        let swollen = delivery.envelope().clone().with_header("more", &value);
        let outcome = delivery.retry(swollen, DELAY).await;
        assert!(matches!(outcome, Err(Error::Invalid(_))));

        next(&mut stream).await.retry_after(DELAY).await.unwrap();
        next(&mut stream).await.dead_letter("no").await.unwrap();
        let (job, reason) = backend.dead_letters(&queue.0).await.unwrap().pop().unwrap();
        assert!(job.headers[name] == value && job.attempt == 2 && reason == "no");
    }
}

#[tokio::test]
#[ignore = "needs RabbitMQ"]
async fn a_header_that_a_retry_had_to_leave_out_is_named_in_the_reason() {
    let backend = connect().await;
    let queue = Queue::declared(&backend).await;
    let headers = table(&[
        ("huge", text(&"v".repeat(130_500))),
        ("small", text("kept")),
    ]);
    send(
        "",
        &queue.0,
        BasicProperties::default().with_headers(headers),
    )
    .await;
    let mut stream = backend.consume(&queue.config()).await.unwrap();
    next(&mut stream).await.retry_after(DELAY).await.unwrap();
    next(&mut stream).await.dead_letter("no").await.unwrap();
    let (job, reason) = backend.dead_letters(&queue.0).await.unwrap().remove(0);
    assert_eq!(Vec::from_iter(job.headers.into_keys()), ["small"]);
    assert_eq!(
        reason,
        "no (1 header left out, too large for a frame: huge)"
    );
}
