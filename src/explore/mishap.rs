//! What can go wrong.

use std::time::Duration;

/// How long a stall lasts, and how long a process takes to start again.
pub(super) const SETBACK: Duration = Duration::from_secs(1);
/// How long `finish` waits for more to happen. It is enough for a restart, a reconnection or a short
/// pause between two of a worker's calls.
pub(super) const QUIET: Duration = Duration::from_secs(60);
/// Longer than the leases of job queues in tables, which go up to four hours.
pub(super) const LONGEST_WORK: Duration = Duration::from_secs(6 * 3_600);

/// Something that a broker, a network or an operating system can do to a process.
///
/// "A long time" is the search's [`lasting`](super::Explorer::lasting).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Mishap {
    /// A call gives [`Error::Backend`](crate::Error::Backend), and has no effect.
    Refused,
    /// A call takes full effect, and still gives `Error::Backend`: its confirmation was lost.
    /// The same can happen to a [`try_effect`](super::try_effect).
    Unconfirmed,
    /// A retry, deferral or dead letter is stored, but the original is put back, and the call gives
    /// `Error::Backend`.
    HalfDone,
    /// The connection is lost. A call gives [`Disconnected`](crate::Error::Disconnected), and the
    /// next one works. At a step, or as a job arrives, the process goes on 1 s later.
    Cut,
    /// The process dies before the call, the step or the job's arrival. It starts again 1 s later.
    CrashBefore,
    /// The process dies once the call or the [`effect`](super::effect()) has taken place. It starts
    /// again 1 s later.
    CrashAfter,
    /// A step, or a job's arrival, is 1 s late.
    Stall,
    /// [`Process::fails`](super::Process::fails) returns true, or a
    /// [`try_effect`](super::try_effect) fails without running.
    Fails,
    /// A publish or a settle takes effect, and then the connection is lost, so it gives
    /// `Disconnected`.
    CutAfter,
    /// A step, or a job's arrival, is a long time late.
    Slow,
    /// A dependency fails for a long time, in every process.
    Down,
    /// The broker is away for a minute, for every process.
    Outage,
    /// Every call that stores a message is refused for a minute, as in a memory alarm. Acks work.
    Blocked,
    /// An ack gives `Ok`, and the job still comes again a long time later, as `redelivered`.
    Echo,
    /// [`Process::stopping`](super::Process::stopping) becomes ready, and 30 s later the process
    /// is killed if it still runs. It starts again however it ended. It is tried only for a process
    /// that has called `stopping`.
    Deploy,
    /// A second instance of a process runs beside the first from its start, as a replica does. It
    /// is tried for a process that is [supervised](super::Run::supervise), or that calls
    /// [`stopping`](super::Process::stopping). The twin of `shop` is called `shop-twin`.
    Twin,
    /// Other work fills all but one of the slots of a process's consumers, so their prefetch is 1
    /// for the whole run. A prefetch of 0 is left alone.
    Crowded,
}
