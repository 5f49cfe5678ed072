//! A job that is unique while it waits: a burst of payments refreshes the front page once.

use std::time::Duration;

use crate::db::{Db, Result, Tx};
use crate::{Task, outbox};

pub async fn request_refresh(tx: &Tx<'_>) -> Result<()> {
    // `do update` locks the row, so a refresh that starts now waits, and then sees this transaction.
    // With `do nothing` it could miss the change, and no further refresh would be queued.
    let sql = "insert into waiting_jobs values ($1, 1)
               on conflict (payload) do update set requests = waiting_jobs.requests + 1
               returning requests";
    let task = Task::RefreshFrontPage;
    let rows = tx
        .query("db/mark-as-waiting", sql, &[&task.to_string()])
        .await?;
    if rows[0].get::<_, i32>("requests") == 1 {
        outbox::add(tx, task, Duration::ZERO).await?;
    }
    Ok(())
}

pub async fn refresh(db: &Db) -> Result<()> {
    let connection = db.connect().await?;
    // First, so that a request which comes during the work queues a new job. If the work then fails,
    // this job is retried, so it must not depend on having found the row.
    let sql = "delete from waiting_jobs where payload = $1";
    let payload = Task::RefreshFrontPage.to_string();
    connection
        .query("db/stop-waiting", sql, &[&payload])
        .await?;
    connection
        .query("db/show-balance", "update till set shown = balance", &[])
        .await?;
    Ok(())
}
