//! Orders. Each is charged exactly once after its cooling-off time, unless it is cancelled first.
//!
//! The job stays in the broker either way, and the order's row decides. Each change of state is one
//! statement that also checks the old state. Reading the state first would be a race.

use membroker::JobError;
use sqlx::PgPool;

use crate::jobs::Task;
use crate::payments::Charge;
use crate::{Shop, front_page, outbox};

/// After an error, call it again with the same `order`.
pub async fn place(shop: &Shop, order: i32, amount: i32) -> anyhow::Result<()> {
    let mut tx = shop.db.begin().await?;
    let inserted =
        sqlx::query("insert into orders values ($1, $2, 'placed') on conflict do nothing")
            .bind(order)
            .bind(amount)
            .execute(&mut *tx)
            .await?;
    if inserted.rows_affected() == 1 {
        outbox::add(&mut tx, Task::Charge { order }, shop.cooling_off).await?;
    }
    Ok(tx.commit().await?)
}

/// Gives the order's state afterwards, or `RowNotFound`. After another error, call it again.
pub async fn cancel(db: &PgPool, order: i32) -> sqlx::Result<String> {
    sqlx::query("update orders set state = 'cancelled' where id = $1 and state = 'placed'")
        .bind(order)
        .execute(db)
        .await?;
    state(db, order).await
}

pub async fn state(db: &PgPool, order: i32) -> sqlx::Result<String> {
    sqlx::query_scalar("select state from orders where id = $1")
        .bind(order)
        .fetch_one(db)
        .await
}

pub async fn charge(shop: &Shop, order: i32) -> Result<(), JobError> {
    let Some(amount) = claim(&shop.db, order).await? else {
        return Ok(());
    };
    // The key is the same each time that this job comes, so the card is charged once.
    match shop
        .payments
        .charge(&format!("order-{order}"), amount)
        .await?
    {
        Charge::Made => mark_as_paid(&shop.db, order, amount).await?,
        Charge::Declined => mark_as_declined(&shop.db, order).await?,
        Charge::TooMany { retry_after } => return Err(JobError::throttled(retry_after)),
    }
    Ok(())
}

/// From here on the order cannot be cancelled. Gives its amount, if it is still to be charged.
pub async fn claim(db: &PgPool, order: i32) -> sqlx::Result<Option<i32>> {
    sqlx::query_scalar(
        "update orders set state = 'charging'
         where id = $1 and state in ('placed', 'charging') returning amount",
    )
    .bind(order)
    .fetch_optional(db)
    .await
}

pub async fn mark_as_paid(db: &PgPool, order: i32, amount: i32) -> anyhow::Result<()> {
    let mut tx = db.begin().await?;
    let marked =
        sqlx::query("update orders set state = 'paid' where id = $1 and state = 'charging'")
            .bind(order)
            .execute(&mut *tx)
            .await?;
    if marked.rows_affected() == 1 {
        sqlx::query("update till set balance = balance + $1")
            .bind(amount)
            .execute(&mut *tx)
            .await?;
        front_page::request_refresh(&mut tx).await?;
    }
    Ok(tx.commit().await?)
}

async fn mark_as_declined(db: &PgPool, order: i32) -> sqlx::Result<()> {
    tracing::info!(order, "the card was declined");
    sqlx::query("update orders set state = 'declined' where id = $1 and state = 'charging'")
        .bind(order)
        .execute(db)
        .await?;
    Ok(())
}
