//! An in-memory job-queue broker for tests and local development, on any async executor.
//!
//! Write workers against [`Backend`] and [`Delivery`], and test them on [`MemoryBackend`]. It has
//! priorities, delays, deferral, retries, dead letters and prefetch. A test needs no sleep and no
//! container, and a wait that cannot end says why.
//!
//! ```
//! use std::time::Duration;
//! use futures::StreamExt;
//! use membroker::{Backend, MemoryBackend, Producer, QueueConfig};
//!
//! # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let backend = MemoryBackend::builder().manual_clock().build();
//! let queue = QueueConfig::new("emails");
//! let emails = Producer::new(backend.clone(), queue.clone()).await?;
//!
//! let mut jobs = backend.consume(&queue).await?;
//! tokio::spawn(async move {
//!     while let Some(Ok(job)) = jobs.next().await {
//!         match job.envelope().attempt {
//!             1 => job.retry_after(Duration::from_secs(3600)).await.unwrap(),
//!             _ => job.ack().await.unwrap(),
//!         }
//!     }
//! });
//!
//! emails.enqueue("welcome").await?;
//! backend.wait_drained().await?;
//! assert_eq!(backend.succeeded("emails")[0].attempt, 2);
//! assert_eq!(backend.elapsed(), Duration::from_secs(3600));
//! # Ok(()) }
//! ```
//!
//! **Dispatch is eager**, as on a real broker: [`pending`](MemoryBackend::pending) falls as soon as
//! a consumer has room, before any work is done. To wait for the work, use
//! [`wait_idle`](MemoryBackend::wait_idle) or [`wait_drained`](MemoryBackend::wait_drained).
//!
//! | To | See |
//! |---|---|
//! | Send jobs | [`Producer`], [`Envelope`] |
//! | Check what happened | [`stats`](MemoryBackend::stats), [`history`](MemoryBackend::history), [`Stuck`] |
//! | Skip delays | paused tokio, [`manual_clock`](MemoryBackendBuilder::manual_clock), [`advance`](MemoryBackend::advance) |
//! | Make the broker fail | [`Fault`], [`outage`](MemoryBackend::outage) |
//! | Match RabbitMQ | [`strict`](MemoryBackendBuilder::strict) |
//!
//! # Features
//!
//! | Feature | Adds |
//! |---|---|
//! | `tokio` (default) | Delays on tokio's clock, so that `pause` and `advance` work |
//! | `async-std` | Delays on async-std |
//! | `json` | `Envelope::json` and `Envelope::decode` |
//! | `serde` | `Serialize` and `Deserialize` for [`Envelope`] and [`QueueConfig`] |
//! | `tracing` | Each history event as a `DEBUG` event with the target `membroker` |
//! | `conformance` | The `conformance` module: the contract as tests, for any backend |
//! | `rabbitmq` | `RabbitMqBackend` |
//!
//! With none of them, delays run on a thread: see [`runtime`].
#![cfg_attr(docsrs, feature(doc_cfg))]

mod admin;
mod backend;
#[cfg(feature = "conformance")]
#[cfg_attr(docsrs, doc(cfg(feature = "conformance")))]
pub mod conformance;
#[cfg(feature = "serde")]
mod encoding;
mod envelope;
mod error;
pub mod explore;
mod id;
mod memory;
mod producer;
mod queue;
#[cfg(feature = "rabbitmq")]
mod rabbitmq;
pub mod runtime;
mod state;
mod text;
mod time;
mod worker;

#[doc(no_inline)]
pub use async_trait::async_trait;
#[doc(no_inline)]
pub use bytes::Bytes;
#[doc(no_inline)]
pub use uuid::Uuid;

pub use crate::admin::{Admin, Depth, Select};
pub use crate::backend::{Backend, Delivery, DeliveryStream};
pub use crate::envelope::Envelope;
pub use crate::error::{BoxedError, Error, Result};
pub use crate::memory::{Connection, MemoryBackend, MemoryBackendBuilder, Outage, Stuck};
pub use crate::producer::Producer;
pub use crate::queue::QueueConfig;
#[cfg(feature = "rabbitmq")]
#[cfg_attr(docsrs, doc(cfg(feature = "rabbitmq")))]
pub use crate::rabbitmq::RabbitMqBackend;
pub use crate::state::{Event, EventKind, Fault, InjectedFault, Op, QueueStats, Scheduled};
pub use crate::worker::{JobError, Worker};

/// Runs the code in the README and in `docs/`.
#[cfg(all(doctest, feature = "tokio"))]
mod manual {
    #[doc = include_str!("../README.md")]
    struct Readme;
    #[doc = include_str!("../docs/testing.md")]
    struct Testing;
    #[doc = include_str!("../docs/faults.md")]
    struct Faults;
    #[cfg(feature = "conformance")]
    #[doc = include_str!("../docs/conformance.md")]
    struct Conformance;
    #[cfg(feature = "serde")]
    #[doc = include_str!("../docs/serde.md")]
    struct Serde;
}
