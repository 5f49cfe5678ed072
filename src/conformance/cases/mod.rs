//! The cases, in one module for each rule.

mod closing;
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

use super::Case;

macro_rules! table {
    ($([$($module:ident::$case:ident,)*])*) => {
        pub(super) const ALL: &[Case] = &[$($(Case {
            name: stringify!($case),
            rule: $module::RULE,
            check: |probe| Box::pin($module::$case(probe)),
        },)*)*];
    };
}

crate::__conformance_cases!(table,);
