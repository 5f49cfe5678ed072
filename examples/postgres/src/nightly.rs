//! A job that queues its own successor.
//!
//! If each run simply published the next, one duplicate would start a second chain for ever. Here
//! only the run that writes the day's report queues the next day, in the same transaction.

use std::time::Duration;

use membroker::{Job, QueueConfig};
use serde::{Deserialize, Serialize};
use sqlx::PgPool;

use crate::outbox;

pub const DAY: Duration = Duration::from_secs(86_400);

/// To start the chain, enqueue today's. Doing that at every start of the service is harmless.
#[derive(Serialize, Deserialize)]
pub struct Nightly {
    pub day: i32,
}

impl Job for Nightly {
    /// It never drains, so it is kept apart from the other jobs.
    fn queue() -> QueueConfig {
        QueueConfig::new("nightly")
    }
}

/// Each run comes a little later than the last. To keep to an hour, compute the delay from the time.
pub async fn run(db: &PgPool, Nightly { day }: Nightly) -> anyhow::Result<()> {
    let mut tx = db.begin().await?;
    let written = sqlx::query(
        "insert into nightly_reports select $1, balance from till on conflict do nothing",
    )
    .bind(day)
    .execute(&mut *tx)
    .await?;
    if written.rows_affected() == 1 {
        outbox::add(&mut tx, Nightly { day: day + 1 }, DAY).await?;
    }
    Ok(tx.commit().await?)
}
