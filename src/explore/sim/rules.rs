use std::time::Duration;

use super::real_io::Pace;

/// How one run is made and judged.
#[derive(Clone, Copy)]
pub(in crate::explore) struct Rules {
    pub is_thorough: bool,
    /// How long nothing must happen for `finish` to return.
    pub quiet: Duration,
    /// `Some` if the effects are real I/O.
    pub pace: Option<Pace>,
    pub is_traced: bool,
}
