//! A job that queues its own successor.
//!
//! If each run simply published the next, one duplicate would start a second chain for ever. Here
//! only the run that writes the day's report queues the next day, in the same transaction.

use chrono::{Days, NaiveDate, NaiveTime, Utc};
use membroker::{Job, QueueConfig};
use serde::{Deserialize, Serialize};
use sqlx::{PgConnection, PgPool};

use crate::outbox;

/// To start the chain, enqueue today's. Doing that at every start of the service is harmless.
#[derive(Serialize, Deserialize)]
pub struct Nightly {
    pub day: NaiveDate,
}

impl Job for Nightly {
    /// It never drains, so it is kept apart from the other jobs.
    fn queue() -> QueueConfig {
        QueueConfig::new("nightly")
    }
}

pub async fn run(db: &PgPool, Nightly { day }: Nightly) -> anyhow::Result<()> {
    let mut tx = db.begin().await?;
    let written = sqlx::query(
        "insert into nightly_reports select $1, balance from till on conflict do nothing",
    )
    .bind(day)
    .execute(&mut *tx)
    .await?;
    if written.rows_affected() == 1 {
        queue_the_next(&mut tx, day).await?;
    }
    Ok(tx.commit().await?)
}

/// For midnight, UTC. After a long outage that has passed, and the chain catches up at once.
pub async fn queue_the_next(tx: &mut PgConnection, day: NaiveDate) -> anyhow::Result<()> {
    let day = day + Days::new(1);
    let left = day.and_time(NaiveTime::MIN).and_utc() - Utc::now();
    outbox::add(tx, Nightly { day }, left.to_std().unwrap_or_default()).await
}
