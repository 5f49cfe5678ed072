//! A job that is unique while it waits: a burst of payments refreshes the front page once.

use std::time::Duration;

use sqlx::{PgConnection, PgPool};

use crate::jobs::Task;
use crate::outbox;

pub async fn request_refresh(tx: &mut PgConnection) -> anyhow::Result<()> {
    // `do update` locks the row, so a refresh that starts now waits, and then sees this transaction.
    // With `do nothing` it could miss the change, and no further refresh would be queued.
    let requests: i32 = sqlx::query_scalar(
        "insert into waiting_jobs values ('front page', 1)
         on conflict (name) do update set requests = waiting_jobs.requests + 1 returning requests",
    )
    .fetch_one(&mut *tx)
    .await?;
    if requests == 1 {
        outbox::add(tx, Task::RefreshFrontPage, Duration::ZERO).await?;
    }
    Ok(())
}

pub async fn refresh(db: &PgPool) -> sqlx::Result<()> {
    // First, so that a request which comes during the work queues a new job. If the work then fails,
    // this job is retried, so it must not depend on having found the row.
    sqlx::query("delete from waiting_jobs where name = 'front page'")
        .execute(db)
        .await?;
    sqlx::query("update till set shown = balance")
        .execute(db)
        .await?;
    Ok(())
}

pub async fn takings(db: &PgPool) -> sqlx::Result<i32> {
    sqlx::query_scalar("select shown from till")
        .fetch_one(db)
        .await
}
