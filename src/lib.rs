//! An in-memory job-queue broker for tests and local development, on any async executor.
//!
//! Write a [`Worker`] against [`Backend`], and test it on a strict [`MemoryBackend`] with a paused
//! clock. The test needs no sleep and no container, and a wait that cannot end says why. Then let
//! [`explore`] look for the crash that breaks the worker, and run the same code on RabbitMQ.
//!
//! ```
//! use std::time::Duration;
//! use membroker::{MemoryBackend, Producer, QueueConfig, Worker, runtime};
//!
//! // On tokio, `#[tokio::test(start_paused = true)]` pauses the clock just as well.
//! futures::executor::block_on(runtime::paused(async {
//!     let backend = MemoryBackend::builder().strict().build();
//!     let queue = QueueConfig::new("emails");
//!     Producer::new(backend.clone(), queue.clone()).await?.enqueue("welcome").await?;
//!     let worker = Worker::new(backend.clone(), queue).backoff(|_| Duration::from_secs(3600));
//!     runtime::spawn(worker.run(async |job| if job.attempt == 1 { Err("busy")? } else { Ok(()) }));
//!
//!     backend.wait_drained().await?;
//!     assert_eq!(backend.succeeded("emails")[0].attempt, 2);
//!     assert_eq!(backend.elapsed(), Duration::from_secs(3600));
//!     Ok::<_, Box<dyn std::error::Error>>(())
//! }))
//! # .unwrap();
//! ```
//!
//! | To | Read | See |
//! |---|---|---|
//! | Send jobs, and check what happened | [`guide::testing`] | [`Producer`], [`Envelope`], [`stats`](MemoryBackend::stats), [`Stuck`] |
//! | Search for the failure that matters | [`guide::exploring`] | [`explore::Explorer`] |
//! | Test a tokio service on its real database | [`guide::services`] | The feature `proxy` |
//! | Run in production | [`guide::workers`], [`guide::rabbitmq`] | [`Worker`], [`Admin`] |
//! | Watch the queues while you develop | [`guide::local_development`] | [`history_limit`](MemoryBackendBuilder::history_limit) |
//! | Make one chosen call fail | [`guide::faults`] | [`Fault`], [`Connection`], [`outage`](MemoryBackend::outage) |
//! | Use another executor or clock | [`guide::runtimes`] | [`runtime`] |
//! | Write a backend | [`guide::backends`] | [`Backend`], [`Delivery`] |
//!
//! The default feature is `tokio`. The others are `async-std`, `json`, `proxy`, `dashboard`, `tracing`,
//! `rabbitmq`, `tls`, `serde` and `conformance`. The README says what each adds.
#![cfg_attr(docsrs, feature(doc_cfg))]

mod admin;
mod backend;
#[cfg(feature = "conformance")]
#[cfg_attr(docsrs, doc(cfg(feature = "conformance")))]
pub mod conformance;
mod cooperation;
#[cfg(feature = "dashboard")]
mod dashboard;
#[cfg(feature = "serde")]
mod encoding;
mod envelope;
mod error;
pub mod explore;
#[cfg(doc)]
pub mod guide;
#[cfg(feature = "json")]
mod job;
mod job_error;
mod memory;
mod producer;
#[cfg(feature = "proxy")]
#[cfg_attr(docsrs, doc(cfg(feature = "proxy")))]
pub mod proxy;
mod queue;
#[cfg(feature = "rabbitmq")]
mod rabbitmq;
pub mod runtime;
mod state;
mod support;
mod worker;

#[doc(no_inline)]
pub use async_trait::async_trait;
#[doc(no_inline)]
pub use bytes::Bytes;
#[doc(no_inline)]
pub use uuid::Uuid;

pub use crate::admin::{Admin, Depth, Select};
pub use crate::backend::{Backend, Delivery, DeliveryStream};
#[cfg(feature = "dashboard")]
#[cfg_attr(docsrs, doc(cfg(feature = "dashboard")))]
pub use crate::dashboard::Dashboard;
pub use crate::envelope::Envelope;
pub use crate::error::{BoxedError, Error, Result};
#[cfg(feature = "json")]
#[cfg_attr(docsrs, doc(cfg(feature = "json")))]
pub use crate::job::Job;
pub use crate::job_error::{JobError, JobErrorKind};
pub use crate::memory::{Connection, MemoryBackend, MemoryBackendBuilder, Outage, Stuck};
pub use crate::producer::Producer;
pub use crate::queue::QueueConfig;
#[cfg(feature = "rabbitmq")]
#[cfg_attr(docsrs, doc(cfg(feature = "rabbitmq")))]
pub use crate::rabbitmq::{RabbitMqBackend, RabbitMqBackendBuilder};
pub use crate::state::{Event, EventKind, Fault, InjectedFault, Op, QueueStats, Scheduled};
pub use crate::worker::Worker;
