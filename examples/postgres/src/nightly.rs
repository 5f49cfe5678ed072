//! A job that queues its own successor.
//!
//! If each run simply published the next, one duplicate would start a second chain for ever. Here
//! only the run that writes the day's report queues the next day, in the same transaction.

use std::time::Duration;

use crate::db::{Db, Result};
use crate::{Task, outbox};

pub const DAY: Duration = Duration::from_secs(86_400);

/// To start the chain, publish today's job. Doing that at every start of the service is harmless.
///
/// Each run comes a little later than the last. To keep to an hour, compute the delay from the time.
pub async fn run(db: &Db, day: i32) -> Result<()> {
    let mut connection = db.connect().await?;
    let tx = connection.begin().await?;
    let sql = "insert into nightly_reports select $1, balance from till
               on conflict do nothing returning day";
    if tx.changes("db/write-report", sql, &[&day]).await? {
        outbox::add(&tx, Task::Nightly { day: day + 1 }, DAY).await?;
    }
    tx.commit().await
}
