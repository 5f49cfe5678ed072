//! Finds the tokio runtime that a caller is in. Without the `tokio` feature there never is one,
//! which keeps that feature out of the code that uses this.

pub(crate) use imp::{Ambient, RuntimeId};

#[cfg(feature = "tokio")]
mod imp {
    use std::sync::Arc;
    use std::time::Instant;

    use tokio::runtime::Handle;

    use crate::runtime::{Runtime, Tokio};

    pub(crate) type RuntimeId = tokio::runtime::Id;

    /// The runtime around the current call.
    pub(crate) struct Ambient(Handle);

    impl Ambient {
        pub(crate) fn find() -> Option<Self> {
            Handle::try_current().ok().map(Self)
        }

        pub(crate) fn id(&self) -> RuntimeId {
            self.0.id()
        }

        pub(crate) fn now(&self) -> Instant {
            tokio::time::Instant::now().into_std()
        }

        pub(crate) fn adapter(&self) -> Arc<dyn Runtime> {
            Arc::new(Tokio::from(self.0.clone()))
        }
    }
}

#[cfg(not(feature = "tokio"))]
mod imp {
    use std::sync::Arc;
    use std::time::Instant;

    use crate::runtime::Runtime;

    pub(crate) type RuntimeId = u64;

    pub(crate) enum Ambient {}

    impl Ambient {
        pub(crate) fn find() -> Option<Self> {
            None
        }

        pub(crate) fn id(&self) -> RuntimeId {
            match *self {}
        }

        pub(crate) fn now(&self) -> Instant {
            match *self {}
        }

        pub(crate) fn adapter(&self) -> Arc<dyn Runtime> {
            match *self {}
        }
    }
}
