//! The one description of each mishap: where it can strike, what it does there, and how it is told.
//!
//! A mishap is offered at a point only if its description has an effect for that kind of point, and
//! the simulation matches on those effects exhaustively. So none can be tried and do nothing.

mod brief;
mod lasting;
mod terms;

use std::time::Duration;

use self::terms::{AnyLength, Description, Length};
pub(super) use self::terms::{Dooms, Effect, OnCall, OnDependency, OnPause, OnStart};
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
    CrashBefore => brief::CRASH_BEFORE,
    CrashAfter => brief::CRASH_AFTER,
    Stall => brief::STALL,
    Cut => brief::CUT,
    Refused => brief::REFUSED,
    Fails => brief::FAILS,
    Unconfirmed => brief::UNCONFIRMED,
    HalfDone => brief::HALF_DONE,
    CutAfter => brief::CUT_AFTER,
    Slow => lasting::SLOW,
    Down => lasting::DOWN,
    Outage => lasting::OUTAGE,
    Blocked => lasting::BLOCKED,
    Echo => lasting::ECHO,
    Deploy => lasting::DEPLOY,
    Twin => brief::TWIN,
    Crowded => brief::CROWDED,
}

impl Mishap {
    /// Those that can strike at this action, in the order in which they are tried.
    pub(super) fn at(action: Action) -> impl Iterator<Item = (Self, Effect)> {
        (Self::ALL.iter()).filter_map(move |&mishap| Some((mishap, mishap.effect_at(action)?)))
    }

    pub(super) fn effect_at(self, action: Action) -> Option<Effect> {
        (self.description().effects.iter().copied()).find(|effect| effect.applies_to(action))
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
