//! What can go wrong, and where.

use std::time::Duration;

/// How long a stall lasts, and how long a process takes to start again.
pub(super) const SETBACK: Duration = Duration::from_secs(1);

/// Something that a broker, a network or an operating system can do to a process.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Mishap {
    /// A call gives [`Error::Backend`](crate::Error::Backend), and has no effect.
    Refused,
    /// A call takes full effect, and still gives `Error::Backend`: its confirmation was lost.
    Unconfirmed,
    /// A retry, deferral or dead letter is stored, but the original is put back, and the call gives
    /// `Error::Backend`.
    HalfDone,
    /// The connection is lost. A call gives [`Disconnected`](crate::Error::Disconnected), and the
    /// next one works. At a step, or as a job arrives, the process goes on 1 s later.
    Cut,
    /// The process dies before the call, the step or the job's arrival. It starts again 1 s later.
    CrashBefore,
    /// The process dies once the call has taken effect. It starts again 1 s later.
    CrashAfter,
    /// A step, or a job's arrival, is 1 s late.
    Stall,
    /// [`Process::fails`](super::Process::fails) returns true.
    Fails,
}

impl Mishap {
    /// Its name in a schedule.
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Refused => "refused",
            Self::Unconfirmed => "unconfirmed",
            Self::HalfDone => "half-done",
            Self::Cut => "cut",
            Self::CrashBefore => "crash-before",
            Self::CrashAfter => "crash-after",
            Self::Stall => "stall",
            Self::Fails => "fails",
        }
    }
}

/// What a process is doing at a point.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Action {
    Declare,
    Publish,
    /// `Backend::defer`.
    PublishDeferred,
    Consume,
    Receive,
    Ack,
    Retry,
    Defer,
    DeadLetter,
    Requeue,
    Step,
    Fails,
}

impl Action {
    pub const ALL: [Self; 12] = {
        use Action::*;
        [
            Declare,
            Publish,
            PublishDeferred,
            Consume,
            Receive,
            Ack,
            Retry,
            Defer,
            DeadLetter,
            Requeue,
            Step,
            Fails,
        ]
    };

    /// Its name in a schedule.
    pub fn name(self) -> &'static str {
        match self {
            Self::Declare => "declare",
            Self::Publish => "publish",
            Self::PublishDeferred => "publish-deferred",
            Self::Consume => "consume",
            Self::Receive => "receive",
            Self::Ack => "ack",
            Self::Retry => "retry",
            Self::Defer => "defer",
            Self::DeadLetter => "dead-letter",
            Self::Requeue => "requeue",
            Self::Step => "step",
            Self::Fails => "call",
        }
    }

    /// In the order in which they are tried. A crash comes first, as it is the easiest to picture.
    pub fn mishaps(self) -> &'static [Mishap] {
        use Mishap::*;
        match self {
            Self::Retry | Self::Defer | Self::DeadLetter => {
                &[CrashBefore, CrashAfter, Cut, Refused, Unconfirmed, HalfDone]
            }
            Self::Receive | Self::Step => &[CrashBefore, Stall, Cut],
            Self::Fails => &[Fails],
            _ => &[CrashBefore, CrashAfter, Cut, Refused, Unconfirmed],
        }
    }

    pub fn is_settle(self) -> bool {
        matches!(
            self,
            Self::Ack | Self::Retry | Self::Defer | Self::DeadLetter | Self::Requeue
        )
    }
}
