use std::fmt;
use std::time::Duration;

use crate::support::text::{Span, excerpt};
use crate::{Error, Result};

pub(crate) const MAX_NAME_BYTES: usize = 200;
const RESERVED_PREFIXES: [&str; 2] = ["amq.", "membroker."];
pub(crate) const MAX_BROKER_DELAY: Duration = Duration::from_secs(365 * 86_400);

/// A queue's name and settings.
///
/// ```
/// use membroker::QueueConfig;
///
/// let emails = QueueConfig::new("emails").with_prefetch(1);
/// assert_eq!((emails.prefetch, emails.max_priority), (1, 10));
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct QueueConfig {
    /// The name. See [`validate`](Self::validate) for its limits.
    pub name: String,
    /// How many unsettled deliveries one consumer may have. 0 is unlimited.
    ///
    /// The value that counts is the one passed to [`consume`](crate::Backend::consume).
    pub prefetch: u16,
    /// The highest priority that RabbitMQ and a [strict](crate::MemoryBackendBuilder::strict)
    /// backend tell apart. Higher ones sort as this one.
    pub max_priority: u8,
    /// Whether RabbitMQ keeps copies of it on several nodes. See [`replicated`](Self::replicated()).
    pub replicated: bool,
}

impl QueueConfig {
    /// A queue with a prefetch of 16 and a maximum priority of 10.
    pub fn new(name: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            prefetch: 16,
            max_priority: 10,
            replicated: false,
        }
    }

    /// Sets [`prefetch`](Self::prefetch).
    #[must_use]
    pub fn with_prefetch(mut self, prefetch: u16) -> Self {
        self.prefetch = prefetch;
        self
    }

    /// Sets [`max_priority`](Self::max_priority).
    #[must_use]
    pub fn with_max_priority(mut self, max_priority: u8) -> Self {
        self.max_priority = max_priority;
        self
    }

    /// Makes it a quorum queue on RabbitMQ, which survives the loss of a node.
    ///
    /// Such a queue has no priorities, so this sets [`max_priority`](Self::max_priority) to 0.
    /// RabbitMQ and a [strict](crate::MemoryBackendBuilder::strict) backend refuse to declare it
    /// with any other, and refuse to change whether an existing queue is replicated.
    ///
    /// ```
    /// let payments = membroker::QueueConfig::new("payments").replicated();
    /// assert_eq!((payments.replicated, payments.max_priority), (true, 0));
    /// ```
    #[must_use]
    pub fn replicated(mut self) -> Self {
        self.replicated = true;
        self.with_max_priority(0)
    }

    /// Checks the name against the limits that all backends share.
    ///
    /// # Errors
    ///
    /// [`Error::Invalid`] unless the name is 1 to 200 bytes long, has no control character, and
    /// starts with neither `amq.` nor `membroker.`.
    pub fn validate(&self) -> Result<()> {
        validate_name(&self.name)
    }
}

/// A queue name in backticks. Every valid name fits whole.
pub(crate) struct QueueName<'a>(pub &'a str);

impl fmt::Display for QueueName<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "`{}`", excerpt(self.0, MAX_NAME_BYTES))
    }
}

/// What RabbitMQ, and so a strict backend, asks of a queue's settings.
pub(crate) fn validate_broker_settings(config: &QueueConfig) -> Result<()> {
    if config.replicated && config.max_priority != 0 {
        return Err(Error::Invalid(format!(
            "queue {} is replicated, so its max_priority must be 0, but is {}",
            QueueName(&config.name),
            config.max_priority
        )));
    }
    Ok(())
}

pub(crate) fn validate_name(name: &str) -> Result<()> {
    let problem = if name.is_empty() || name.len() > MAX_NAME_BYTES {
        let length = name.len();
        format!("is {length} bytes long; the limit is 1 to {MAX_NAME_BYTES} bytes")
    } else if let Some(control) = name.chars().find(|character| character.is_control()) {
        format!("has the control character {control:?}; none is allowed")
    } else if let Some(prefix) = RESERVED_PREFIXES.iter().find(|&&p| name.starts_with(p)) {
        format!("starts with `{prefix}`, which is reserved")
    } else {
        return Ok(());
    };
    let name = excerpt(name, 60);
    Err(Error::Invalid(format!("queue name `{name}` {problem}")))
}

/// The longest delay that RabbitMQ, and so a strict backend, accepts.
pub(crate) fn validate_broker_delay(delay: Duration) -> Result<()> {
    if delay > MAX_BROKER_DELAY {
        return Err(Error::Invalid(format!(
            "a delay of {} ({delay:?}) is over the limit of 365 days",
            Span(delay)
        )));
    }
    Ok(())
}
