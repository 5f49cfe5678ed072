//! A small shop on axum, sqlx and reqwest, whose jobs survive crashes, duplicates and outages.
//!
//! Nothing in it is there for the tests' sake. They only give it other URLs.
//!
//! A broker cannot take part in a transaction, drop a duplicate or cancel a scheduled job. The
//! database can, so each of those is a table here.
//!
//! | Module | Shows |
//! |---|---|
//! | [`outbox`] | A job that is queued exactly when its transaction commits |
//! | [`orders`] | A scheduled job that a request can cancel, and that charges a card once |
//! | [`payments`] | A call to an API, with an idempotency key, a time-out and a rate limit |
//! | [`front_page`] | A job that is unique while it waits |
//! | [`nightly`] | A recurring job whose chain cannot fork |
//! | [`jobs`] | Two workers and the relay, with one stop |

pub mod front_page;
pub mod jobs;
pub mod nightly;
pub mod orders;
pub mod outbox;
pub mod payments;
pub mod web;

use std::time::Duration;

use anyhow::Context;
use sqlx::PgPool;

use crate::payments::Payments;

pub const SCHEMA: &str = include_str!("../schema.sql");

pub struct Config {
    pub database_url: String,
    pub payments_url: String,
    /// How long a customer can cancel an order before the card is charged.
    pub cooling_off: Duration,
}

/// What the routes and the jobs share.
#[derive(Clone)]
pub struct Shop {
    pub db: PgPool,
    pub payments: Payments,
    pub cooling_off: Duration,
}

impl Shop {
    pub async fn connect(config: Config) -> anyhow::Result<Self> {
        let db = PgPool::connect(&config.database_url).await;
        Ok(Self {
            db: db.context("cannot connect to the database")?,
            payments: Payments::new(config.payments_url)?,
            cooling_off: config.cooling_off,
        })
    }
}
