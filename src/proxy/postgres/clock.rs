//! Gives SQL the test's date.
//!
//! The functions of `clock.sql` read it from a setting, which goes out in front of each request. A `SET`
//! takes no snapshot, so it can follow a `BEGIN`. Two things do not fit in a setting:
//!
//! - `clock_timestamp()` counts on by itself. It tells the proxy of each reading in a notice, so that
//!   the next reading, by anyone, is later.
//! - A statement that waits for a lock cannot be sent anything. So another session holds an advisory
//!   lock whose key is the waiter and the length of its wait.

use std::io;
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use super::database::Database;
use super::messages::ServerError;
use super::session::Session;
use crate::runtime;

/// The schema's comment. Change it with `clock.sql`, whose functions users' objects depend on.
const VERSION: &str = "The test clock of membroker, version 1";
const CODE_OF_A_READING: &str = "MB001";

/// Changes nothing if the schema is there, so that any role can use one that another has made.
pub(super) fn install(session: &mut Session) -> io::Result<()> {
    let functions = include_str!("clock.sql");
    let is_missing = format!(
        "not exists (select from pg_namespace
                     where nspname = 'membroker' and obj_description(oid, 'pg_namespace') = '{VERSION}')"
    );
    if session
        .ask(&format!("select where {is_missing}"))?
        .is_empty()
    {
        return Ok(());
    }
    // The lock is for tests that start together.
    let sql = format!(
        "set transaction read write, isolation level read committed;
         select pg_advisory_xact_lock(hashtext('membroker'), 0);
         do $install$ begin if {is_missing} then
             {functions}
             comment on schema membroker is '{VERSION}';
         end if; end $install$"
    );
    session.ask(&sql).map(drop)
}

/// The date in a notice from `clock_timestamp()`. `None` for any other notice.
pub(super) fn reading_in(notice: &ServerError) -> Option<SystemTime> {
    let micros =
        (notice.code() == CODE_OF_A_READING).then(|| notice.field(b'M').parse().ok())??;
    Some(UNIX_EPOCH + Duration::from_micros(micros))
}

/// What one session has been told.
pub(super) struct Dates {
    transaction: SystemTime,
    statement: SystemTime,
    /// When it was last told anything, on the paused clock.
    told_at: Instant,
    /// In milliseconds, if a lock tells it.
    wait: Option<i32>,
}

impl Dates {
    pub fn new() -> Self {
        Self {
            transaction: UNIX_EPOCH,
            statement: UNIX_EPOCH,
            told_at: runtime::now(),
            wait: None,
        }
    }

    pub fn begin_a_statement(&mut self) {
        (self.statement, self.told_at) = (runtime::system_time(), runtime::now());
    }

    /// With the present statement.
    pub fn begin_a_transaction(&mut self) {
        self.transaction = self.statement;
    }

    pub fn setting(&self) -> String {
        let micros = |date: SystemTime| {
            date.duration_since(UNIX_EPOCH)
                .unwrap_or_default()
                .as_micros()
        };
        format!(
            "SET membroker.date = '{} {}'",
            micros(self.transaction),
            micros(self.statement)
        )
    }

    /// For a statement that may get its lock next.
    pub fn tell_of_its_wait(&mut self, database: &Database, process: i32) -> io::Result<()> {
        if std::mem::replace(&mut self.told_at, runtime::now()) == self.told_at {
            return Ok(());
        }
        self.end_its_wait(database, process)?;
        let wait = runtime::system_time().duration_since(self.statement);
        // Rounded well up, since others may read the date before the wait ends.
        let wait = i32::try_from(wait.unwrap_or_default().as_millis() + 2).unwrap_or(i32::MAX);
        self.wait = Some(wait);
        database
            .ask(&format!(
                "select pg_advisory_lock_shared(-{process}, {wait})"
            ))
            .map(drop)
    }

    pub fn end_its_wait(&mut self, database: &Database, process: i32) -> io::Result<()> {
        let unlock = |wait| {
            database.ask(&format!(
                "select pg_advisory_unlock_shared(-{process}, {wait})"
            ))
        };
        self.wait.take().map(unlock).transpose().map(drop)
    }
}
