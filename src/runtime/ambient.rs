//! The tokio runtime that a caller is in. Without the `tokio` feature there never is one, which
//! keeps that feature out of the code that uses this.
//!
//! `now` and `adapter` are only for a caller to whom `id` has just given `Some`.

pub(crate) use imp::{RuntimeId, adapter, id, now};

#[cfg(feature = "tokio")]
mod imp {
    use std::sync::Arc;
    use std::time::Instant;

    use crate::runtime::{Runtime, Tokio};

    pub(crate) type RuntimeId = tokio::runtime::Id;

    #[inline]
    pub(crate) fn id() -> Option<RuntimeId> {
        Some(tokio::runtime::Handle::try_current().ok()?.id())
    }

    #[inline]
    pub(crate) fn now() -> Instant {
        tokio::time::Instant::now().into_std()
    }

    pub(crate) fn adapter() -> Arc<dyn Runtime> {
        Arc::new(Tokio::current())
    }
}

#[cfg(not(feature = "tokio"))]
mod imp {
    pub(crate) use crate::runtime::fallback as adapter;

    pub(crate) type RuntimeId = u64;

    pub(crate) fn id() -> Option<RuntimeId> {
        None
    }

    pub(crate) fn now() -> std::time::Instant {
        std::time::Instant::now()
    }
}
