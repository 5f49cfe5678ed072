//! What a process is doing at a point, and what it is open to there.

/// What a process is doing at a point.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Action {
    /// The first start of a process.
    Start,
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
    /// A call to a dependency of the user's.
    Dependency,
    /// A request through a proxy.
    Request,
}

impl Action {
    pub const ALL: &[Self] = &[
        Self::Declare,
        Self::Publish,
        Self::PublishDeferred,
        Self::Consume,
        Self::Receive,
        Self::Ack,
        Self::Retry,
        Self::Defer,
        Self::DeadLetter,
        Self::Requeue,
        Self::Step,
        Self::Dependency,
        Self::Request,
        Self::Start,
    ];

    /// Its name in a schedule.
    pub fn name(self) -> &'static str {
        match self {
            Self::Start => "start",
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
            Self::Dependency => "call",
            Self::Request => "request",
        }
    }

    /// Whether it is a call to the broker, or a settle.
    pub fn is_call(self) -> bool {
        matches!(self, Self::Declare | Self::Consume) || self.moves_a_job()
    }

    pub fn moves_a_job(self) -> bool {
        self.stores() || self.is_settle()
    }

    pub fn stores(self) -> bool {
        matches!(self, Self::Publish | Self::PublishDeferred) || self.stores_and_acks()
    }

    pub fn stores_and_acks(self) -> bool {
        matches!(self, Self::Retry | Self::Defer | Self::DeadLetter)
    }

    pub fn is_settle(self) -> bool {
        matches!(self, Self::Ack | Self::Requeue) || self.stores_and_acks()
    }

    /// Whether the process can be held up here, before it goes on.
    pub fn is_pause(self) -> bool {
        self == Self::Receive || self.starts_work()
    }

    /// Whether work of the user's follows, which outlives a crash.
    pub fn starts_work(self) -> bool {
        matches!(self, Self::Step | Self::Request)
    }

    pub fn needs_a_dependency(self) -> bool {
        matches!(self, Self::Dependency | Self::Request)
    }
}

/// What decides which of its action's mishaps can happen at one point.
#[derive(Clone, Copy, Default)]
pub(super) struct Exposure {
    /// The process listens for a deploy.
    pub is_stoppable: bool,
    /// The explorer sees the end of the work, and not only its start.
    pub is_wrapped: bool,
    /// The process has no connection to the broker that it could lose.
    pub is_unconnected: bool,
    /// A lasting mishap makes the call fail anyway.
    pub is_doomed: bool,
    /// The process is of the kind that production has replicas of.
    pub is_a_service: bool,
    /// It has a consumer with a prefetch above 1.
    pub has_spare_slots: bool,
}

impl Exposure {
    pub const WRAPPED: Self = Self {
        is_stoppable: false,
        is_wrapped: true,
        is_unconnected: false,
        is_doomed: false,
        is_a_service: false,
        has_spare_slots: false,
    };
}

/// `db` for `db/save`.
pub(super) fn dependency_of(name: &str) -> &str {
    name.split_once('/').map_or(name, |(first, _)| first)
}
