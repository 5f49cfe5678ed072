//! An in-memory job-queue broker for tests and local development, on any async executor.
#![cfg_attr(docsrs, feature(doc_cfg))]

mod backend;
#[cfg(feature = "conformance")]
#[cfg_attr(docsrs, doc(cfg(feature = "conformance")))]
pub mod conformance;
mod envelope;
mod error;
mod memory;
mod producer;
mod queue;
#[cfg(feature = "rabbitmq")]
mod rabbitmq;
pub mod runtime;
mod state;
mod text;
#[cfg(any(feature = "conformance", feature = "rabbitmq"))]
mod timeout;

#[doc(no_inline)]
pub use async_trait::async_trait;
#[doc(no_inline)]
pub use bytes::Bytes;
#[doc(no_inline)]
pub use uuid::Uuid;

pub use crate::backend::{Backend, Delivery, DeliveryStream};
pub use crate::envelope::Envelope;
pub use crate::error::{BoxedError, Error, Result};
pub use crate::memory::{MemoryBackend, MemoryBackendBuilder, Outage, Stuck};
pub use crate::producer::Producer;
pub use crate::queue::QueueConfig;
#[cfg(feature = "rabbitmq")]
#[cfg_attr(docsrs, doc(cfg(feature = "rabbitmq")))]
pub use crate::rabbitmq::RabbitMqBackend;
pub use crate::state::{Event, EventKind, Fault, InjectedFault, Op, QueueStats, Scheduled};
