//! Orders, each of which is charged exactly once.

use std::time::Duration;

use crate::db::{Db, Result};
use crate::{Task, front_page, outbox};

/// After an error, call it again with the same `order`.
pub async fn place_order(db: &Db, order: i32, amount: i32) -> Result<()> {
    let mut connection = db.connect().await?;
    let tx = connection.begin().await?;
    let sql = "insert into orders values ($1, $2) on conflict do nothing returning id";
    if tx
        .changes("db/insert-order", sql, &[&order, &amount])
        .await?
    {
        outbox::add(&tx, Task::Charge { order }, Duration::ZERO).await?;
    }
    tx.commit().await
}

/// The key is inserted in the same transaction as the work, so a duplicate job waits for the first
/// and then does nothing. Looking for the key first would be a race.
pub async fn charge(db: &Db, order: i32) -> Result<()> {
    let mut connection = db.connect().await?;
    let tx = connection.begin().await?;
    let sql = "insert into payments values ($1) on conflict do nothing returning order_id";
    if tx.changes("db/insert-payment", sql, &[&order]).await? {
        // One statement. Reading the balance and writing it back would lose another job's update.
        let sql = "update till set balance = balance + (select amount from orders where id = $1)";
        tx.query("db/add-to-balance", sql, &[&order]).await?;
        front_page::request_refresh(&tx).await?;
    }
    tx.commit().await
}
