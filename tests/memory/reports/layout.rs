use std::time::Duration;

use membroker::{Backend, Envelope, Fault, Op, QueueConfig};

use super::{impatient, known_job, why_not_idle};
use crate::support::*;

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
async fn the_first_few_queues_that_were_refused_as_undeclared_are_named() {
    let backend = manual().strict().build();
    for name in "abcdefghi".chars() {
        assert!(backend.consume(&QueueConfig::new(name)).await.is_err());
    }
    let note = "was not declared: `a`, `b`, `c`, `d`, `e`, `f`, `g`, `h`.\n";
    assert_mentions(format!("{backend:#?}"), &[note]);
}

#[tokio::test]
async fn among_many_queues_those_with_work_left_are_shown_first() {
    let backend = manual().history_limit(0).build();
    for number in 0..20 {
        declare(&backend, &format!("empty-{number:02}")).await;
    }
    let _in_flight = take_one(&backend).await;
    backend
        .defer(&Envelope::new("held", ""), HOUR)
        .await
        .unwrap();
    backend
        .publish(&Envelope::new("z".repeat(200), ""), None)
        .await
        .unwrap();

    let text = format!("{backend:#?}");
    let rows: Vec<_> = text.lines().skip(3).take(4).collect();
    let names = rows
        .iter()
        .map(|row| row.split_whitespace().next().unwrap());
    assert_eq!(
        Vec::from_iter(names),
        ["q", &format!("{}...", "z".repeat(32)), "held", "empty-00"]
    );
    assert_eq!(rows[0].len(), 100);
    assert!(text.ends_with("Latest 0 of 4 events:"), "{text}");
}

#[tokio::test]
async fn messages_dropped_after_close_get_a_column() {
    let backend = manual().build();
    publish_after(&backend, "a", HOUR).await;
    backend.close().await.unwrap();
    backend.advance(HOUR);
    assert_mentions(
        format!("{backend:#?}"),
        &["dead  dropped\n", "0        1\n"],
    );
}

#[tokio::test]
async fn a_timeline_tells_long_payloads_apart_and_shows_what_befell_the_broker() {
    let backend = impatient();
    let order = |id| {
        format!(
            r#"{{"kind":"order","note":"{}","id":{id}}}"#,
            "é".repeat(80)
        )
    };
    let (short, first, second) = (
        r#"{"kind":"refund","customer":"ada"}"#,
        order(17),
        order(18),
    );
    for payload in [short, &first, &second] {
        backend
            .publish(&known_job("q", payload), None)
            .await
            .unwrap();
        drop(backend.outage());
    }
    backend.connect().cut();
    backend.close().await.unwrap();

    let outage = "  00:00:00.000  -- an outage begins\n  00:00:00.000  -- the outage ends\n";
    let ending = "-- connection 1 is cut\n  00:00:00.000  -- the backend is closed";
    assert_mentions(
        format!("{backend:#?}"),
        &[
            &format!("{short}\n{outage}"),
            r#"é","id":17}"#,
            r#"é","id":18}"#,
            ending,
        ],
    );
}

#[tokio::test]
async fn assert_faults_fired_names_each_fault_that_has_not() {
    let backend = impatient();
    backend.inject(Fault::on(Op::Publish).times(3));
    backend.publish(&job("a"), None).await.unwrap_err();
    backend.assert_faults_fired();

    declare(&backend, "charge").await;
    backend.inject(Fault::on(Op::Ack).queue("chrage"));
    backend.inject(Fault::on(Op::Retry).queue("charge"));
    let expected = "2 faults never fired:\n  Op::Ack on `chrage` (there is no such queue)\n  \
        Op::Retry on `charge`\n\n";
    assert_mentions(panic_text(|| backend.assert_faults_fired()), &[expected]);
}
