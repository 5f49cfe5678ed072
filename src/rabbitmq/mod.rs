//! [`Backend`](crate::Backend) and [`Admin`](crate::Admin) on RabbitMQ, through lapin.
//!
//! Three rules shape it:
//!
//! - A request owns its channel until the broker has answered. If its caller is dropped, it goes on
//!   in the background, so no channel is ever reused or closed with an answer on its way.
//! - Publishing, consuming and all other requests each have a connection of their own.
//! - A connection is dead when it carries nothing, and not when one answer is slow.
//!
//! `backend` and `admin` hand each call to `publishing`, `consuming`, `delays` or `dead_letters`.
//! Those write and read messages with `format`, and reach the broker through `transport`.

mod admin;
mod backend;
mod builder;
mod client;
mod consuming;
mod dead_letters;
mod delays;
mod format;
mod inspections;
mod known_queues;
mod publishing;
mod rounds;
mod tasks;
mod topology;
mod transport;

pub use self::backend::RabbitMqBackend;
pub use self::builder::RabbitMqBackendBuilder;
