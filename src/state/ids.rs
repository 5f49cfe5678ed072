//! How the parts refer to one another's things.

slotmap::new_key_type! {
    pub(crate) struct QueueId;
    pub(crate) struct ConsumerId;
    pub(crate) struct WatchId;
}

/// An accepted message. It is valid until the event that ends the message has been recorded.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct MessageId(pub u32);

/// A connection.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct ClientId(pub(super) u64);

impl ClientId {
    /// The backend's own handles.
    pub const BACKEND: Self = Self(0);

    pub fn number(self) -> u64 {
        self.0
    }
}

/// A stretch of the run. Waits begin new ones, to tell what is going on from what has stalled,
/// which the backend's clock cannot do: it may stand still, or race.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Mark(pub(super) u64);

impl Mark {
    /// Everything is older than this.
    pub const END: Self = Self(u64::MAX);
}
