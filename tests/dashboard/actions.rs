//! What the buttons send.

use std::time::Duration;

use futures::executor::block_on;
use membroker::{Backend, Envelope, Error, MemoryBackend, QueueConfig};

use crate::client::Rig;

const HOUR: Duration = Duration::from_secs(3600);

#[test]
fn a_job_is_enqueued_as_it_was_typed() {
    let rig = Rig::new();
    let form = [
        ("queue", "q"),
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
    for (format, field, value, cause) in [
        ("text", "queue", "", "Name a queue"),
        ("text", "queue", "amq.x", "amq."),
        ("text", "queue", "other", "has not been declared"),
        ("json", "payload", "{\"a\" 1}", "line 1 column 6"),
        ("hex", "payload", "abc", "pairs of hex digits"),
        ("hex", "payload", "é0", "pairs of hex digits"),
        ("text", "priority", "256", "0 to 255"),
        ("text", "delay", "5", "such as 30s"),
        ("text", "delay", "-1s", "such as 30s"),
        ("text", "delay", "5 months", "such as 30s"),
        ("text", "delay", "99999999999999999999d", "such as 30s"),
        ("text", "delay", "366d", "365"),
        ("text", "headers", "a: 1\nb", "Line 2 needs a colon"),
        ("text", "headers", "a: 1\na: 2", "Line 2 repeats"),
        ("text", "headers", ": 1", "1 to 255 bytes"),
    ] {
        let answer = rig.post(
            "/enqueue",
            &[("queue", "q"), ("format", format), (field, value)],
        );
        assert_eq!(
            (answer.status, &*answer.field("field")),
            (422, field),
            "{value}"
        );
        assert!(answer.field("message").contains(cause), "{}", answer.body);
    }
    assert_eq!(rig.backend.history(), []);
}

#[test]
fn a_skip_goes_to_the_next_delay_or_to_a_chosen_job() {
    let rig = Rig::new();
    assert_eq!(
        rig.post("/skip", &[]).field("message"),
        "No delay is running."
    );
    for (queue, hours) in [("a", 2), ("b", 1), ("a", 3), ("a", 4)] {
        block_on(
            rig.backend
                .publish(&Envelope::new(queue, ""), Some(hours * HOUR)),
        )
        .unwrap();
    }
    assert_eq!(
        rig.post("/skip", &[]).field("message"),
        "Skipped ahead by 1h."
    );
    assert_eq!((rig.backend.elapsed(), rig.backend.pending("b")), (HOUR, 1));

    let to_third = format!("/skip?to={}", (3 * HOUR).as_nanos());
    assert!(
        rig.get("/queue?name=a&show=scheduled")
            .body
            .contains(&to_third)
    );
    for _ in 0..2 {
        rig.post(&to_third, &[]);
        assert_eq!(
            (rig.backend.elapsed(), rig.backend.pending("a")),
            (3 * HOUR, 2)
        );
    }
}

#[test]
fn dead_letters_are_redriven_or_discarded_singly_or_all_at_once() {
    let rig = Rig::new();
    let [a, b, ..] = ["a", "b", "c", "d"].map(|job| rig.dead_letter(Envelope::new("q", job), ""));
    let act = |path, id: &str| {
        rig.post(path, &[("queue", "q"), ("id", id)])
            .field("message")
    };

    assert_eq!(act("/discard", ""), "That is not a job's id.");
    assert_eq!(act("/redrive", &b.to_string()), "Redrove 1 dead letter.");
    assert_eq!(act("/discard", &a.to_string()), "Discarded 1 dead letter.");
    assert_eq!(act("/redrive", "all"), "Redrove 2 dead letters.");
    let pending = rig.backend.peek("q").into_iter().map(|job| job.payload);
    assert_eq!(Vec::from_iter(pending), ["b", "c", "d"]);

    let purged = rig.post("/purge", &[("queue", "q")]);
    assert_eq!(purged.field("message"), "Purged 3 pending jobs.");
    assert_eq!(rig.backend.pending("q"), 0);
}

#[test]
fn an_outage_lasts_until_it_is_ended_or_the_dashboard_is_dropped() {
    let rig = Rig::new();
    let backend = rig.backend.clone();
    let publish = || block_on(backend.publish(&Envelope::new("q", ""), None));

    rig.post("/start-outage", &[]);
    rig.post("/start-outage", &[]);
    assert!(matches!(publish(), Err(Error::Disconnected)));
    rig.get("/")
        .says_in_order(&["End outage", "The broker is in an outage"]);
    let refused = rig.post("/enqueue", &[("queue", "q")]);
    assert_eq!(
        refused.field("message"),
        "The broker refuses this during an outage."
    );
    rig.post("/end-outage", &[]);
    publish().unwrap();

    rig.post("/start-outage", &[]);
    drop(rig);
    publish().unwrap();
}

#[test]
fn the_page_cannot_end_the_programs_own_outage() {
    let rig = Rig::new();
    let _outage = rig.backend.outage();
    assert_eq!(rig.post("/end-outage", &[]).status, 409);
    rig.get("/").says_in_order(&["only the program can end it"]);
}
