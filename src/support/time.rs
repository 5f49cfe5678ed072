use std::time::Duration;

/// A delay or a sleep this long never ends. Tokio caps a sleep here, and its paused clock would
/// jump to it.
pub(crate) const ENDLESS: Duration = Duration::from_secs(30 * 365 * 86_400);
