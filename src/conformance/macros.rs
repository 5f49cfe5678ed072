//! The tests that are made from the list of cases.

use super::{Case, Harness, Outcome};

/// Makes one test for each conformance case, in the module where it stands.
///
/// It takes the attributes that make an `async fn` a test, then an expression for a fresh
/// [`Harness`](crate::conformance::Harness). The expression is evaluated in each test, and may
/// `.await`. Options follow, in any order.
///
/// | Option | The harness needs | Effect |
/// |---|---|---|
/// | `with_cuts` | `cut_connection` | Runs the cases about a lost connection, which otherwise show as ignored |
/// | `with_second_client` | `second_client` | Adds cases in which two clients share the broker, and one of them closes |
/// | `with_admin` | `admin` | Adds the cases for `Admin` |
/// | `pull_based` | | Leaves out the five cases that need eager dispatch |
/// | `skip = [name, ...]` | | Shows these cases as ignored |
///
/// Three of those five check that consumers are served in turn without being polled. Two check that a
/// message is `redelivered` if a consumer was given it and never read it.
///
/// A case fails if the harness lacks what it needs, so a skip never shows as a pass.
/// `cargo test -- --ignored` runs the skipped cases too. To do without the macro, call
/// [`Case::run`](crate::conformance::Case::run).
///
/// One case sends messages with delays of up to 50 days, to show that they do not overflow. They stay on
/// the broker that long, unless your [`clean_up`](crate::conformance::Harness::clean_up) removes them. A
/// backend may refuse them with `Invalid`.
///
/// ```
/// # struct Redis; impl Redis { async fn connect() -> Self { Self } }
/// mod on_tokio {
///     membroker::conformance::tests!(#[tokio::test] super::Redis::connect().await, with_cuts);
/// }
/// mod on_async_std {
///     membroker::conformance::tests!(
///         #[async_std::test]
///         super::Redis::connect().await,
///         pull_based,
///         skip = [input_at_the_limits_is_accepted],
///     );
/// }
/// # fn main() {}
/// ```
///
/// A name that is no case does not compile:
///
/// ```compile_fail,E0599
/// membroker::conformance::tests!(#[tokio::test] Redis, skip = [no_such_case]);
/// # fn main() {}
/// ```
#[doc(hidden)]
#[macro_export]
macro_rules! __conformance_tests {
    (#[$($attribute:tt)*] $($rest:tt)*) => {
        $crate::__conformance_options!(@attributes [#[$($attribute)*]] $($rest)*);
    };
}

/// Reads the arguments of `tests!`. The settings are, in order: the attributes of a case that cuts,
/// whether to make the eager, second-client and `Admin` cases, and the names to skip.
#[doc(hidden)]
#[macro_export]
macro_rules! __conformance_options {
    (@attributes [$($seen:tt)*] #[$($attribute:tt)*] $($rest:tt)*) => {
        $crate::__conformance_options!(@attributes [$($seen)* #[$($attribute)*]] $($rest)*);
    };
    (@attributes $attributes:tt $harness:expr $(, $($options:tt)*)?) => {
        $crate::__conformance_options!(
            ($attributes ($harness))
            [
                [#[ignore = "skipped: needs `Harness::cut_connection`, and `with_cuts` in the macro"]]
                yes no no []
            ]
            $($($options)*)?
        );
    };
    ($test:tt [$cuts:tt $($others:tt)*] with_cuts $(, $($rest:tt)*)?) => {
        $crate::__conformance_options!($test [[] $($others)*] $($($rest)*)?);
    };
    ($test:tt [$cuts:tt $eager:tt $($others:tt)*] pull_based $(, $($rest:tt)*)?) => {
        $crate::__conformance_options!($test [$cuts no $($others)*] $($($rest)*)?);
    };
    ($test:tt [$cuts:tt $eager:tt $second:tt $($others:tt)*]
        with_second_client $(, $($rest:tt)*)?) => {
        $crate::__conformance_options!($test [$cuts $eager yes $($others)*] $($($rest)*)?);
    };
    ($test:tt [$cuts:tt $eager:tt $second:tt $admin:tt $skip:tt]
        with_admin $(, $($rest:tt)*)?) => {
        $crate::__conformance_options!($test [$cuts $eager $second yes $skip] $($($rest)*)?);
    };
    ($test:tt [$cuts:tt $eager:tt $second:tt $admin:tt [$($skip:ident)*]]
        skip = [$($name:ident),* $(,)?] $(, $($rest:tt)*)?) => {
        $crate::__conformance_options!(
            $test [$cuts $eager $second $admin [$($skip)* $($name)*]] $($($rest)*)?
        );
    };
    ($test:tt $settings:tt) => {
        $crate::__conformance_cases!($crate::__conformance_make, ($) $test $settings);
    };
    ($test:tt $settings:tt $($unknown:tt)+) => {
        ::core::compile_error!(::core::concat!(
            "expected `with_cuts`, `with_second_client`, `with_admin`, `pull_based` or ",
            "`skip = [name, ...]`, with commas between them, but found `",
            ::core::stringify!($($unknown)+),
            "`"
        ));
    };
}

/// Makes the tests, given the settings and the groups of cases.
#[doc(hidden)]
#[macro_export]
macro_rules! __conformance_make {
    (($dollar:tt) $test:tt [$cuts:tt $eager:tt $second:tt $admin:tt [$($skip:ident)*]]
        $any_cases:tt $eager_cases:tt $cutting_cases:tt $eager_cutting_cases:tt
        $second_cases:tt $admin_cases:tt) => {
        $(const _: $crate::conformance::CaseName = $crate::conformance::CaseName::$skip;)*

        // A macro can compare two names only by making a macro that matches one of them.
        macro_rules! __conformance_test_or_skip {
            $(($skip $dollar test:tt $dollar more:tt) => {
                $crate::__conformance_make!(
                    @one $dollar test [#[ignore = "skipped: listed in `skip`"]] $skip
                );
            };)*
            ($dollar case:ident $dollar test:tt $dollar more:tt) => {
                $crate::__conformance_make!(@one $dollar test $dollar more $dollar case);
            };
        }

        $crate::__conformance_make!(@group yes $test [] $any_cases);
        $crate::__conformance_make!(@group $eager $test [] $eager_cases);
        $crate::__conformance_make!(@group yes $test $cuts $cutting_cases);
        $crate::__conformance_make!(@group $eager $test $cuts $eager_cutting_cases);
        $crate::__conformance_make!(@group $second $test [] $second_cases);
        $crate::__conformance_make!(@group $admin $test [] $admin_cases);
    };
    // Not made at all, since tests that need a broker are often run with `--ignored`.
    (@group no $($unused:tt)*) => {};
    (@group yes $test:tt $more:tt [$($module:ident::$case:ident,)*]) => {
        $(__conformance_test_or_skip!($case $test $more);)*
    };
    (@one ([$($attributes:tt)*] ($harness:expr)) [$($more:tt)*] $case:ident) => {
        $($attributes)*
        $($more)*
        async fn $case() {
            $crate::conformance::run_as_test(stringify!($case), &$harness).await;
        }
    };
}

/// The body of each generated test.
pub async fn run_as_test(name: &str, harness: &dyn Harness) {
    let mut cases = Case::all().iter().chain(Case::opt_in());
    let case = cases.find(|case| case.name == name);
    match case.expect("the macro lists only cases").run(harness).await {
        Outcome::Passed => {}
        Outcome::Skipped(why) => panic!("{name} was skipped, which is not a pass: {why}"),
        Outcome::Failed(text) => panic!("{text}"),
    }
}
