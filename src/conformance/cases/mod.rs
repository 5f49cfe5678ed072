//! The cases, in one module for each rule.

mod admin;
mod clients;
mod closing;
mod concurrency;
mod connection;
mod dead_letters;
mod declaring;
mod delays;
mod dispatch;
mod envelopes;
mod failed_settles;
mod limits;
mod ordering;
mod prefetch;
mod putting_back;
mod settling;
mod streams;
mod waking;

use super::Case;

macro_rules! case {
    ($module:ident::$case:ident, needs_eager_dispatch: $eager:literal) => {
        Case {
            name: stringify!($case),
            rule: $module::RULE,
            needs_eager_dispatch: $eager,
            check: |probe| Box::pin($module::$case(probe)),
        }
    };
}

macro_rules! tables {
    (@all $any:tt $eager:tt $cutting:tt $eager_cutting:tt $second_client:tt $admin:tt) => {
        tables!(@table ALL, false $any true $eager false $cutting true $eager_cutting);
        tables!(@table OPT_IN, false $second_client false $admin);
        tables!(@names $any $eager $cutting $eager_cutting $second_client $admin);
    };
    (@table $name:ident, $($eager:literal [$($module:ident::$case:ident,)*])*) => {
        pub(super) const $name: &[Case] =
            &[$($(case!($module::$case, needs_eager_dispatch: $eager),)*)*];
    };
    (@names $([$($module:ident::$case:ident,)*])*) => {
        /// Lets the compiler check the names in `skip`, and suggest the right one.
        #[allow(non_camel_case_types, missing_docs)]
        #[derive(Debug)]
        #[non_exhaustive]
        pub enum CaseName { $($($case,)*)* }
    };
}

crate::__conformance_cases!(tables, @all);
