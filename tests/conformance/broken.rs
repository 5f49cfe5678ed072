//! The suite bites: each flaw is caught by the case that is about it.

use std::sync::Mutex;
use std::time::Duration;

use futures::executor::block_on;
use membroker::conformance::{Case, Cut, Harness, Outcome};
use membroker::{Backend, Envelope, Result, async_trait};

use crate::flawed::{Flaw, Flawed};

struct Rig {
    backend: Flawed,
    cut: Cut,
    cleaned: Mutex<Vec<String>>,
}

fn rig(flaw: Flaw, cut: Cut) -> Rig {
    Rig {
        backend: Flawed::new(flaw),
        cut,
        cleaned: Mutex::default(),
    }
}

#[async_trait]
impl Harness for Rig {
    fn backend(&self) -> &dyn Backend {
        &self.backend
    }

    async fn pass_time(&self, duration: Duration) {
        self.backend.inner.advance(duration);
    }

    async fn dead_letters(&self, queue: &str) -> Result<Vec<(Envelope, String)>> {
        Ok(self.backend.inner.dead_letters(queue))
    }

    async fn cut_connection(&self) -> Cut {
        drop(self.backend.inner.outage());
        self.cut
    }

    async fn clean_up(&self, queues: &[String]) {
        self.cleaned.lock().unwrap().extend_from_slice(queues);
    }

    fn patience(&self) -> Duration {
        Duration::from_millis(200)
    }
}

fn run(name: &str, rig: &Rig) -> Outcome {
    let case = Case::all()
        .iter()
        .find(|case| case.name().starts_with(name));
    block_on(case.expect(name).run(rig))
}

#[test]
fn each_flaw_fails_a_case_that_passes_without_it() {
    use Flaw::*;
    for (flaw, case, came) in [
        (DeclarePurges, "declaring_again", "nothing in 200ms"),
        (
            IgnoresPriority,
            "higher_priorities",
            r#"["0a", "5a", "9", "0b", "5b", "1"]"#,
        ),
        (
            ReversesTies,
            "higher_priorities",
            r#"["9", "5b", "5a", "1", "0b", "0a"]"#,
        ),
        (
            ReleasesEarly,
            "a_delayed_publish",
            "the delivery `later` after 2",
        ),
        (DelaysBlockEachOther, "a_long_delay", "nothing in 200ms"),
        (
            IgnoresPrefetch,
            "a_consumer_gets_no_more",
            "the delivery `c`",
        ),
        (
            IgnoresPrefetchAndYields,
            "a_consumer_gets_no_more",
            "the delivery `c`",
        ),
        (NeverWakes, "a_waiting_consumer", "nothing in 200ms"),
        (DispatchesLazily, "a_consumer_is_served", r#"["a"]"#),
        (
            RequeuesAtTheBack,
            "requeued_messages",
            r#"["high", "d", "b", "c", "a"]"#,
        ),
        (
            ForgetsRedelivery,
            "requeued_messages",
            r#"["high", "a", "b", "c", "d"]"#,
        ),
        (LosesUnreadMessages, "dropping_a_stream", "nothing in 200ms"),
        (AckDoesNothing, "an_acked_message", "the delivery `a*`"),
        (RaisesAttemptItself, "a_retry_sends", "attempt: 8"),
        (LosesDeadLetters, "a_dead_letter", "[]"),
        (AcksBeforeScheduling, "a_failed_retry", "nothing in 200ms"),
        (CloseDoesNothing, "close_ends", "nothing in 200ms"),
        (CloseDoesNothing, "a_closed_backend", "success"),
        (
            HidesDisconnects,
            "a_lost_connection_ends",
            "the end of the stream",
        ),
        (StaleAckSucceeds, "a_lost_connection_puts", "success"),
        (LowercasesHeaders, "an_envelope_arrives", r#""bcc""#),
        (TruncatesPayloads, "an_oversized_envelope", "success"),
        (HangsOnAck, "an_acked_message", "nothing in 200ms"),
        (PanicsOnAck, "an_acked_message", "a panic: ack is broken"),
    ] {
        assert_eq!(run(case, &rig(None, Cut::Made)), Outcome::Passed);
        let Outcome::Failed(text) = run(case, &rig(flaw, Cut::Made)) else {
            panic!("{flaw:?} got past {case}");
        };
        let (_, actual) = text.split_once("came: ").unwrap();
        assert!(actual.contains(came), "{flaw:?}: {text}");
    }
}

#[test]
fn a_failure_gives_the_rule_in_words_and_the_queues_are_still_cleaned_up() {
    let rig = rig(Flaw::LosesUnreadMessages, Cut::Made);
    let expected = r#"dropping_a_stream_puts_back_what_it_has_not_yielded failed
    rule: Dropping a stream puts back what it was given and has not yielded. What it has yielded can still be settled.
expected: the deliveries ["b*", "c*", "d"] (* marks a redelivery)
    came: nothing in 200ms"#;
    assert_eq!(
        run("dropping_a_stream", &rig),
        Outcome::Failed(expected.into())
    );
    assert_eq!(
        *rig.cleaned.lock().unwrap(),
        rig.backend.inner.queue_names()
    );
}

#[test]
fn cases_that_need_a_cut_are_skipped_without_one() {
    for case in ["a_lost_connection_ends", "a_lost_connection_puts"] {
        let outcome = run(case, &rig(Flaw::None, Cut::Unsupported));
        assert!(matches!(outcome, Outcome::Skipped(_)), "{outcome:?}");
    }
}

#[test]
#[should_panic = "was skipped, which is not a pass"]
fn a_generated_test_never_passes_a_skipped_case() {
    let name = "a_lost_connection_ends_each_stream_with_one_error";
    block_on(membroker::conformance::run_as_test(
        name,
        &rig(Flaw::None, Cut::Unsupported),
    ));
}
