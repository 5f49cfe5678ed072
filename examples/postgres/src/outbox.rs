//! A transactional outbox.
//!
//! Publishing after a commit loses the job if the process dies in between, and publishing before it
//! can send a job for a change that never happens. So the job is a row in the same transaction, and
//! a relay publishes it later. The relay may publish it twice, so each handler is idempotent.

use std::time::Duration;

use chrono::{DateTime, Utc};
use membroker::{Backend, Envelope, Job};
use sqlx::{PgConnection, PgPool, Row};

const POLL_INTERVAL: Duration = Duration::from_secs(20);
const BATCH: usize = 100;

/// `delay` counts from the start of the transaction, however late the relay is.
pub async fn add(tx: &mut PgConnection, job: impl Job, delay: Duration) -> anyhow::Result<()> {
    let job = job.envelope()?;
    sqlx::query("insert into outbox (queue, payload, due_at) values ($1, $2, now() + $3 * interval '1 second')")
        .bind(&job.queue)
        .bind(&job.payload[..])
        .bind(delay.as_secs_f64())
        .execute(tx)
        .await?;
    Ok(())
}

/// Runs for ever. Any number of processes can run it side by side.
pub async fn relay(db: PgPool, broker: impl Backend) {
    loop {
        match publish_some(&db, &broker).await {
            Ok(BATCH) => continue,
            Ok(_) => {}
            Err(error) => tracing::warn!("the outbox must wait for the next round: {error:#}"),
        }
        tokio::time::sleep(POLL_INTERVAL).await;
    }
}

/// Gives the number of jobs that it has published.
async fn publish_some(db: &PgPool, broker: &impl Backend) -> anyhow::Result<usize> {
    // Most rounds find nothing, and need no transaction.
    if !sqlx::query_scalar::<_, bool>("select exists (select from outbox)")
        .fetch_one(db)
        .await?
    {
        return Ok(0);
    }
    let mut tx = db.begin().await?;
    // The rows stay locked, and are gone only if the commit below is reached.
    let rows = sqlx::query(
        "with taken as (
             delete from outbox where id in (
                 select id from outbox order by id limit $1 for update skip locked
             ) returning *
         ) select * from taken order by id",
    )
    .bind(BATCH as i64)
    .fetch_all(&mut *tx)
    .await?;
    for row in &rows {
        let job = Envelope::new(row.get::<&str, _>("queue"), row.get::<&[u8], _>("payload"));
        let left = row.get::<DateTime<Utc>, _>("due_at") - Utc::now();
        // A job that is due already has no delay.
        broker.publish(&job, left.to_std().ok()).await?;
    }
    tx.commit().await?;
    Ok(rows.len())
}
