//! The list of cases, and the tests made from it.

use super::{Case, Harness, Outcome};

/// Makes one test for each conformance case, in the module where it stands.
///
/// It takes the attributes that make an `async fn` a test, then an expression for a fresh
/// [`Harness`](crate::conformance::Harness). The expression is evaluated in each test, and may
/// `.await`.
///
/// The cases that cut the connection are marked `#[ignore]`, unless `with_cuts` follows the
/// expression. If one is run on a harness that cannot cut, it fails: a skip never shows as a pass.
///
/// ```
/// # struct Redis; impl Redis { async fn connect() -> Self { Self } }
/// mod on_tokio {
///     membroker::conformance::tests!(#[tokio::test] super::Redis::connect().await, with_cuts);
/// }
/// mod on_async_std {
///     membroker::conformance::tests!(#[async_std::test] super::Redis::connect().await);
/// }
/// # fn main() {}
/// ```
#[doc(hidden)]
#[macro_export]
macro_rules! __conformance_tests {
    (@make $attributes:tt $harness:tt $if_cutting:tt
        [$($module:ident::$case:ident,)*] [$($cut_module:ident::$cut_case:ident,)*]) => {
        $($crate::__conformance_tests!(@one $attributes [] $harness $case);)*
        $($crate::__conformance_tests!(@one $attributes $if_cutting $harness $cut_case);)*
    };
    (@one [$($attributes:tt)*] [$($more:tt)*] ($harness:expr) $case:ident) => {
        $($attributes)*
        $($more)*
        async fn $case() {
            $crate::conformance::run_as_test(stringify!($case), &$harness).await;
        }
    };
    ($(#[$($attribute:tt)*])+ $first:ident $($rest:tt)*) => {
        $crate::__conformance_tests!(@options [$(#[$($attribute)*])+] $first $($rest)*);
    };
    (@options $attributes:tt $harness:expr, with_cuts $(,)?) => {
        $crate::__conformance_cases!($crate::__conformance_tests, @make $attributes ($harness) []);
    };
    (@options $attributes:tt $harness:expr $(,)?) => {
        $crate::__conformance_cases!(
            $crate::__conformance_tests,
            @make $attributes ($harness)
            [#[ignore = "skipped: needs `Harness::cut_connection`, and `with_cuts` in the macro"]]
        );
    };
    ($(#[$($attribute:tt)*])+ {$($block:tt)*} $($rest:tt)*) => {
        $crate::__conformance_tests!(@options [$(#[$($attribute)*])+] {$($block)*} $($rest)*);
    };
}

/// Calls a macro with the cases that any harness can run, and then those that cut the connection.
#[doc(hidden)]
#[macro_export]
macro_rules! __conformance_cases {
    ($callback:path, $($arguments:tt)*) => {
        $callback! {
            $($arguments)*
            [
                declaring::declaring_again_disturbs_nothing,
                ordering::higher_priorities_go_first_and_ties_keep_their_order,
                ordering::released_messages_are_ordered_like_plain_ones,
                ordering::equal_delays_keep_their_order,
                delays::a_delayed_publish_is_not_early,
                delays::a_deferred_publish_is_not_early,
                delays::a_retry_is_not_early,
                delays::a_deferral_is_not_early,
                delays::a_long_delay_does_not_block_a_short_one,
                prefetch::a_consumer_gets_no_more_than_its_prefetch,
                prefetch::a_prefetch_of_zero_is_unlimited,
                prefetch::however_a_delivery_ends_its_slot_is_freed,
                dispatch::a_consumer_is_served_without_polling,
                dispatch::a_waiting_consumer_is_woken,
                dispatch::consumers_take_turns,
                dispatch::a_consumer_that_regains_room_goes_last,
                putting_back::requeued_messages_regain_their_places,
                streams::dropping_a_stream_puts_back_what_it_has_not_yielded,
                streams::a_delivery_outlives_its_stream,
                settling::an_acked_message_does_not_come_again,
                settling::a_retry_sends_next_as_given,
                settling::a_deferral_sends_next_as_given,
                dead_letters::a_dead_letter_is_stored_with_its_reason,
                failed_settles::a_failed_retry_or_deferral_puts_the_original_back,
                closing::close_ends_every_stream,
                closing::a_closed_backend_refuses_work,
                envelopes::an_envelope_arrives_as_it_was_sent,
                limits::input_at_the_limits_is_accepted,
                limits::a_bad_queue_name_is_invalid,
                limits::an_oversized_envelope_is_invalid,
            ]
            [
                connection::a_lost_connection_ends_each_stream_with_one_error,
                connection::a_lost_connection_puts_back_all_that_was_in_flight,
            ]
        }
    };
}

/// The body of each generated test.
pub async fn run_as_test(name: &str, harness: &dyn Harness) {
    let case = Case::all().iter().find(|case| case.name == name);
    match case.expect("the macro lists only cases").run(harness).await {
        Outcome::Passed => {}
        Outcome::Skipped(why) => panic!("{name} was skipped, which is not a pass: {why}"),
        Outcome::Failed(text) => panic!("{text}"),
    }
}
