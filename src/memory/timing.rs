//! Where the builder said that time comes from.

use std::fmt;
use std::sync::Arc;

use crate::runtime::Runtime;
use crate::runtime::ambient::{self, Reading, RuntimeId};

/// Says which runtime a call belongs to.
pub(super) trait Locator: Send + Sync {
    fn read(&self) -> Reading;

    /// The adapter for the runtime that `read` names.
    fn adapter(&self) -> Arc<dyn Runtime>;

    /// Where to go when that runtime is gone.
    fn fallback(&self) -> Arc<dyn Runtime> {
        ambient::fallback()
    }
}

/// Whichever runtime the caller is in.
struct Ambient;

impl Locator for Ambient {
    fn read(&self) -> Reading {
        ambient::read()
    }

    fn adapter(&self) -> Arc<dyn Runtime> {
        ambient::adapter()
    }
}

/// The user's adapter, whoever calls.
struct Chosen(Arc<dyn Runtime>);

impl Locator for Chosen {
    fn read(&self) -> Reading {
        Reading {
            runtime: RuntimeId::Own(0),
            now: self.0.now(),
        }
    }

    fn adapter(&self) -> Arc<dyn Runtime> {
        Arc::clone(&self.0)
    }
}

#[derive(Clone)]
pub(super) enum Timing {
    Automatic,
    Chosen(Arc<dyn Locator>),
    Manual,
}

impl Timing {
    pub fn chosen(adapter: impl Runtime) -> Self {
        Self::Chosen(Arc::new(Chosen(Arc::new(adapter))))
    }

    pub fn is_manual(&self) -> bool {
        matches!(self, Self::Manual)
    }

    pub fn locator(&self) -> Option<&dyn Locator> {
        match self {
            Self::Automatic => Some(&Ambient),
            Self::Chosen(locator) => Some(&**locator),
            Self::Manual => None,
        }
    }
}

impl fmt::Debug for Timing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Automatic => "Automatic",
            Self::Chosen(_) => "Chosen",
            Self::Manual => "Manual",
        })
    }
}
