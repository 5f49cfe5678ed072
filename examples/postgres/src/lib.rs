//! A small shop on PostgreSQL, whose jobs survive crashes, duplicates and outages.
//!
//! A broker cannot take part in a transaction, drop a duplicate or cancel a scheduled job. The
//! database can, so each of those is a table here. `cargo test` runs it against `DATABASE_URL`.
//!
//! | Module | Shows |
//! |---|---|
//! | [`db`] | Each query as a `try_effect`, which is all that the explorer needs |
//! | [`outbox`] | A job that is queued exactly when its transaction commits |
//! | [`payments`] | A handler that is idempotent through a unique key |
//! | [`front_page`] | A job that is unique while it waits |
//! | [`nightly`] | A recurring job whose chain cannot fork |
//! | [`reminders`] | A scheduled job that can be cancelled |

pub mod db;
pub mod front_page;
pub mod nightly;
pub mod outbox;
pub mod payments;
pub mod reminders;
mod task;

use membroker::{Envelope, JobError};

pub use self::task::{JOBS, NIGHTLY, Task};

/// The handler for a `Worker` on either queue.
pub async fn handle(db: db::Db, job: Envelope) -> Result<(), JobError> {
    match Task::decode(&job.payload).map_err(JobError::permanent)? {
        Task::Charge { order } => payments::charge(&db, order).await?,
        Task::RefreshFrontPage => front_page::refresh(&db).await?,
        Task::Nightly { day } => nightly::run(&db, day).await?,
        Task::Remind { order } => reminders::show(&db, order).await?,
    }
    Ok(())
}
