//! The one description of each mishap: where it can strike, what it does there, and how it is told.
//!
//! A mishap is offered at a point only if its description has an effect for that kind of point, and
//! the simulation matches on those effects exhaustively. So none can be tried and do nothing.

mod gentle;
mod terms;
mod thorough;

use std::time::Duration;

use self::terms::{AnyLength, Description, Length};
pub(super) use self::terms::{Dooms, Effect, OnCall, OnDependency, OnPause, OnStart, Strike};
use super::action::Action;
use super::mishap::{Mishap, SETBACK};

/// Makes the list of mishaps from the arms of an exhaustive `match`, so that it cannot lack one.
macro_rules! descriptions {
    ($($mishap:ident => $description:path,)*) => {
        impl Mishap {
            const ALL: &[Self] = &[$(Self::$mishap),*];

            pub(super) fn description(self) -> &'static Description {
                match self {
                    $(Self::$mishap => &$description,)*
                }
            }
        }
    };
}

// In the order in which they are tried at a point. A crash is first, as it is the easiest to picture.
descriptions! {
    CrashBefore => gentle::CRASH_BEFORE,
    CrashAfter => gentle::CRASH_AFTER,
    Stall => gentle::STALL,
    Cut => gentle::CUT,
    Refused => gentle::REFUSED,
    Fails => gentle::FAILS,
    Unconfirmed => gentle::UNCONFIRMED,
    HalfDone => gentle::HALF_DONE,
    CutAfter => thorough::CUT_AFTER,
    Slow => thorough::SLOW,
    Down => thorough::DOWN,
    Outage => thorough::OUTAGE,
    Blocked => thorough::BLOCKED,
    Echo => thorough::ECHO,
    Deploy => thorough::DEPLOY,
    Twin => thorough::TWIN,
    Crowded => thorough::CROWDED,
}

impl Mishap {
    /// Those that can strike at this action, in the order in which they are tried.
    pub(super) fn at(action: Action) -> impl Iterator<Item = (Self, &'static Strike)> {
        (Self::ALL.iter()).filter_map(move |&mishap| Some((mishap, mishap.strike(action)?)))
    }

    pub(super) fn strike(self, action: Action) -> Option<&'static Strike> {
        (self.description().strikes.iter()).find(|strike| strike.effect.applies_to(action))
    }

    pub(super) fn name(self) -> &'static str {
        self.description().name
    }

    /// Whether `finish` must wait it out.
    pub(super) fn lasts(self) -> bool {
        !matches!(self.description().length, Length::Brief)
    }

    /// `Some` if a schedule says how long it lasts.
    pub(super) fn any_length(self) -> Option<&'static AnyLength> {
        match &self.description().length {
            Length::Any(length) => Some(length),
            Length::Brief | Length::Fixed(_) => None,
        }
    }

    /// How long it lasts in a search, if it takes any time.
    pub(super) fn usual_length(self, lasting: Duration) -> Duration {
        match &self.description().length {
            Length::Brief => SETBACK,
            Length::Fixed(length) => *length,
            Length::Any(length) => length.usual.unwrap_or(lasting),
        }
    }
}
