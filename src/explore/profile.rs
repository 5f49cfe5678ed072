//! All that differs between a gentle search and a thorough one.

/// Which mishaps a search has. The second includes the first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Tier {
    /// Released as it is, so nothing may join it.
    Gentle,
    Thorough,
}

/// In which order schedules are tried.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Priority {
    /// That in which their points were reached.
    AsReached,
    /// Those that are most likely to show a bug come first.
    LikelyFirst,
}

#[derive(Debug)]
pub(super) struct Profile {
    pub mishaps: Tier,
    pub priority: Priority,
    /// Also a panic that a supervisor or a `Worker` would survive.
    pub fails_on_any_panic: bool,
    /// A search in which no mishap can happen fails.
    pub insists_on_a_mishap: bool,
    /// A call that is repeated while nothing changes offers only its first few points.
    pub cuts_off_repeats: bool,
    /// A run that fails after `finish` is tried again with a longer quiet.
    pub waits_for_slow_code: bool,
    /// A supervisor waits longer and longer for a process that keeps failing.
    pub backs_off: bool,
    /// A schedule that fails is made as small and as short as it can be.
    pub shrinks: bool,
}

impl Profile {
    pub const GENTLE: &Self = &Self {
        mishaps: Tier::Gentle,
        priority: Priority::AsReached,
        fails_on_any_panic: false,
        insists_on_a_mishap: false,
        cuts_off_repeats: false,
        waits_for_slow_code: false,
        backs_off: false,
        shrinks: false,
    };

    pub const THOROUGH: &Self = &Self {
        mishaps: Tier::Thorough,
        priority: Priority::LikelyFirst,
        fails_on_any_panic: true,
        insists_on_a_mishap: true,
        cuts_off_repeats: true,
        waits_for_slow_code: true,
        backs_off: true,
        shrinks: true,
    };
}
