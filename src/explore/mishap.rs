//! What can go wrong, and where.

use std::time::Duration;

/// How long a stall lasts, and how long a process takes to start again.
pub(super) const SETBACK: Duration = Duration::from_secs(1);
/// How long `finish` waits for more to happen. It is enough for a restart, a reconnection or a short
/// pause between two of a worker's calls.
pub(super) const QUIET: Duration = Duration::from_secs(60);
/// About as long as a broker takes to restart, or an operator's alarm to clear.
const BROKER_TROUBLE: Duration = Duration::from_secs(60);
/// What Kubernetes gives a pod by default.
const DEPLOY_GRACE: Duration = Duration::from_secs(30);

/// Something that a broker, a network or an operating system can do to a process.
///
/// Those from `CutAfter` on happen only in a [thorough](super::Explorer::thorough) search. "A long
/// time" is its [`lasting`](super::Explorer::lasting).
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
    /// The process dies once the call has taken effect. It starts again 1 s later.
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
    /// is killed if it still runs. It starts again however it ended.
    Deploy,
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
            Self::CutAfter => "cut-after",
            Self::Slow => "slow",
            Self::Down => "down",
            Self::Outage => "outage",
            Self::Blocked => "blocked",
            Self::Echo => "echo",
            Self::Deploy => "deploy",
        }
    }

    pub(super) fn is_thorough(self) -> bool {
        self == Self::CutAfter || self.lasts()
    }

    /// Whether `finish` must wait it out.
    pub(super) fn lasts(self) -> bool {
        self == Self::Deploy || self.has_any_length()
    }

    /// Whether a schedule says how long it lasts.
    pub(super) fn has_any_length(self) -> bool {
        use Mishap::*;
        matches!(self, Slow | Down | Outage | Blocked | Echo)
    }

    /// How long it lasts in a search, if it takes any time.
    pub(super) fn usual_length(self, lasting: Duration) -> Duration {
        match self {
            Self::Slow | Self::Down | Self::Echo => lasting,
            Self::Outage | Self::Blocked => BROKER_TROUBLE,
            Self::Deploy => DEPLOY_GRACE,
            _ => SETBACK,
        }
    }
}

/// `db` for `db/save`.
pub(super) fn dependency_of(name: &str) -> &str {
    name.split_once('/').map_or(name, |(first, _)| first)
}

/// Which of its action's mishaps can happen at one point.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Exposure {
    Usual,
    /// The process listens for a deploy.
    Stoppable,
    /// The call has an effect, whose answer can be lost.
    Answered,
    /// A lasting mishap makes the call fail anyway.
    Doomed,
}

impl Exposure {
    pub fn allows(self, action: Action, mishap: Mishap) -> bool {
        match (action, mishap) {
            _ if self == Self::Doomed => mishap == Mishap::CrashBefore,
            (_, Mishap::Deploy) => self == Self::Stoppable,
            (Action::Fails, Mishap::Unconfirmed) => self == Self::Answered,
            _ => true,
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
    #[rustfmt::skip]
    pub fn mishaps(self) -> &'static [Mishap] {
        use Mishap::*;
        match self {
            Self::Declare | Self::Consume =>
                &[CrashBefore, CrashAfter, Cut, Refused, Unconfirmed],
            Self::Publish | Self::PublishDeferred =>
                &[CrashBefore, CrashAfter, Cut, Refused, Unconfirmed, CutAfter, Outage, Blocked],
            Self::Retry | Self::Defer | Self::DeadLetter =>
                &[CrashBefore, CrashAfter, Cut, Refused, Unconfirmed, HalfDone, CutAfter, Outage, Blocked],
            Self::Ack =>
                &[CrashBefore, CrashAfter, Cut, Refused, Unconfirmed, CutAfter, Outage, Echo],
            Self::Requeue =>
                &[CrashBefore, CrashAfter, Cut, Refused, Unconfirmed, CutAfter, Outage],
            Self::Receive | Self::Step => &[CrashBefore, Stall, Cut, Slow, Deploy],
            Self::Fails => &[Fails, Unconfirmed, Down],
        }
    }

    pub fn stores(self) -> bool {
        self.mishaps().contains(&Mishap::Blocked)
    }

    pub fn is_settle(self) -> bool {
        matches!(
            self,
            Self::Ack | Self::Retry | Self::Defer | Self::DeadLetter | Self::Requeue
        )
    }
}
