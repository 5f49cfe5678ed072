//! Time and tasks on any executor, and a paused clock for tests.
//!
//! [`now`], [`system_time`], [`sleep`], [`timeout`] and [`spawn`] work in production and in tests.
//! They follow the innermost of [`paused`] and a tokio runtime. Outside both they use async-std if
//! that feature is on, and else [`Portable`].
//!
//! ```
//! use std::time::Duration;
//! use membroker::runtime;
//!
//! let hour = Duration::from_secs(3600);
//! futures::executor::block_on(runtime::paused(async {
//!     let start = runtime::now();
//!     let nap = runtime::spawn(runtime::sleep(2 * hour));
//!     assert!(runtime::timeout(hour, nap).await.is_err());
//!     assert_eq!(runtime::now() - start, hour);
//! }));
//! ```
//!
//! A [`MemoryBackend`](crate::MemoryBackend) finds its runtime in the same way. To choose one
//! instead, pass an adapter to [`runtime`](crate::MemoryBackendBuilder::runtime).

mod adapter;
pub(crate) mod ambient;
#[cfg(feature = "async-std")]
mod async_std;
mod calendar;
pub(crate) mod group;
pub(crate) mod job;
mod paused;
mod portable;
mod task;
mod time;
#[cfg(feature = "tokio")]
mod tokio;

pub use self::adapter::Runtime;
#[cfg(feature = "async-std")]
#[cfg_attr(docsrs, doc(cfg(feature = "async-std")))]
pub use self::async_std::AsyncStd;
pub(crate) use self::calendar::Calendar;
pub use self::calendar::system_time;
pub(crate) use self::paused::{Hold, Lifted};
pub use self::paused::{hold, paused};
pub use self::portable::Portable;
pub use self::task::{Task, spawn};
pub(crate) use self::time::Sleep;
pub use self::time::{TimedOut, now, sleep, timeout};
#[cfg(feature = "tokio")]
#[cfg_attr(docsrs, doc(cfg(feature = "tokio")))]
pub use self::tokio::Tokio;
