//! How users describe a fault, and the error that it causes.

use std::fmt;

use crate::queue::{QueueName, validate_name};

/// A call that a [`Fault`] can fail.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Op {
    /// [`Backend::declare`](crate::Backend::declare).
    Declare,
    /// [`Backend::publish`](crate::Backend::publish), with or without a delay.
    Publish,
    /// Both [`Backend::defer`](crate::Backend::defer) and [`Delivery::defer`](crate::Delivery::defer).
    Defer,
    /// [`Backend::consume`](crate::Backend::consume).
    Consume,
    /// [`Delivery::ack`](crate::Delivery::ack).
    Ack,
    /// [`Delivery::retry`](crate::Delivery::retry).
    Retry,
    /// [`Delivery::dead_letter`](crate::Delivery::dead_letter).
    DeadLetter,
    /// [`Delivery::requeue`](crate::Delivery::requeue).
    Requeue,
}

/// How much of a call takes effect before it fails.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Mode {
    NoEffect,
    BeforeAck,
    AfterEffect,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Chance {
    pub probability: f64,
    pub seed: u64,
}

/// A failure to [`inject`](crate::MemoryBackend::inject).
///
/// As it comes, it fails the next matching call once, with an [`InjectedFault`], and the call has
/// no effect. A delivery whose settle fails like that is put back.
///
/// ```
/// use membroker::{Backend, Envelope, Fault, MemoryBackend, Op, QueueConfig};
///
/// # futures::executor::block_on(async {
/// let backend = MemoryBackend::builder().strict().build();
/// backend.declare(&[QueueConfig::new("emails")]).await.unwrap();
/// backend.inject(Fault::on(Op::Publish).queue("emails").after_effect());
///
/// assert!(backend.publish(&Envelope::new("emails", "welcome"), None).await.is_err());
/// assert_eq!(backend.pending("emails"), 1);
/// # });
/// ```
#[derive(Clone, Debug)]
#[must_use = "a fault does nothing until it is passed to `MemoryBackend::inject`"]
pub struct Fault {
    pub(super) op: Op,
    pub(super) queue: Option<String>,
    pub(super) skip: usize,
    pub(super) times: Option<usize>,
    pub(super) mode: Mode,
    pub(super) chance: Option<Chance>,
}

impl Fault {
    /// A fault on the next call of `op`, on any queue.
    pub fn on(op: Op) -> Self {
        Self {
            op,
            queue: None,
            skip: 0,
            times: None,
            mode: Mode::NoEffect,
            chance: None,
        }
    }

    /// Matches only calls about this queue. For a settle that is the delivered message's queue,
    /// and for a `declare` any queue in the list.
    ///
    /// # Panics
    ///
    /// If no queue can have this name.
    #[track_caller]
    pub fn queue(mut self, queue: impl Into<String>) -> Self {
        let queue = queue.into();
        if let Err(error) = validate_name(&queue) {
            panic!("this fault could never fire: {error}");
        }
        self.queue = Some(queue);
        self
    }

    /// Lets the first `calls` matching calls through.
    pub fn skip(mut self, calls: usize) -> Self {
        self.skip = calls;
        self
    }

    /// Fails `calls` calls instead of one. With [`randomly`](Self::randomly), at most that many.
    ///
    /// # Panics
    ///
    /// If `calls` is 0.
    #[track_caller]
    pub fn times(mut self, calls: usize) -> Self {
        assert!(
            calls > 0,
            "this fault could never fire: `times` is 0, and must be at least 1"
        );
        self.times = Some(calls);
        self
    }

    /// The call takes full effect and still returns the error, as when a confirmation is lost.
    ///
    /// # Panics
    ///
    /// If [`before_ack`](Self::before_ack) is set.
    #[track_caller]
    pub fn after_effect(self) -> Self {
        self.with_mode(Mode::AfterEffect)
    }

    /// The settle stores its next message or its dead letter, then fails to ack: the original is
    /// put back, and the job now exists twice.
    ///
    /// On [`Op::Defer`] this matches `Delivery::defer` alone, since `Backend::defer` has no ack.
    ///
    /// # Panics
    ///
    /// Unless the operation is [`Op::Retry`], [`Op::Defer`] or [`Op::DeadLetter`], or if
    /// [`after_effect`](Self::after_effect) is set.
    #[track_caller]
    pub fn before_ack(self) -> Self {
        assert!(
            matches!(self.op, Op::Retry | Op::Defer | Op::DeadLetter),
            "`before_ack` makes no sense on Op::{:?}: only Retry, Defer and DeadLetter store \
             something and then ack",
            self.op
        );
        self.with_mode(Mode::BeforeAck)
    }

    #[track_caller]
    fn with_mode(mut self, mode: Mode) -> Self {
        assert!(
            self.mode == Mode::NoEffect || self.mode == mode,
            "a fault cannot be both `before_ack` and `after_effect`: inject one of each instead"
        );
        self.mode = mode;
        self
    }

    /// Fails each matching call with this probability, until
    /// [`clear_faults`](crate::MemoryBackend::clear_faults).
    ///
    /// The same seed and the same calls give the same failures on every platform, and will in
    /// later releases.
    ///
    /// # Panics
    ///
    /// Unless `probability` is between 0 and 1, both included.
    #[track_caller]
    pub fn randomly(mut self, probability: f64, seed: u64) -> Self {
        assert!(
            (0.0..=1.0).contains(&probability),
            "a fault's probability must be between 0 and 1, but is {probability}"
        );
        self.chance = Some(Chance { probability, seed });
        self
    }

    pub(crate) fn queue_name(&self) -> Option<&str> {
        self.queue.as_deref()
    }

    pub(crate) fn describe(&self) -> String {
        let on = (self.queue.as_deref()).map(|queue| format!(" on {}", QueueName(queue)));
        let skip = (self.skip > 0).then(|| format!(", skip {}", self.skip));
        let chance = (self.chance).map(|chance| format!(", probability {}", chance.probability));
        let mode = match self.mode {
            Mode::NoEffect => None,
            Mode::BeforeAck => Some(", before_ack".to_owned()),
            Mode::AfterEffect => Some(", after_effect".to_owned()),
        };
        let options: String = [on, skip, chance, mode].into_iter().flatten().collect();
        format!("Op::{:?}{options}", self.op)
    }
}

/// What [`Error::Backend`](crate::Error::Backend) holds when a [`Fault`] fires.
///
/// ```
/// use membroker::{Backend, Error, Fault, InjectedFault, MemoryBackend, Op};
///
/// let backend = MemoryBackend::builder().strict().build();
/// backend.inject(Fault::on(Op::Declare));
/// let outcome = futures::executor::block_on(backend.declare(&[]));
/// assert!(matches!(outcome, Err(Error::Backend(source)) if source.is::<InjectedFault>()));
/// ```
#[derive(Clone, Copy, Debug)]
pub struct InjectedFault {
    pub(super) op: Op,
    pub(super) mode: Mode,
}

impl InjectedFault {
    pub(super) fn prevents_effect(&self) -> bool {
        self.mode == Mode::NoEffect
    }

    /// Short enough for a timeline.
    pub(super) fn summary(&self) -> String {
        let when = match self.mode {
            Mode::NoEffect => "no effect",
            Mode::BeforeAck => "before the ack",
            Mode::AfterEffect => "after its effect",
        };
        format!("{:?}, {when}", self.op)
    }
}

impl fmt::Display for InjectedFault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "injected fault on {}", self.summary())
    }
}

impl std::error::Error for InjectedFault {}
