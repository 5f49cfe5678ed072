//! The wording of `Stuck` and of `{:#?}`.

use std::time::Duration;

use membroker::{Backend, Delivery, Envelope, Fault, MemoryBackend, Op, QueueConfig, Uuid};

use crate::support::*;

fn impatient() -> MemoryBackend {
    manual().wait_timeout(5 * MILLI).build()
}

fn known_job(queue: &str, payload: impl AsRef<[u8]>) -> Envelope {
    let mut envelope = Envelope::new(queue, payload);
    envelope.id = Uuid::from_u128(0xabcd_0001 << 96);
    envelope
}

async fn why_not_idle(backend: &MemoryBackend) -> String {
    backend.wait_idle().await.unwrap_err().to_string()
}

#[tokio::test]
async fn stuck_has_the_counts_the_cause_and_an_aligned_timeline() {
    let backend = impatient();
    backend
        .publish(&known_job("q", r#"{"to":"ada"}"#), None)
        .await
        .unwrap();
    let mut stream = consume(&backend, 1).await;
    next(&mut stream)
        .await
        .retry_after(90 * SECOND)
        .await
        .unwrap();
    backend.advance(HOUR + 61_005 * MILLI);
    next(&mut stream)
        .await
        .dead_letter("gave up")
        .await
        .unwrap();
    backend
        .publish(&known_job("audit", "login"), None)
        .await
        .unwrap();

    let stuck = backend.wait_idle().await.unwrap_err();
    let expected = r#"wait_idle gave up after 5ms of real time.

  queue  consumers  pending  in flight  delayed  deferred  acked  succeeded  dead
  audit          0        1          0        0         0      0          0     0
  q              1        0          0        0         0      1          0     1

Likely cause: 1 pending on `audit`, which has no consumer.
Start a worker, see whether it has ended or panicked, or wait on other queues only.

Events:
  00:00:00.000  published      q      abcd0001 #1  {"to":"ada"}
  00:00:00.000  delivered      q      abcd0001 #1  {"to":"ada"}
  00:00:00.000  retried        q      abcd0001 #1  {"to":"ada"}  after 1m30s
  00:01:30.000  released       q      abcd0001 #2  {"to":"ada"}
  01:01:01.005  delivered      q      abcd0001 #2  {"to":"ada"}
  01:01:01.005  dead-lettered  q      abcd0001 #2  {"to":"ada"}  gave up
  01:01:01.005  published      audit  abcd0001 #1  login"#;
    assert_eq!(stuck.to_string(), expected);
    assert_eq!(format!("{stuck:?}"), expected);

    let sections: Vec<_> = expected.split("\n\n").collect();
    let unfinished = "Unfinished: 1 pending on `audit`, which has no consumer.";
    let headline = "MemoryBackend, open, 1h1m1.005s on its clock.";
    let overview = [headline, sections[1], unfinished, sections[3]].join("\n\n");
    assert_eq!(format!("{backend:#?}"), overview);
    assert_eq!(
        format!("{backend:?}"),
        r#"MemoryBackend { queues: ["audit", "q"], closed: false, .. }"#
    );
}

#[tokio::test]
async fn an_unused_backend_prints_as_such_open_or_closed() {
    let backend = impatient();
    let rest = "0s on its clock.\n\nThere are no queues.\n\nNo events.";
    assert_eq!(
        format!("{backend:#?}"),
        format!("MemoryBackend, open, {rest}")
    );
    backend.close().await.unwrap();
    assert_eq!(
        format!("{backend:#?}"),
        format!("MemoryBackend, closed, {rest}")
    );
}

#[tokio::test]
async fn a_consumer_that_does_not_poll_is_recognised() {
    let backend = impatient();
    let mut stream = consume(&backend, 2).await;
    publish(&backend, &["a", "b", "c", "d"]).await;
    let never = "Likely cause: 2 in flight on `q`, to a consumer that has never been polled.";
    assert_mentions(why_not_idle(&backend).await, &[never]);

    next(&mut stream).await.ack().await.unwrap();
    let no_longer =
        "Likely cause: 2 in flight on `q`, to a consumer that is no longer being polled.";
    assert_mentions(why_not_idle(&backend).await, &[no_longer]);
}

#[tokio::test]
async fn a_delivery_that_is_held_and_never_settled_is_recognised() {
    let backend = impatient();
    backend.publish(&known_job("q", "a"), None).await.unwrap();
    publish(&backend, &["b", "c", "d"]).await;
    let mut stream = consume(&backend, 0).await;
    backend.advance(HOUR);
    let _first = next(&mut stream).await;
    backend.advance(2 * SECOND);
    let cause = "Likely cause: abcd0001 #1 (a) on `q` was delivered 2s ago and never settled";
    assert_mentions(why_not_idle(&backend).await, &[&format!("{cause}.\n")]);

    let _others = [next(&mut stream).await, next(&mut stream).await];
    assert_mentions(
        why_not_idle(&backend).await,
        &[&format!("{cause}, with 2 others.\n")],
    );
}

#[tokio::test]
async fn a_retry_that_is_not_due_is_named_with_its_time() {
    let backend = MemoryBackend::builder().wait_timeout(5 * MILLI).build();
    backend.publish(&known_job("q", "a"), None).await.unwrap();
    let mut stream = consume(&backend, 1).await;
    next(&mut stream).await.retry_after(DAY).await.unwrap();
    let stuck = backend.wait_drained().await.unwrap_err();
    let cause = "Likely cause: the retry abcd0001 #2 (a) on `q` is due in 23h59m";
    assert_mentions(
        stuck,
        &["wait_drained gave up", cause, "use `manual_clock`"],
    );
}

#[tokio::test]
async fn other_delays_are_named_too() {
    let backend = impatient();
    backend
        .defer(&known_job("q", "a"), Duration::MAX)
        .await
        .unwrap();
    let stuck = backend.wait_drained().await.unwrap_err();
    assert_mentions(
        stuck,
        &[
            "the deferral abcd0001 #1 (a) on `q` is never due",
            "a  never due",
        ],
    );

    publish_after(&backend, "b", 2 * DAY).await;
    let stuck = backend.wait_until(|_| false).await.unwrap_err();
    assert_mentions(
        stuck,
        &[
            "wait_until gave",
            "the delayed message",
            "due in 2d.",
            "A manual clock",
        ],
    );
}

#[tokio::test]
async fn a_wait_blames_only_what_holds_it_up() {
    for manual_clock in [true, false] {
        let builder = MemoryBackend::builder().wait_timeout(5 * MILLI);
        let backend = if manual_clock {
            builder.manual_clock()
        } else {
            builder
        }
        .build();
        let _held = take_one(&backend).await;
        for (queue, delay) in [
            ("awaited", Some(DAY)),
            ("idle", Some(DAY)),
            ("unread", None),
        ] {
            backend
                .publish(&Envelope::new(queue, ""), delay)
                .await
                .unwrap();
        }

        let text = backend
            .wait_drained_on(&["awaited"])
            .await
            .unwrap_err()
            .to_string();
        assert_mentions(
            &text,
            &["wait_drained_on(`awaited`) gave up", "on `awaited` is due"],
        );
        assert!(
            !text.contains("`unread`") && !text.contains("`idle`"),
            "{text}"
        );
        assert_eq!(text.contains("never settled"), manual_clock, "{text}");

        let text = backend
            .wait_idle_on(&["unread", "idle"])
            .await
            .unwrap_err()
            .to_string();
        assert!(
            text.contains("no consumer") && !text.contains("Also:"),
            "{text}"
        );
    }
}

#[tokio::test]
async fn a_closed_backend_is_recognised() {
    let backend = impatient();
    publish(&backend, &["a"]).await;
    backend.close().await.unwrap();
    let parts = [
        "Likely cause: the backend is closed",
        "\nAlso: 1 pending on `q`",
    ];
    assert_mentions(why_not_idle(&backend).await, &parts);
}

#[tokio::test]
async fn a_condition_that_stays_false_is_recognised_and_lost_jobs_are_counted() {
    let backend = impatient();
    drop(take_one(&backend).await);
    let stuck = backend
        .wait_until(|backend| backend.stats("q").acked > 0)
        .await
        .unwrap_err();
    assert_mentions(
        stuck,
        &[
            "the condition is still false",
            "dead  abandoned\n",
            "dropped unsettled",
        ],
    );
}

/// The report of a wait during which one job is retried `retries` times and then perhaps acked.
async fn report_after_retries(retries: usize, finish: bool) -> String {
    let backend = impatient();
    let (mut stream, mut delivery) = take_one(&backend).await;
    let mut wait = Box::pin(backend.wait_until(|_| false));
    assert!(futures::poll!(&mut wait).is_pending());
    for _ in 0..retries {
        delivery.retry_after(Duration::ZERO).await.unwrap();
        delivery = next(&mut stream).await;
    }
    if finish {
        delivery.ack().await.unwrap();
    }
    wait.await.unwrap_err().to_string()
}

#[tokio::test]
async fn a_slow_endless_retry_is_recognised_at_the_time_out() {
    let parts = [
        "#25 (a) on `q` has come back 25 times",
        "endless retry",
        "Latest 20 of 52 events:",
    ];
    assert_mentions(report_after_retries(25, false).await, &parts);
    assert!(!report_after_retries(24, false).await.contains("come back"));
    assert!(!report_after_retries(25, true).await.contains("come back"));
}

#[tokio::test]
async fn a_wait_that_runs_out_on_slow_work_says_how_much_was_done() {
    let backend = impatient();
    publish(&backend, &["a", "b", "c"]).await;
    let mut deliveries = ready(&mut consume(&backend, 0).await);
    let mut wait = Box::pin(backend.wait_idle());
    assert!(futures::poll!(&mut wait).is_pending());
    deliveries.remove(0).ack().await.unwrap();
    deliveries.remove(0).dead_letter("no").await.unwrap();

    let parts = [
        "in which 2 jobs ended.",
        "was delivered and never",
        "raise `wait_timeout`",
    ];
    assert_mentions(wait.await.unwrap_err(), &parts);
}

#[tokio::test]
async fn an_outage_unfired_faults_and_seeds_are_mentioned() {
    let backend = impatient();
    backend.inject(Fault::on(Op::Declare).randomly(0.5, 41));
    backend.clear_faults();
    backend.inject(Fault::on(Op::Publish).times(2).after_effect());
    backend.inject(Fault::on(Op::Retry).queue("webhoks").skip(2).before_ack());
    backend.inject(Fault::on(Op::Ack).randomly(0.25, 42).after_effect());
    backend.publish(&job("a"), None).await.unwrap_err();
    let _outage = backend.outage();

    let notes = "\n\nAn outage is in force.\n\
        Fault that never fired: Op::Retry on `webhoks`, skip 2, before_ack.\n\
        Fault that never fired: Op::Ack, probability 0.25, after_effect.\n\
        Random faults used seeds 41, 42.\n\n";
    let cause = "Likely cause: nothing is delivered during an outage";
    assert_mentions(
        why_not_idle(&backend).await,
        &[notes, cause, "Publish, after its effect"],
    );
    assert_mentions(format!("{backend:#?}"), &[notes]);
}

#[tokio::test]
async fn hostile_text_and_many_queues_still_fit_a_terminal() {
    let backend = impatient();
    for number in 0..25 {
        declare(&backend, &format!("empty-{number:02}")).await;
    }
    let long_name = "z".repeat(200);
    backend
        .publish(&Envelope::new(&long_name, ""), Some(HOUR))
        .await
        .unwrap();
    backend
        .publish(&Envelope::new("q", b"\x1b[2J\n\xff"), None)
        .await
        .unwrap();
    publish(&backend, &[&"é".repeat(1 << 20)]).await;
    let delivery = next(&mut consume(&backend, 1).await).await;
    delivery
        .dead_letter(&"bad\r\n".repeat(1_000))
        .await
        .unwrap();

    let text = why_not_idle(&backend).await;
    let cut = format!("{}...", "é".repeat(17));
    assert_mentions(
        &text,
        &[
            r"\u{1b}[2J\n\xff",
            &cut,
            r"bad\r\n",
            "and 7 more queues",
            "\n  q  ",
        ],
    );
    assert!(!text.chars().any(|c| c.is_control() && c != '\n'), "{text}");
    let widths: Vec<_> = text.lines().map(|line| line.chars().count()).collect();
    assert_eq!(widths.iter().max(), Some(&100), "{text}");
    assert_mentions(text.lines().nth(4).unwrap(), &["zzz..."]);
}

#[tokio::test]
async fn an_event_displays_as_one_line() {
    let backend = impatient();
    let delays = [
        Duration::from_micros(250),
        250 * MILLI,
        SECOND,
        60 * SECOND,
        DAY + 1_500 * MILLI,
    ];
    for delay in delays {
        backend.defer(&known_job("q", "hi"), delay).await.unwrap();
    }
    backend.publish(&known_job("q", ""), None).await.unwrap();

    let lines: Vec<_> = backend.history().iter().map(ToString::to_string).collect();
    let held = |delay| format!("00:00:00.000  held           q  abcd0001 #1  hi  after {delay}");
    assert_eq!(
        lines[..5],
        ["250µs", "250ms", "1s", "1m", "1d1.5s"].map(held)
    );
    assert_eq!(lines[5], "00:00:00.000  published      q  abcd0001 #1");
}

#[tokio::test]
async fn a_runaway_is_explained_by_the_way_it_comes_back() {
    let handlers: [(fn(Box<dyn Delivery>) -> _, _); 4] = [
        (
            |job| job.defer_for(Duration::ZERO),
            "times.\nThat looks like endless deferral",
        ),
        (
            |job| job.requeue(),
            "times.\nIts handler requeues it without end",
        ),
        (
            |_| Box::pin(async { Ok(()) }),
            "times (dropped unsettled).\nA delivery is put back",
        ),
        (
            |job| job.retry(Envelope::new("typo", ""), SECOND),
            "times (queue `typo` has not been declared).\n",
        ),
    ];
    for (handle, explanation) in handlers {
        let backend = manual()
            .strict()
            .history_limit(0)
            .wait_timeout(Duration::MAX)
            .build();
        declare(&backend, "q").await;
        publish(&backend, &["a"]).await;
        let mut stream = consume(&backend, 1).await;
        let worker = tokio::spawn(async move {
            loop {
                let _ = handle(next(&mut stream).await).await;
            }
        });
        let text = in_time(why_not_idle(&backend)).await;
        worker.abort();
        assert_mentions(&text, &[explanation]);
        assert!(!text.contains("Also:"), "{text}");
    }
}

#[tokio::test]
async fn the_first_few_queues_that_were_refused_as_undeclared_are_named() {
    let backend = manual().strict().build();
    for name in "abcdefghi".chars() {
        assert!(backend.consume(&QueueConfig::new(name)).await.is_err());
    }
    let note = "was not declared: `a`, `b`, `c`, `d`, `e`, `f`, `g`, `h`.\n";
    assert_mentions(format!("{backend:#?}"), &[note]);
}
