use crate::queue::QueueName;

/// Any error, boxed: what [`Error::Codec`] and [`Error::Backend`] hold.
pub type BoxedError = Box<dyn std::error::Error + Send + Sync + 'static>;

/// A result whose error is [`Error`] unless stated otherwise.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call to a backend or a delivery failed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The backend was closed. This is final.
    #[error("the backend is shut down")]
    ShutDown,
    /// The connection to the broker was lost. The same handle works again once the broker is back.
    #[error("the connection to the broker was lost")]
    Disconnected,
    /// The named queue has not been declared.
    #[error("queue {} has not been declared", QueueName(.0))]
    UnknownQueue(String),
    /// An argument is past a limit. The text names the value and the limit.
    #[error("invalid input: {0}")]
    Invalid(String),
    /// A payload could not be encoded or decoded.
    #[error("payload codec failed: {0}")]
    Codec(#[source] BoxedError),
    /// The backend failed in some other way. The call may or may not have taken effect.
    #[error("backend failed: {0}")]
    Backend(#[source] BoxedError),
}

impl Error {
    /// Wraps a backend's own error, or a message, in [`Error::Backend`].
    ///
    /// ```
    /// let error = membroker::Error::backend("disk full");
    /// assert_eq!(error.to_string(), "backend failed: disk full");
    /// ```
    pub fn backend(source: impl Into<BoxedError>) -> Self {
        Self::Backend(source.into())
    }

    /// Whether the same call may work later: true for [`Disconnected`](Self::Disconnected) and
    /// [`Backend`](Self::Backend). Pause before you try again.
    ///
    /// ```
    /// use membroker::Error;
    ///
    /// assert!(Error::Disconnected.is_transient());
    /// assert!(!Error::ShutDown.is_transient());
    /// ```
    pub fn is_transient(&self) -> bool {
        matches!(self, Self::Disconnected | Self::Backend(_))
    }
}
