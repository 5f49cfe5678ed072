//! The form that enqueues a job.

use std::time::Duration;

use futures::executor::block_on;
use membroker::{Backend, Envelope, MemoryBackend, QueueConfig};

use crate::client::Rig;

const HOUR: Duration = Duration::from_secs(3600);
const MIB: usize = 1024 * 1024;

#[test]
fn a_job_is_enqueued_as_it_was_typed() {
    let rig = Rig::new();
    let form = [
        ("queue", "q"),
        ("create", "q"),
        ("format", "json"),
        ("payload", "{\"a\": 1}\n"),
        ("priority", "7"),
        ("delay", "1h 0.5m 250ms"),
        ("headers", "url: http://x\n\n tenant :7"),
    ];
    let answer = rig.post("/enqueue", &form);

    let job = &rig.backend.scheduled("q")[0];
    let expected = Envelope::new("q", "{\"a\": 1}\n")
        .with_id(job.envelope.id)
        .with_priority(7);
    assert_eq!(
        job.envelope,
        expected
            .with_header("url", "http://x")
            .with_header("tenant", "7")
    );
    assert_eq!(job.due_in, HOUR + Duration::from_millis(30_250));
    assert_eq!(answer.field("link"), format!("/job?id={}", job.envelope.id));

    rig.post(
        "/enqueue",
        &[("queue", "q"), ("format", "hex"), ("payload", "00 fF1a")],
    );
    assert_eq!(rig.backend.peek("q")[0].payload, [0x00, 0xff, 0x1a][..]);
}

#[test]
fn bad_input_is_refused_with_its_field_and_its_cause() {
    let rig = Rig::on(MemoryBackend::builder().strict().build());
    block_on(rig.backend.declare(&[QueueConfig::new("q")])).unwrap();
    let too_long = "x".repeat(MIB + 1);
    for (format, field, value, cause) in [
        ("text", "queue", "", "Name a queue"),
        ("text", "queue", " ", "Name a queue"),
        ("text", "queue", "amq.x", "amq."),
        ("text", "queue", "other", "has not been declared"),
        ("json", "payload", "{\"a\" 1}", "line 1 column 6"),
        ("hex", "payload", "abc", "pairs of hex digits"),
        ("hex", "payload", "é0", "pairs of hex digits"),
        ("hex", "payload", "1 2 3 4", "pairs of hex digits"),
        ("hex", "payload", "00f f", "pairs of hex digits"),
        ("text", "payload", &too_long, "limit of 1 MiB"),
        ("hex", "payload", &"00".repeat(MIB + 1), "limit of 1 MiB"),
        ("text", "priority", "256", "0 to 255"),
        ("text", "delay", "5", "such as 30s"),
        ("text", "delay", "-1s", "such as 30s"),
        ("text", "delay", "5 months", "such as 30s"),
        ("text", "delay", "99999999999999999999d", "such as 30s"),
        ("text", "delay", "366d", "365"),
        ("text", "headers", "a: 1\nb", "Line 2 needs a colon"),
        ("text", "headers", "a: 1\na: 2", "Line 2 repeats"),
        ("text", "headers", ": 1", "1 to 255 bytes"),
        ("text", "headers", r#"{"tenant": "7"}"#, "name: value"),
        ("text", "headers", r#""tenant": "7""#, "name: value"),
        ("text", "headers", "url=http://x", "name: value"),
        ("text", "headers", "url http://x", "name: value"),
        ("text", "headers", "http://x", "name: value"),
    ] {
        let answer = rig.post(
            "/enqueue",
            &[("queue", "q"), ("format", format), (field, value)],
        );
        let [[marked, message]] = answer.errors().try_into().expect(&answer.body);
        assert_eq!((answer.status, &*marked), (422, field), "{value:.40}");
        assert!(message.contains(cause), "{message}");
    }
    assert_eq!(rig.backend.history(), []);
}

#[test]
fn a_name_is_trimmed_unless_a_queue_is_called_just_that() {
    let rig = Rig::new();
    let queues = ["orders", "odd "].map(QueueConfig::new);
    block_on(rig.backend.declare(&queues)).unwrap();
    for typed in ["orders ", " orders", "odd "] {
        assert_eq!(rig.post("/enqueue", &[("queue", typed)]).status, 200);
    }
    assert_eq!(rig.backend.queue_names(), ["odd ", "orders"]);
    assert_eq!(rig.backend.pending("orders"), 2);
}

#[test]
fn it_asks_before_it_makes_a_queue() {
    let rig = Rig::new();
    rig.publish(Envelope::new("orders", ""));
    for agreed in ["", "another"] {
        let answer = rig.post("/enqueue", &[("queue", "ordres "), ("create", agreed)]);
        assert_eq!(answer.field("message"), "There is no queue “ordres”.");
        assert_eq!(answer.field("create"), "ordres");
    }
    assert_eq!(rig.backend.queue_names(), ["orders"]);

    rig.post("/enqueue", &[("queue", "ordres "), ("create", "ordres")]);
    assert_eq!(rig.backend.pending("ordres"), 1);
}

#[test]
fn a_payload_of_a_mebibyte_is_accepted_however_much_encoding_lengthens_it() {
    let rig = Rig::new();
    let json = format!("[{}\"\"]", "\"\",".repeat((MIB - 4) / 3));
    assert_eq!(json.len(), MIB);
    let form = [
        ("queue", "q"),
        ("create", "q"),
        ("format", "json"),
        ("payload", &json),
    ];
    assert_eq!(rig.post("/enqueue", &form).status, 200);
    assert!(rig.backend.peek("q")[0].payload == json);
}

#[test]
fn every_bad_field_is_refused_at_once() {
    let rig = Rig::on(MemoryBackend::builder().strict().build());
    let form = [
        ("queue", "undeclared"),
        ("payload", "{"),
        ("priority", "high"),
        ("delay", "366d"),
        ("headers", "no colon"),
    ];
    let answer = rig.post("/enqueue", &[&form[..], &[("format", "json")]].concat());
    let marked = Vec::from_iter(answer.errors().into_iter().map(|[field, _]| field));
    assert_eq!(marked, form.map(|(field, _)| field));
}

#[test]
fn the_limit_on_hex_counts_its_bytes_and_not_its_digits() {
    let rig = Rig::new();
    rig.publish(Envelope::new("q", ""));
    let hex = "0f ".repeat(MIB);
    let form = [("queue", "q"), ("format", "hex"), ("payload", &hex)];
    assert_eq!(rig.post("/enqueue", &form).status, 200);
    assert!(rig.backend.peek("q")[1].payload == vec![0x0f; MIB]);
}
