//! A scheduled job that can be cancelled. The job stays in the broker, and its row decides.

use std::time::Duration;

use crate::db::{Db, Result};
use crate::{Task, outbox};

/// After an error, call it again.
pub async fn schedule(db: &Db, order: i32, delay: Duration) -> Result<()> {
    let mut connection = db.connect().await?;
    let tx = connection.begin().await?;
    let sql = "insert into reminders values ($1, 'due') on conflict do nothing returning order_id";
    if tx.changes("db/insert-reminder", sql, &[&order]).await? {
        outbox::add(&tx, Task::Remind { order }, delay).await?;
    }
    tx.commit().await
}

/// Says whether it came in time. After an error, call it again.
pub async fn cancel(db: &Db, order: i32) -> Result<bool> {
    let sql = "update reminders set state = 'cancelled'
               where order_id = $1 and state <> 'shown' returning order_id";
    let connection = db.connect().await?;
    Ok(!connection
        .query("db/cancel-reminder", sql, &[&order])
        .await?
        .is_empty())
}

/// This and `cancel` update one row, so exactly one of them wins.
pub async fn show(db: &Db, order: i32) -> Result<()> {
    let sql = "with claimed as (
                   update reminders set state = 'shown'
                   where order_id = $1 and state = 'due' returning order_id
               ) insert into notifications select order_id from claimed";
    db.connect()
        .await?
        .query("db/show-reminder", sql, &[&order])
        .await?;
    Ok(())
}
