use membroker::{Backend, Envelope, Error, MemoryBackend, QueueConfig, Result};

use crate::support::*;

const MIB: usize = 1024 * 1024;

#[track_caller]
fn assert_invalid<T>(outcome: Result<T>, parts: &[&str]) {
    match outcome.map(drop) {
        Err(Error::Invalid(text)) => assert_mentions(text, parts),
        other => panic!("expected Invalid, got {other:?}"),
    }
}

#[tokio::test]
async fn a_bad_queue_name_is_refused_by_every_call_and_changes_nothing() {
    let backend = MemoryBackend::new();
    for (name, parts) in [
        (String::new(), ["0 bytes", "1 to 200"]),
        ("é".repeat(100) + "x", ["201 bytes", "1 to 200"]),
        ("a\nb".into(), ["`a\\nb`", "control character"]),
        ("a\u{85}".into(), ["`a\\u{85}`", "control character"]),
        ("amq.x".into(), ["`amq.x`", "reserved"]),
        ("membroker.x".into(), ["`membroker.x`", "reserved"]),
    ] {
        let (config, envelope) = (QueueConfig::new(&name), Envelope::new(&name, ""));
        assert_invalid(backend.consume(&config).await, &parts);
        assert_invalid(
            backend.declare(&[QueueConfig::new("good"), config]).await,
            &parts,
        );
        assert_invalid(backend.publish(&envelope, None).await, &parts);
        assert_invalid(backend.defer(&envelope, SECOND).await, &parts);
    }
    assert!(backend.queue_names().is_empty() && backend.history().is_empty());
}

#[tokio::test]
async fn an_envelope_one_past_a_limit_is_refused_with_the_value_and_the_limit() {
    let backend = MemoryBackend::new();
    let two_headers = job("")
        .with_header("a", "")
        .with_header("b", "x".repeat(65_523));
    for (envelope, parts) in [
        (
            job("").with_payload(vec![0; 16 * MIB + 1]),
            ["16777217", "16777216"],
        ),
        (job("").with_header("", "x"), ["0 bytes", "1 to 255"]),
        (
            job("").with_header("x".repeat(256), ""),
            ["256 bytes", "1 to 255"],
        ),
        (two_headers, ["65537", "65536"]),
    ] {
        assert_invalid(backend.publish(&envelope, None).await, &parts);
    }
    assert!(backend.queue_names().is_empty());
}

#[tokio::test]
async fn an_envelope_at_every_limit_is_accepted() {
    let backend = MemoryBackend::new();
    let name = "é".repeat(100);
    let envelope = Envelope::new(&name, "")
        .with_payload(vec![0; 16 * MIB])
        .with_header("x".repeat(255), "y".repeat(65_536 - 255 - 6));
    backend.publish(&envelope, None).await.unwrap();
    assert_eq!(backend.pending(&name), 1);
    for name in ["amq", "membroker", "my.amq.q", " "] {
        QueueConfig::new(name).validate().unwrap();
    }
}

#[tokio::test]
async fn the_headers_that_a_job_came_with_do_not_count_against_its_retry() {
    let backend = manual().build();
    let full = job("a").with_header("big", "x".repeat(64 * 1024 - 9));
    backend.publish(&full, None).await.unwrap();
    let mut stream = consume(&backend, 1).await;

    let marked = full.next_attempt().with_header("more", "1");
    assert!(marked.validate().is_err());
    next(&mut stream)
        .await
        .retry(marked.clone(), std::time::Duration::ZERO)
        .await
        .unwrap();
    assert_eq!(next(&mut stream).await.envelope(), &marked);
}
