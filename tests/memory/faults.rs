//! Injected faults and outages.

use futures::StreamExt;
use membroker::EventKind::*;
use membroker::{
    Backend, Envelope, Error, Fault, InjectedFault, MemoryBackend, Op, QueueConfig, Result,
};

use crate::support::*;

fn is_injected<T>(outcome: Result<T>) -> bool {
    matches!(outcome, Err(Error::Backend(source)) if source.is::<InjectedFault>())
}

/// The counts of `q` that are not zero.
fn counts(backend: &MemoryBackend) -> String {
    let stats = backend.stats("q");
    let all = [
        ("pending", stats.pending),
        ("in flight", stats.in_flight),
        ("delayed", stats.delayed),
        ("deferred", stats.deferred),
        ("acked", stats.acked),
        ("dead", stats.dead_lettered),
        ("abandoned", stats.abandoned),
    ];
    let present = all.into_iter().filter(|(_, count)| *count > 0);
    let present: Vec<_> = present
        .map(|(name, count)| format!("{count} {name}"))
        .collect();
    present.join(", ")
}

/// `x` for each of `calls` publishes that fails, and `.` for each that does not.
async fn publish_pattern(backend: &MemoryBackend, calls: usize) -> String {
    let mut pattern = String::new();
    for _ in 0..calls {
        let failed = is_injected(backend.publish(&job(""), None).await);
        pattern.push(if failed { 'x' } else { '.' });
    }
    pattern
}

#[tokio::test]
async fn each_settle_fails_in_each_mode() {
    let no_effect: fn(Fault) -> Fault = |fault| fault;
    let (after_effect, before_ack) = (Fault::after_effect, Fault::before_ack);
    for (op, mode, expected, events) in [
        (Op::Ack, no_effect, "1 pending", &[Faulted, Requeued][..]),
        (Op::Ack, after_effect, "1 acked", &[Succeeded, Faulted]),
        (Op::Requeue, no_effect, "1 pending", &[Faulted, Requeued]),
        (Op::Requeue, after_effect, "1 pending", &[Requeued, Faulted]),
        (Op::Retry, no_effect, "1 pending", &[Faulted, Requeued]),
        (
            Op::Retry,
            before_ack,
            "1 pending, 1 delayed",
            &[Faulted, Requeued],
        ),
        (
            Op::Retry,
            after_effect,
            "1 delayed, 1 acked",
            &[Retried, Faulted],
        ),
        (Op::Defer, no_effect, "1 pending", &[Faulted, Requeued]),
        (
            Op::Defer,
            before_ack,
            "1 pending, 1 deferred",
            &[Faulted, Requeued],
        ),
        (
            Op::Defer,
            after_effect,
            "1 deferred, 1 acked",
            &[Deferred, Faulted],
        ),
        (Op::DeadLetter, no_effect, "1 pending", &[Faulted, Requeued]),
        (
            Op::DeadLetter,
            before_ack,
            "1 pending, 1 dead",
            &[DeadLettered, Faulted, Requeued],
        ),
        (
            Op::DeadLetter,
            after_effect,
            "1 dead",
            &[DeadLettered, Faulted],
        ),
    ] {
        let backend = manual().build();
        let fault = mode(Fault::on(op));
        println!("{fault:?}");
        backend.inject(fault);
        let (_, delivery) = take_one(&backend).await;
        let settle = match op {
            Op::Ack => delivery.ack(),
            Op::Retry => delivery.retry_after(HOUR),
            Op::Defer => delivery.defer_for(HOUR),
            Op::DeadLetter => delivery.dead_letter("no"),
            _ => delivery.requeue(),
        };
        assert!(is_injected(settle.await));
        assert_eq!(counts(&backend), expected);
        assert_eq!(kinds(&backend)[2..], *events);
    }
}

#[tokio::test]
async fn each_call_on_the_backend_fails_with_no_effect() {
    let backend = manual().build();
    for op in [Op::Declare, Op::Publish, Op::Defer, Op::Consume] {
        backend.inject(Fault::on(op));
    }
    let error = backend
        .consume(&QueueConfig::new("q"))
        .await
        .map(drop)
        .unwrap_err();
    assert_eq!(
        error.to_string(),
        "backend failed: injected fault on Consume, no effect"
    );
    assert!(is_injected(backend.defer(&job(""), HOUR).await));
    assert!(is_injected(backend.publish(&job(""), Some(HOUR)).await));
    assert!(is_injected(backend.declare(&[QueueConfig::new("q")]).await));
    assert!(backend.queue_names().is_empty());
    assert_eq!(kinds(&backend), [Faulted, Faulted]);
}

#[tokio::test]
async fn each_call_on_the_backend_fails_after_its_effect() {
    let backend = manual().strict().build();
    for op in [Op::Declare, Op::Publish, Op::Defer, Op::Consume] {
        backend.inject(Fault::on(op).after_effect());
    }
    assert!(is_injected(backend.declare(&[QueueConfig::new("q")]).await));
    assert!(is_injected(backend.publish(&job("a"), None).await));
    assert!(is_injected(backend.defer(&job("b"), HOUR).await));
    assert!(is_injected(backend.consume(&QueueConfig::new("q")).await));

    assert_eq!(counts(&backend), "1 pending, 1 deferred");
    assert_eq!(texts(backend.published("q")), ["a", "b"]);
    assert_eq!(marks(&ready(&mut consume(&backend, 1).await)), ["a*"]);
}

#[tokio::test]
async fn before_ack_passes_over_a_defer_that_has_no_ack() {
    let backend = manual().build();
    backend.inject(Fault::on(Op::Defer).before_ack());
    backend.defer(&job("held"), HOUR).await.unwrap();
    assert!(is_injected(
        take_one(&backend).await.1.defer_for(HOUR).await
    ));
}

#[tokio::test]
async fn a_job_whose_ack_fails_once_comes_again_and_succeeds_once() {
    let backend = MemoryBackend::new();
    backend.inject(Fault::on(Op::Ack));
    let (mut stream, delivery) = take_one(&backend).await;
    assert!(is_injected(delivery.ack().await));
    let again = next(&mut stream).await;
    assert!(again.redelivered());
    again.ack().await.unwrap();
    assert_eq!(texts(backend.succeeded("q")), ["a"]);
}

#[tokio::test]
async fn skip_and_times_choose_the_calls_and_faults_count_them_independently() {
    let on = || Fault::on(Op::Publish);
    for (faults, pattern) in [
        (vec![on().skip(1).times(2)], ".xx..."),
        (vec![on(), on()], "xx...."),
        (vec![on().skip(1), on().skip(3)], ".x.x.."),
        (vec![on().randomly(1.0, 0).skip(2)], "..xxxx"),
        (vec![on().randomly(1.0, 0).times(2)], "xx...."),
        (vec![on().randomly(0.0, 0)], "......"),
    ] {
        let backend = manual().build();
        faults.into_iter().for_each(|fault| backend.inject(fault));
        assert_eq!(publish_pattern(&backend, 6).await, pattern);
    }
}

#[tokio::test]
async fn a_queue_filter_matches_the_original_of_a_settle_and_any_queue_of_a_declare() {
    let backend = manual().build();
    for op in [Op::Publish, Op::Retry, Op::Declare] {
        backend.inject(Fault::on(op).queue("other"));
    }
    declare(&backend, "q").await;
    let (mut stream, delivery) = take_one(&backend).await;
    delivery
        .retry(Envelope::new("other", ""), HOUR)
        .await
        .unwrap();
    assert!(is_injected(
        backend.publish(&Envelope::new("other", ""), None).await
    ));
    assert!(is_injected(
        backend.declare(&["q", "other"].map(QueueConfig::new)).await
    ));

    backend.inject(Fault::on(Op::Retry).queue("q"));
    publish(&backend, &["b"]).await;
    assert!(is_injected(
        next(&mut stream)
            .await
            .retry(Envelope::new("third", ""), HOUR)
            .await
    ));
}

/// Computed apart from the library, from the published SplitMix64. It must never change.
#[tokio::test]
async fn a_seed_gives_the_same_faults_for_ever_until_they_are_cleared() {
    let backend = manual().build();
    backend.inject(Fault::on(Op::Publish).randomly(0.3, 42));
    assert_eq!(
        publish_pattern(&backend, 64).await,
        ".xx.x.x...x....xx.x..x..xx..........xx.x.xx...xx...xx.x....xx..x"
    );
    backend.clear_faults();
    assert_eq!(publish_pattern(&backend, 20).await, ".".repeat(20));
}

#[tokio::test]
async fn a_call_fails_exactly_when_its_roll_is_below_the_probability() {
    const FIRST_ROLL_OF_SEED_42: u64 = 6_679_422_623_415_661;
    for (above, pattern) in [(0, "."), (1, "x")] {
        let probability = (FIRST_ROLL_OF_SEED_42 + above) as f64 / 2f64.powi(53);
        let backend = manual().build();
        backend.inject(Fault::on(Op::Publish).randomly(probability, 42));
        assert_eq!(publish_pattern(&backend, 1).await, pattern);
    }
}

#[test]
fn a_fault_that_makes_no_sense_panics_and_says_why() {
    let on = Fault::on;
    for probability in [-0.1, 1.5, f64::NAN] {
        let text = panic_text(|| on(Op::Ack).randomly(probability, 0));
        assert_mentions(text, &["between 0 and 1", &probability.to_string()]);
    }
    for op in [Op::Declare, Op::Publish, Op::Consume, Op::Ack, Op::Requeue] {
        assert_mentions(
            panic_text(|| on(op).before_ack()),
            &["before_ack", &format!("{op:?}")],
        );
    }
    assert_mentions(
        panic_text(|| on(Op::Retry).before_ack().after_effect()),
        &["both"],
    );
    assert_mentions(panic_text(|| on(Op::Ack).times(0)), &["`times` is 0"]);
    assert_mentions(
        panic_text(|| on(Op::Ack).queue("")),
        &["never fire", "0 bytes"],
    );
}

#[tokio::test]
async fn an_outage_ends_streams_with_one_error_and_puts_back_all_in_flight() {
    let backend = manual().build();
    publish(&backend, &["a", "b", "c"]).await;
    let mut stream = consume(&backend, 2).await;
    let taken = next(&mut stream).await;
    drop(backend.outage());

    assert!(matches!(
        stream.next().await,
        Some(Err(Error::Disconnected))
    ));
    assert!(stream.next().await.is_none());
    let again = ready(&mut consume(&backend, 0).await);
    assert_eq!(marks(&again), ["a*", "b*", "c"]);
    assert!(matches!(taken.ack().await, Err(Error::Disconnected)));
    assert_eq!(counts(&backend), "3 in flight");
}

#[tokio::test]
async fn during_an_outage_calls_fail_and_delays_run_until_the_last_guard_is_dropped() {
    let backend = manual().build();
    publish_after(&backend, "a", HOUR).await;
    let (outer, inner) = (backend.outage(), backend.outage());
    assert_eq!(format!("{outer:?}"), "Outage { .. }");
    drop(outer);
    for outcome in [
        backend.declare(&[]).await,
        backend.publish(&job(""), None).await,
        backend.defer(&job(""), HOUR).await,
        backend.consume(&QueueConfig::new("q")).await.map(drop),
    ] {
        assert!(matches!(outcome, Err(Error::Disconnected)));
    }
    backend.advance(HOUR);
    assert_eq!(counts(&backend), "1 pending");
    drop(inner);
    publish(&backend, &["b"]).await;
}

#[tokio::test]
async fn errors_come_in_a_fixed_order_and_only_the_last_uses_up_a_fault() {
    let backend = manual().strict().build();
    declare(&backend, "q").await;
    let (_stream, lost) = take_one(&backend).await;
    backend.inject(Fault::on(Op::Publish));
    let unknown = Envelope::new("unknown", "");
    let invalid = unknown.clone().with_header("", "");

    let outage = backend.outage();
    assert!(matches!(
        backend.publish(&invalid, None).await,
        Err(Error::Disconnected)
    ));
    drop(outage);
    assert!(matches!(
        backend.publish(&invalid, None).await,
        Err(Error::Invalid(_))
    ));
    assert!(matches!(
        backend.publish(&unknown, None).await,
        Err(Error::UnknownQueue(_))
    ));
    assert_eq!(publish_pattern(&backend, 2).await, "x.");

    let _outage = backend.outage();
    backend.close().await.unwrap();
    assert!(matches!(
        backend.publish(&invalid, None).await,
        Err(Error::ShutDown)
    ));
    assert!(matches!(
        lost.retry(invalid, HOUR).await,
        Err(Error::Disconnected)
    ));
}

#[tokio::test]
async fn a_worker_that_reconnects_without_a_pause_lets_the_test_end_the_outage() {
    let backend = MemoryBackend::new();
    publish(&backend, &["a"]).await;
    let outage = backend.outage();
    let worker = backend.clone();
    tokio::spawn(async move {
        loop {
            if let Ok(mut stream) = worker.consume(&QueueConfig::new("q")).await {
                return next(&mut stream).await.ack().await.unwrap();
            }
        }
    });
    tokio::task::yield_now().await;
    drop(outage);
    backend.wait_idle().await.unwrap();
    assert_eq!(counts(&backend), "1 acked");
}
