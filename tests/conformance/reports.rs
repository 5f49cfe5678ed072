//! What a failure says.

use crate::flawed::Flaw;
use crate::rig::{Rig, SHORT_PATIENCE, line};

#[test]
fn a_failure_gives_the_rule_and_the_calls_and_the_queues_are_still_cleaned_up() {
    let mut rig = Rig::new(Flaw::LosesUnreadMessages);
    rig.patience = SHORT_PATIENCE;
    let expected = r#"what_a_dropped_stream_had_not_yielded_is_redelivered failed
    rule: Dropping a stream puts back what it was given and has not yielded. What it has yielded can still be settled.
expected: the deliveries ["b*", "c*", "d"] (* marks a redelivery)
    came: nothing in 200ms
   calls: declare(q1)
          publish(`a` to q1)
          publish(`b` to q1)
          publish(`c` to q1)
          publish(`d` to q1)
          consume(q1, prefetch 3) as consumer 1
          consumer 1 gets the delivery `a`
          pass_time(100ms)
          drop(consumer 1)
          pass_time(100ms)
          consume(q1, prefetch 0) as consumer 2
          wait 200ms"#;
    assert_eq!(rig.report("what_a_dropped_stream"), expected);
    assert_eq!(
        *rig.cleaned.lock().unwrap(),
        rig.backend.broker.queue_names()
    );
}

#[test]
fn a_failure_names_the_field_that_differs_and_no_other() {
    for (flaw, case, expected, came) in [
        (
            Flaw::AttemptIsU8,
            "an_envelope_arrives",
            "an envelope with attempt: 4294967295",
            "an envelope with attempt: 255",
        ),
        (
            Flaw::TruncatesPayloads,
            "input_at_the_limits",
            "an envelope with payload: `xxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxx...` from byte 1048576 of 16777216",
            "an envelope with payload: `` from byte 1048576 of 1048576",
        ),
    ] {
        let report = Rig::new(flaw).report(case);
        assert_eq!(line(&report, "expected: "), expected);
        assert_eq!(line(&report, "came: "), came);
    }
}

#[test]
fn a_call_that_panics_or_fails_is_in_the_list() {
    let report = Rig::new(Flaw::PanicsOnAck).report("an_acked_message");
    assert!(report.ends_with("`a`.ack() -> no answer"), "{report}");
    let report = Rig::new(Flaw::CloseDoesNothing).report("a_closed_backend");
    assert!(
        report.ends_with("close()\n          declare(q1)"),
        "{report}"
    );
    let report = Rig::new(Flaw::CloseEndsEveryClient).report("a_delay_outlives");
    let end = "second client: close()\n          declare(q1) -> ShutDown";
    assert!(report.ends_with(end), "{report}");
}

#[test]
fn a_long_case_shows_its_first_and_last_calls_and_the_place_that_is_wrong() {
    let report = Rig::new(Flaw::SortsArrivalsAsText).report("hundreds_of");
    assert!(
        line(&report, "expected: ").contains("from number 1 of 260"),
        "{report}"
    );
    assert_eq!(line(&report, "calls: "), "declare(q1)");
    assert_eq!(line(&report, "("), "236 other calls)");
    assert_eq!(report.lines().count(), 45, "{report}");
}

#[test]
fn the_report_in_the_documentation_is_a_real_one() {
    let report = Rig::new(Flaw::RaisesAttemptItself).report("a_retry_sends");
    let (_, after_the_rule) = report.split_once("expected: ").unwrap();
    let docs = include_str!("../../src/conformance/mod.rs").replace("//! ", "");
    assert!(docs.contains(after_the_rule), "{report}");
}
