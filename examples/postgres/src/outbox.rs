//! A transactional outbox.
//!
//! Publishing after a commit loses the job if the process dies in between, and publishing before it
//! can send a job for a change that never happens. So the job is a row in the same transaction, and
//! a relay publishes it later. The relay may publish it twice, so each handler is idempotent.

use std::time::Duration;

use membroker::{Backend, BoxedError, Envelope, runtime};

use crate::Task;
use crate::db::{Db, Result, Tx};

const POLL_INTERVAL: Duration = Duration::from_secs(20);

/// `delay` counts from when the relay publishes the job.
pub async fn add(tx: &Tx<'_>, task: Task, delay: Duration) -> Result<()> {
    let sql = "insert into outbox (payload, delay_seconds) values ($1, $2)";
    let (payload, seconds) = (task.to_string(), delay.as_secs() as i64);
    tx.query("db/add-to-outbox", sql, &[&payload, &seconds])
        .await?;
    Ok(())
}

/// Runs for ever. Any number of processes can run it side by side.
pub async fn relay(db: Db, broker: impl Backend) -> membroker::Result<()> {
    loop {
        // A row that an error has left unsent is taken again in the next round.
        if !matches!(publish_some(&db, &broker).await, Ok(1..)) {
            runtime::sleep(POLL_INTERVAL).await;
        }
    }
}

/// Gives the number of jobs that it has published.
pub async fn publish_some(
    db: &Db,
    broker: &impl Backend,
) -> std::result::Result<usize, BoxedError> {
    let mut connection = db.connect().await?;
    let tx = connection.begin().await?;
    // The rows stay locked, and count as sent only if the commit below is reached.
    let sql = "with taken as (
                   update outbox set is_sent = true where id in (
                       select id from outbox where not is_sent
                       order by id limit 100 for update skip locked
                   ) returning *
               ) select payload, delay_seconds from taken order by id";
    let rows = tx.query("db/take-from-outbox", sql, &[]).await?;
    for row in &rows {
        let payload: &str = row.get("payload");
        let job = Envelope::new(Task::decode(payload.as_bytes())?.queue(), payload);
        let delay = Duration::from_secs(row.get::<_, i64>("delay_seconds").try_into()?);
        broker
            .publish(&job, Some(delay).filter(|it| !it.is_zero()))
            .await?;
    }
    tx.commit().await?;
    Ok(rows.len())
}
