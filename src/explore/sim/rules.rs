use std::time::Duration;

use super::real_io::Pace;
use super::restarts::Restarts;
use crate::explore::profile::Profile;
use crate::explore::world::World;

/// How one run is made and judged.
#[derive(Clone, Copy)]
pub(in crate::explore) struct Rules {
    pub profile: &'static Profile,
    pub world: World,
    /// How long nothing must happen for `finish` to return.
    pub quiet: Duration,
    /// For effects that are real I/O.
    pub pace: Pace,
    pub restarts: Restarts,
    /// Whether the search is to try any, in this run or a later one.
    pub has_mishaps: bool,
    pub is_traced: bool,
}
