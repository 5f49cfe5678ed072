//! The suite bites: each flaw is caught by the case that is about it.

use membroker::conformance::Outcome;

use crate::flawed::Flaw::{self, *};
use crate::rig::{Rig, SHORT_PATIENCE, case, every_case, line};

const NOTHING: &str = "nothing in 200ms";

/// A flaw, the start of the name of a case that catches it, and part of what it says came.
#[rustfmt::skip]
const CATCHES: &[(Flaw, &str, &str)] = &[
    (DeclarePurges, "declaring_again", NOTHING),
    (DeclareWipesDelays, "declaring_during", NOTHING),
    (DeclareWipesDeadLetters, "declaring_keeps", "[]"),
    (LowercasesQueueNames, "one_call_declares", r#"["e"]"#),
    (IgnoresPriority, "higher_priorities", r#"["0a", "5a", "9", "0b", "5b", "1"]"#),
    (ReversesTies, "higher_priorities", r#"["9", "5b", "5a", "1", "0b", "0a"]"#),
    (IgnoresPriority, "released_messages", r#""plain 0", "plain 5""#),
    (SortsArrivalsAsText, "equal_delays", r#""1", "10""#),
    (SortsArrivalsAsText, "hundreds_of", r#""1", "10", "100""#),
    (SortsPrioritiesAsText, "each_priority", r#""2", "10", "1""#),
    (PriorityIsSigned, "the_highest_priority", r#"["9", "0", "255"]"#),
    (ReleasesEarly, "a_delayed_publish", "the delivery `later` after 2"),
    (ReleasesEarly, "a_deferred_publish", "the delivery `later` after 2"),
    (ReleasesEarly, "a_retry_is_not", "the delivery `later` after 2"),
    (ReleasesEarly, "a_deferral_is_not", "the delivery `later` after 2"),
    (DelaysBlockEachOther, "a_long_delay", NOTHING),
    (MillisecondsAreU32, "a_delay_of_weeks", "after 2^32 ms"),
    (MillisecondsAreI32, "a_delay_of_weeks", "after 2^31 ms"),
    (MicrosecondsAreU32, "a_delay_of_weeks", "after 2^32 us"),
    (DropsFractionsOfSeconds, "a_delay_is_not_far", "`publish` after 1."),
    (ReleasesTenTimesLate, "a_delay_is_not_far", r#"no delivery from ["publish","#),
    (RoundsRetriesUpToMinutes, "a_delay_is_not_far", r#"no delivery from ["retry"]"#),
    (IgnoresPrefetch, "a_consumer_gets_no_more", "the delivery `c`"),
    (IgnoresPrefetchAndYields, "a_consumer_gets_no_more", "the delivery `c`"),
    (PrefetchOfZeroIsSixteen, "a_prefetch_of_zero", NOTHING),
    (DeadLetterKeepsItsSlot, "however_a_delivery", NOTHING),
    (KeepsTheFirstPrefetch, "each_consumer_has", NOTHING),
    (PrefetchIsU8, "a_prefetch_of_hundreds", NOTHING),
    (NeverWakes, "a_waiting_consumer", NOTHING),
    (WakesOnlyOnPublish, "a_freed_slot", NOTHING),
    (DispatchesLazily, "a_consumer_is_served", r#"["a"]"#),
    (DispatchesLazily, "consumers_take_turns", r#"["1", "2", "3"]"#),
    (IgnoresPrefetch, "a_consumer_that_regains", NOTHING),
    (RequeuesAtTheBack, "requeued_messages", r#"["high", "d", "b", "c", "a"]"#),
    (ForgetsRedelivery, "requeued_messages", r#"["high", "a", "b", "c", "d"]"#),
    (RedeliveryMarkSticks, "what_follows", r#"["a*"]"#),
    (LosesUnreadMessages, "dropping_a_stream", NOTHING),
    (MarksOnlyWhatWasYielded, "what_a_dropped_stream", r#"["b", "c", "d"]"#),
    (AckDoesNothing, "a_delivery_outlives", r#"["a*"]"#),
    (ConsumeRecoversWhatOthersHold, "a_stream_that_comes", "the delivery `a`"),
    (AckDoesNothing, "an_acked_message", "the delivery `a*`"),
    (HangsOnAck, "an_acked_message", NOTHING),
    (PanicsOnAck, "an_acked_message", "a panic: ack is broken"),
    (RaisesAttemptItself, "a_retry_sends", "attempt: 8"),
    (RaisesAttemptItself, "a_deferral_sends", "attempt: 8"),
    (AckEndsEarlierMessages, "a_settle_ends_only", NOTHING),
    (LosesDeadLetters, "a_dead_letter", "[]"),
    (KeysDeadLettersById, "many_dead_letters", r#"["0"]"#),
    (CutsReasons, "a_reason_of", "reason: `` from byte 255 of 255"),
    (AcksBeforeScheduling, "a_failed_retry", NOTHING),
    (CloseDoesNothing, "close_ends", NOTHING),
    (CloseDoesNothing, "a_closed_backend", "success"),
    (LowercasesHeaders, "an_envelope_arrives", r#""bcc""#),
    (AttemptIsU8, "an_envelope_arrives", "attempt: 255"),
    (DeferKeeps255Headers, "large_values_survive_each", "absent"),
    (RequeueCutsPayloads, "large_values_survive_a", "from byte 65535 of 65535"),
    (MergesCopies, "copies_of_one", NOTHING),
    (TruncatesPayloads, "input_at_the_limits", "of 1048576"),
    (DeclaresAnyName, "a_bad_queue_name", "success"),
    (TruncatesPayloads, "an_oversized_envelope", "success"),
    (FetchRacesAtAnAwait, "competing_consumers_get_each_message", "again"),
    (FetchRacesBetweenThreads, "competing_consumers_get_each_message", "again"),
    (FetchRacesForDelayedMessages, "competing_consumers_get_each_delayed", "again"),
    (PublishesOverwriteEachOther, "overlapping_publishes", NOTHING),
    (DeadLettersOverwriteEachOther, "overlapping_settles", r#"["3"]"#),
    (HidesDisconnects, "a_lost_connection_ends", "the end of the stream"),
    (StaleAckSucceeds, "a_lost_connection_puts", "success"),
    (AckRemovesNothing, "a_lost_connection_brings", "the delivery `acked*`"),
    (LostConnectionWipesDelays, "a_lost_connection_keeps", NOTHING),
    (MarksOnlyWhatWasYielded, "what_was_unread", r#"["a"]"#),
    (CloseDeletesUnreadMessages, "closing_a_client_leaves_its", NOTHING),
    (CloseEndsEveryClient, "closing_a_client_leaves_another", "the end of the stream"),
    (CloseWipesDelays, "a_delay_outlives", NOTHING),
    (FetchRacesBetweenClients, "competing_clients", "again"),
    (CountsDelayedAsPending, "depth_counts", "pending: 4"),
    (ListsNewestFirst, "listing_gives", r#"["f", "e"]"#),
    (RedriveKeepsTheCounts, "a_redriven_job", "attempt: 20, deferrals: 4"),
    (RedrivesEverything, "redrive_sends", "6"),
    (DiscardsOneLetterPerId, "discard_deletes", "1"),
    (PurgeTakesDeadLetters, "purge_deletes", "[]"),
    (DeleteOnlyPurges, "deleting_a_queue", NOTHING),
    (UnknownQueuesLookEmpty, "admin_calls_treat", "success"),
    (DepthIgnoresClose, "admin_calls_fail_after", "success"),
];

#[test]
fn each_flaw_fails_a_case_that_passes_without_it() {
    let mut misses = Vec::new();
    for &(flaw, name, came) in CATCHES {
        assert_eq!(Rig::new(None).run(name), Outcome::Passed);
        let mut rig = Rig::new(flaw);
        if came == NOTHING {
            rig.patience = SHORT_PATIENCE;
        }
        match rig.run(name) {
            Outcome::Failed(report) if line(&report, "came: ").contains(came) => {}
            Outcome::Failed(report) => misses.push(format!("{flaw:?}: no {came} in {report}")),
            _ => misses.push(format!("{flaw:?} got past {name}")),
        }
    }
    assert!(misses.is_empty(), "{}", misses.join("\n\n"));
}

#[test]
fn each_case_has_a_flaw_that_it_catches() {
    let tried = Vec::from_iter(CATCHES.iter().map(|(_, name, _)| case(name).name()));
    let untried = Vec::from_iter(every_case().filter(|case| !tried.contains(&case.name())));
    assert!(untried.is_empty(), "{untried:?}");
}

#[test]
fn a_race_between_threads_shows_only_if_the_harness_spawns() {
    let mut rig = Rig::new(FetchRacesBetweenThreads);
    rig.has_threads = false;
    assert_eq!(
        rig.run("competing_consumers_get_each_message"),
        Outcome::Passed
    );
}
