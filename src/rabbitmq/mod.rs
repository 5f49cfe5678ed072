//! [`Backend`](crate::Backend) and [`Admin`](crate::Admin) on RabbitMQ, through lapin.
//!
//! Three rules shape it:
//!
//! - A request owns its channel until the broker has answered. If its caller is dropped, it goes on
//!   in the background, so no channel is ever reused or closed with an answer on its way.
//! - Publishing, consuming and all other requests each have a connection of their own.
//! - A connection is dead when it carries nothing, and not when one answer is slow.

mod address;
mod admin;
mod backend;
mod batches;
mod builder;
mod client;
mod confirms;
mod connection;
mod connections;
mod dead_letter_reader;
mod dead_letters;
mod delays;
mod delivery;
mod dial;
mod incoming;
mod known_queues;
mod ladder;
mod outgoing;
mod publisher;
mod refusal;
mod socket;
mod stream;
mod subscription;
mod tasks;
#[cfg_attr(not(feature = "tls"), path = "no_tls.rs")]
mod tls;
mod topology;
mod watchdog;
mod wire;

pub use self::backend::RabbitMqBackend;
pub use self::builder::RabbitMqBackendBuilder;
pub use self::ladder::DelayLadder;
