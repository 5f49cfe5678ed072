//! A job's page, and the search.

use std::time::Duration;

use futures::executor::block_on;
use membroker::{Backend, Envelope, MemoryBackend, Uuid};

use crate::client::{Answer, Rig};

fn page_of(payload: impl AsRef<[u8]>) -> Answer {
    let rig = Rig::new();
    let id = rig.publish(Envelope::new("q", payload));
    rig.get(&format!("/job?id={id}"))
}

#[test]
fn the_timeline_says_why_each_attempt_failed() {
    let (rig, minute) = (Rig::new(), Duration::from_secs(60));
    let id = rig.publish(Envelope::new("q", "x").with_header("tenant", "7"));
    let mut first = rig.take("q");
    first.note_failure(&"gateway timed out".into());
    block_on(first.retry_after(minute)).unwrap();
    let path = format!("/job?id={id}");
    rig.get(&path)
        .says_in_order(&["attempt 2", "Retry, due in 1m"]);

    rig.backend.advance(minute);
    block_on(rig.take("q").dead_letter("card declined")).unwrap();
    rig.get(&path).says_in_order(&[
        "dead letter card declined",
        "tenant 7",
        "Enqueued on q",
        "Attempt 1 failed",
        "gateway timed out Set to wait for 1m",
        "Came due 00:01:00.000",
        "Attempt 2 ended as a dead letter",
        "card declined",
    ]);
}

#[test]
fn json_is_laid_out_with_its_keys_and_numbers_as_they_were() {
    let page = page_of(r#"{"z":[1.50,{}],"a" : "\"{,\\","n":123456789012345678901234567890}"#);
    let expected = r#"{
  "z": [
    1.50,
    {}
  ],
  "a": "\"{,\\",
  "n": 123456789012345678901234567890
}"#;
    assert_eq!(page.preformatted(), expected);
}

#[test]
fn text_is_shown_as_it_is_and_binary_as_hex() {
    assert_eq!(page_of("{not json\n  é").preformatted(), "{not json\n  é");
    let dump = format!("0000  {:48} .PNG.\n", "89 50 4e 47 00");
    assert_eq!(page_of(b"\x89PNG\0").preformatted(), dump);
}

#[test]
fn only_the_start_of_a_large_payload_is_shown() {
    let mib = 1024 * 1024;
    for (payload, format) in [
        ("€".repeat(mib).into_bytes(), "Text"),
        (format!("[\"{}\"]", "€".repeat(mib)).into_bytes(), "JSON"),
        (("[".repeat(mib) + &"]".repeat(mib)).into_bytes(), "JSON"),
        (format!("[{}0]", "1.5,".repeat(mib)).into_bytes(), "JSON"),
        (format!("[ {}0]", "1.5,".repeat(mib)).into_bytes(), "JSON"),
        ("{}\n".repeat(mib).into_bytes(), "Text"),
        (vec![0xff; 16 * mib], "Binary"),
    ] {
        let page = page_of(&payload);
        page.says_in_order(&[&format!("Payload {format}"), "This is only its start"]);
        assert!(page.body.len() < payload.len());
    }
}

#[test]
fn a_search_finds_the_start_of_an_id_or_text_in_any_case() {
    let rig = Rig::new();
    let id = Uuid::from_u128(0x5c1f_09ae_1234 << 80);
    rig.publish(Envelope::new("q", "Ada Lovelace").with_id(id));
    block_on(rig.take("q").ack()).unwrap();
    let long = format!("{}Babbage", "é".repeat(10_000));
    rig.publish(Envelope::new("q", long).with_id(Uuid::max()));

    for query in ["5C1F", "5c1f09ae-12", &id.to_string(), "a+lovel"] {
        let page = rig.get(&format!("/search?q={query}"));
        page.says_in_order(&["5c1f09ae succeeded q Ada Lovelace"]);
        assert_eq!(page.body.matches("/job?id=").count(), 1, "{query}");
    }
    rig.get("/search?q=babbage")
        .says_in_order(&["ffffffff pending q …é", "Babbage"]);
    rig.get("/search?q=09ae").says_in_order(&["No job has"]);
}

#[test]
fn a_search_is_paged() {
    let rig = Rig::new();
    for number in 0..60 {
        rig.publish(Envelope::new("q", format!("job-{number};")));
    }
    rig.get("/search?q=job-")
        .says_in_order(&["job-59;", "job-10;", "1 to 50"]);
    rig.get("/search?q=job-&page=2")
        .says_in_order(&["job-9;", "job-0;", "51 to 60"]);
}

#[test]
fn a_job_is_found_anywhere_in_a_long_queue_whatever_the_history_keeps() {
    for limit in [0, 100, usize::MAX] {
        let rig = Rig::on(MemoryBackend::builder().history_limit(limit).build());
        let publish = |number| rig.publish(Envelope::new("q", format!("job-{number};")));
        let ids = Vec::from_iter((0..9_000).map(publish));
        // A scan takes 8,192 at a time, from the back.
        for (number, place) in [(0, "Next"), (807, "807"), (808, "808"), (8_999, "8,999")] {
            let id = ids[number].to_string();
            assert!(
                rig.get(&format!("/search?q=job-{number};"))
                    .body
                    .contains(&id)
            );
            rig.get(&format!("/job?id={id}"))
                .says_in_order(&[&format!("pending {place}")]);
        }
    }
}

#[test]
fn a_scheduled_job_is_found_once_on_either_side_of_a_break_in_the_scan() {
    let rig = Rig::on(
        MemoryBackend::builder()
            .manual_clock()
            .history_limit(0)
            .build(),
    );
    let jobs = Vec::from_iter((0..9_000).map(|_| Envelope::new("q", "")));
    for job in &jobs {
        block_on(rig.backend.publish(job, Some(Duration::from_secs(60)))).unwrap();
    }
    for number in [0, 8_191, 8_192, 8_999] {
        let page = rig.get(&format!("/job?id={}", jobs[number].id));
        assert_eq!(page.body.matches("Delayed, due in").count(), 1, "{number}");
    }
}

#[test]
fn a_success_that_is_listed_has_a_page_when_its_events_are_forgotten() {
    let rig = Rig::on(MemoryBackend::builder().history_limit(1).build());
    let id = rig.publish(Envelope::new("quiet", "done long ago"));
    block_on(rig.take("quiet").ack()).unwrap();
    rig.publish(Envelope::new("busy", "x"));
    let page = rig.get(&format!("/job?id={id}"));
    page.says_in_order(&["succeeded", "done long ago", "no longer in the history"]);
}

#[test]
fn each_message_that_shares_an_id_is_shown_with_its_own_payload() {
    let rig = Rig::new();
    let id = Envelope::new("q", "").derive_id("receipt");
    let job = |payload| Envelope::new("q", payload).with_id(id);
    rig.dead_letter(job("discarded;"), "");
    rig.press(&rig.get("/queue?name=q&show=dead").button("Discard"));
    rig.dead_letter(job("dead;").with_header("tenant", "7"), "bounced");
    rig.publish(job("waiting;"));

    let page = rig.get(&format!("/job?id={id}"));
    page.says_in_order(&["Next in line", "waiting;", "bounced", "dead;", "tenant 7"]);
    page.says_in_order(&["It is in no queue now", "discarded;"]);
    let downloads = page.body.split("href=\"/payload").skip(1).map(|link| {
        let query = link.split('"').next().unwrap().replace("&amp;", "&");
        rig.get(&format!("/payload{query}")).body
    });
    assert_eq!(
        Vec::from_iter(downloads),
        ["waiting;", "dead;", "discarded;"]
    );
    rig.get(&format!("/search?q={id}"))
        .says_in_order(&["waiting;", "dead;", "discarded;"]);
}

#[test]
fn a_jobs_page_says_when_it_leaves_messages_out() {
    let (rig, job) = (Rig::new(), Envelope::new("q", "x"));
    let path = format!("/job?id={}", job.id);
    for count in 1..=11 {
        rig.publish(job.clone());
        let text = rig.get(&path).text();
        assert_eq!(text.contains("More messages have this id"), count == 11);
    }
}

#[test]
fn messages_that_share_an_id_are_each_timed_from_their_own_start() {
    let (rig, job) = (Rig::new(), Envelope::new("q", "x"));
    let running = [(); 2].map(|()| {
        rig.publish(job.clone());
        let delivery = rig.take("q");
        rig.backend.advance(Duration::from_secs(3));
        delivery
    });
    for delivery in running {
        block_on(delivery.ack()).unwrap();
    }
    rig.get(&format!("/job?id={}", job.id))
        .says_in_order(&["succeeded  after 6s", "succeeded  after 3s"]);
}
