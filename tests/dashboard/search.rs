//! A search finds what the pages show, marks it, and says what it has left out.

use std::time::Duration;

use futures::executor::block_on;
use membroker::{Admin, Envelope, MemoryBackend, Select, Uuid};

use crate::background::Background;
use crate::client::{Answer, Rig, encode};

fn search(rig: &Rig, query: &str) -> Answer {
    rig.get(&format!("/search?{}", encode(&[("q", query)])))
}

/// What is marked in a job that has this payload.
fn marks(payload: impl AsRef<[u8]>, query: &str) -> Vec<String> {
    let rig = Rig::new();
    rig.publish(Envelope::new("q", payload).with_id(Uuid::nil()));
    search(&rig, query).marks()
}

#[test]
fn every_line_of_a_jobs_page_finds_the_job() {
    for payload in [
        &br#"{"email":"ada@example.com","items":[1,{"a b":"\"x\"\n"}],"to":"Zo\u00eb"}"#[..],
        b"{ \"spaced\" :\t[ 1 ,2 ] }",
        "two lines\r\n  of Text, с кириллицей".as_bytes(),
        b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\0\0\x04\0",
    ] {
        let rig = Rig::new();
        let id = rig.publish(Envelope::new("q", payload)).to_string();
        let shown = rig.get(&format!("/job?id={id}")).preformatted();
        let first_two = String::from_iter(shown.split_inclusive('\n').take(2));
        for copied in shown.lines().chain([&*first_two]) {
            assert!(search(&rig, copied).body.contains(&id), "{copied}");
        }
    }
}

#[test]
fn case_and_json_escapes_do_not_count_in_any_alphabet() {
    for (payload, query, marked) in [
        (
            r#"{"a":1,"email":"ada"}"#,
            r#""email": "ADA""#,
            r#""email":"ada""#,
        ),
        ("for Özlem", "özlem", "Özlem"),
        ("for ИВАН!", "иван", "ИВАН"),
        ("ΟΔΥΣΣΕΥΣ", "οδυσσευς", "ΟΔΥΣΣΕΥΣ"),
        ("İstanbul, Işık", "istanbul, IŞIK", "İstanbul, Işık"),
        ("東京都", "京都", "京都"),
        (r#"{"to":"Zo\u00eb"}"#, "ZOË", r"Zo\u00eb"),
        (r#"["\ud83c\udf75 tea"]"#, "🍵 tea", r"\ud83c\udf75 tea"),
        (r#"["http:\/\/x"]"#, "http://x", r"http:\/\/x"),
        (r#"["say \"hi\""]"#, r#"say "hi""#, r#"say \"hi\""#),
        (r#"["Zo\u00eb"]"#, r"Zo\u00", r"Zo\u00"),
        (r"C:\new\table", "new", "new"),
        (r"C:\new\table", r"\new", r"\new"),
        (r#"{"to":"Zoë"}"#, r"Zo\u00eb", "Zoë"),
        ("for Zoë", r"Zo\u00EB", "Zoë"),
        (r"no user Zo\u00eb", "Zoë", r"Zo\u00eb"),
        (r#"["Zo\u00cb"]"#, r"Zo\u00eb", r"Zo\u00cb"),
        (r#"{"a":"x y","b":1}"#, r#"y", "b": 1"#, r#"y","b":1"#),
        (r#"["C:\\new"]"#, r"C:\new", r"C:\\new"),
    ] {
        assert_eq!(marks(payload, query), [marked], "{query} in {payload}");
    }
}

#[test]
fn what_only_looks_alike_is_not_found() {
    for (payload, query) in [
        (&b"Zoe"[..], "Zoë"),
        (b"a", r"\n"),
        (b"AB", "41 42"),
        (br"\ud83c", "🍵"),
        (br#"{"name":"Ali Sanchez"}"#, "Lisa"),
        (br#"{"name":"Dani Torres"}"#, "Dan Ito"),
        (br#"{"name":"Danito"}"#, "Dan Ito"),
        (b"Ali Sanchez", "Lisa"),
        (br#"["Ito, Dan"]"#, "Ito,Dan"),
        (br#"["Ito,Dan"]"#, "Ito, Dan"),
        (br#"["one\nice"]"#, "nice"),
        (b"\x89PNG\0\x10\x42", "1042"),
        (b"\x89PNG\0\x10\x42", "42"),
    ] {
        let rig = Rig::new();
        let _traffic = Background::traffic(&rig.backend);
        rig.publish(Envelope::new("q", payload).with_id(Uuid::nil()));
        search(&rig, query).says_in_order(&[query, "No job has"]);
    }
}

#[test]
fn a_binary_payload_is_found_by_its_hex_or_by_its_letters() {
    let png = b"\x89PNG\0\x01";
    assert_eq!(marks(png, "4E 47 00"), ["4e 47 00"]);
    assert_eq!(marks(png, "png"), ["50 4e 47"]);
}

#[test]
fn a_header_or_a_reason_is_found_and_named() {
    for limit in [0, usize::MAX] {
        let rig = Rig::on(MemoryBackend::builder().history_limit(limit).build());
        let job = Envelope::new("q", "x").with_header("trace-id", "f00d");
        rig.dead_letter(job, "the card was declined");
        search(&rig, "trace-id: F00D").says_in_order(&["Header", "trace-id: f00d"]);
        search(&rig, "trace-id f00d").says_in_order(&["Header", "trace-id f00d"]);
        assert_eq!(search(&rig, "was declined").marks(), ["was declined"]);
    }
}

#[test]
fn a_job_that_is_found_by_an_old_failure_is_listed_once() {
    let rig = Rig::new();
    rig.publish(Envelope::new("q", "x"));
    for _ in 0..2 {
        let mut attempt = rig.take("q");
        attempt.note_failure(&"gateway timed out".into());
        block_on(attempt.retry_after(Duration::ZERO)).unwrap();
    }
    assert_eq!(search(&rig, "gateway").marks(), ["gateway"]);
}

#[test]
fn a_payload_that_a_retry_has_changed_is_found_before_it_is_delivered() {
    let rig = Rig::new();
    rig.publish(Envelope::new("q", "first"));
    let first = rig.take("q");
    let next = first.envelope().next_attempt().with_payload("second");
    block_on(first.retry(next, Duration::from_secs(60))).unwrap();
    search(&rig, "second").says_in_order(&["scheduled q second"]);
}

#[test]
fn a_match_in_an_id_is_marked_and_said() {
    let rig = Rig::new();
    let id = Uuid::from_u128(0x5c1f_09ae_1234 << 80);
    rig.publish(Envelope::new("q", "x").with_id(id));
    let page = search(&rig, "5C1F09AE12");
    assert_eq!(page.marks(), ["5c1f09ae-12"]);
    page.says_in_order(&["Id", &id.to_string()]);
}

#[test]
fn an_id_is_found_as_logs_and_reports_write_it() {
    let rig = Rig::new();
    let _traffic = Background::traffic(&rig.backend);
    let id = Uuid::from_u128(0x5c1f_09ae_1234 << 80);
    rig.publish(Envelope::new("q", "x").with_id(id));
    for query in [
        &format!("\"{id}\""),
        &format!("\"{id}\","),
        "'5c1f09ae'",
        "`5c1f09ae`",
        "5c1f09ae #1",
    ] {
        search(&rig, query).says_in_order(&["5c1f09ae pending q x Id"]);
    }
}

#[test]
fn messages_that_share_an_id_and_a_payload_each_have_a_row() {
    let rig = Rig::new();
    let _traffic = Background::traffic(&rig.backend);
    let job = Envelope::new("q", "twin");
    rig.dead_letter(job.clone(), "bounced");
    rig.schedule(job.with_header("tenant", "seven"), Duration::from_secs(60));
    let rows = |query| {
        let text = search(&rig, query).text();
        ["dead letter q twin", "scheduled q twin"].map(|row| text.matches(row).count())
    };
    assert_eq!(rows("twin"), [1, 1]);
    assert_eq!(rows("bounced"), [1, 0]);
    assert_eq!(rows("seven"), [0, 1]);
}

#[test]
fn a_job_that_is_found_by_an_old_failure_shows_its_present_state() {
    let rig = Rig::new();
    let _traffic = Background::traffic(&rig.backend);
    let shows = |state: &str| {
        let page = search(&rig, "gateway");
        page.says_in_order(&[&format!("{state} q x Reason")]);
        assert_eq!(page.marks(), ["gateway"]);
    };
    rig.publish(Envelope::new("q", "x"));
    let mut attempt = rig.take("q");
    attempt.note_failure(&"gateway timed out".into());
    block_on(attempt.retry_after(Duration::from_secs(1))).unwrap();
    shows("scheduled");
    rig.backend.advance(Duration::from_secs(1));
    shows("pending");
    block_on(rig.take("q").dead_letter("declined")).unwrap();
    shows("dead letter");
    block_on(rig.backend.redrive("q", Select::All)).unwrap();
    let attempt = rig.take("q");
    shows("in flight");
    block_on(attempt.ack()).unwrap();
    shows("succeeded");
}

#[test]
fn a_job_that_is_in_no_list_shows_how_it_ended() {
    let rig = Rig::new();
    rig.dead_letter(Envelope::new("q", "x"), "declined");
    block_on(rig.backend.discard("q", Select::All)).unwrap();
    search(&rig, "declined").says_in_order(&["discarded q x"]);
}

#[test]
fn a_search_says_when_there_are_more_matches_than_it_lists() {
    let rig = Rig::new();
    for _ in 0..5_000 {
        rig.publish(Envelope::new("q", "match"));
    }
    let all = search(&rig, "match");
    all.says_in_order(&["1 to 50 of 5,000"]);
    assert!(!all.text().contains("Only the"));

    rig.publish(Envelope::new("q", "match"));
    for page in [1, 100] {
        rig.get(&format!("/search?q=match&page={page}"))
            .says_in_order(&["More than 5,000 jobs match", "of 5,000"]);
    }
}

#[test]
fn a_search_says_when_it_leaves_out_queues_or_forgotten_jobs() {
    let rig = Rig::on(MemoryBackend::builder().history_limit(22).build());
    for number in 0..22 {
        rig.publish(Envelope::new(format!("Очередь-{number}"), ""));
    }
    let page = search(&rig, "очередь");
    page.says_in_order(&["Очередь-0", "and 2 more"]);
    assert!(!page.text().contains("forgotten"));

    rig.publish(Envelope::new("q", ""));
    search(&rig, "x").says_in_order(&["The history has forgotten 1 event"]);
}

#[test]
fn any_stretch_of_a_text_finds_it_in_either_case_and_however_it_is_escaped() {
    let seed = fastrand::u64(..);
    println!("seed {seed}");
    let mut random = fastrand::Rng::with_seed(seed);
    let alphabet = Vec::from_iter("abIks01 \n\"\\/:,{éÖßİıſȺςΣжЖ京🍵𐐀".chars());
    let rig = Rig::on(MemoryBackend::builder().history_limit(0).build());
    for _ in 0..300 {
        let mut pick = || alphabet[random.usize(..alphabet.len())];
        let text = Vec::from_iter((0..60).map(|_| pick()));
        let mut json = serde_json::json!([String::from_iter(&text)]).to_string();
        if random.bool() {
            let escape = |unit| match u8::try_from(unit) {
                Ok(ascii @ ..0x80) => char::from(ascii).to_string(),
                _ => format!("\\u{unit:04x}"),
            };
            json = json.encode_utf16().map(escape).collect();
        }
        let start = random.usize(..50);
        let stretch = text[start..start + random.usize(1..10)].iter();
        // The capital of ß is two letters.
        let capital = |&each: &char| {
            if each == 'ß' {
                'ẞ'
            } else {
                each.to_uppercase().next().unwrap()
            }
        };
        let query = match random.bool() {
            true => String::from_iter(stretch.map(capital)),
            false => String::from_iter(stretch),
        };

        let id = rig.publish(Envelope::new("q", &json)).to_string();
        let page = search(&rig, &query);
        assert!(page.body.contains(&id), "{query:?} in {json}");
        assert_eq!(
            page.marks().len(),
            usize::from(!query.trim().is_empty()),
            "{query:?} in {json}"
        );
        block_on(rig.take("q").ack()).unwrap();
    }
}
