//! One database, and the sessions that its proxy keeps from run to run.

use std::io;
use std::sync::Mutex;

use super::login::{LoginError, Parameters, log_in};
use super::session::Session;
use super::statements::Known;
use super::target::Target;
use crate::queue::QueueName as Name;
use crate::support::locking::lock;
use crate::{Error, Result, Uuid};

/// Sessions with parameters that never come again must not use up the server's.
const MOST_IDLE_SESSIONS: usize = 32;

struct Idle {
    parameters: Parameters,
    session: Session,
}

pub(in crate::proxy) struct Database {
    pub(super) target: Target,
    /// What the proxy's own clients must say, since it lends them a session that is logged in.
    pub(super) proxy_password: String,
    pub(super) statements: Known,
    /// For questions about the other sessions.
    spare: Mutex<Session>,
    /// Oldest first. A login costs more than a run's queries.
    idle: Mutex<Vec<Idle>>,
}

impl Database {
    pub fn log_in(proxy: &str, url: &str) -> Result<Self> {
        let target = Target::parse(proxy, url)?;
        let spare = log_in_as_itself(&target).map_err(|error| {
            let Target {
                host,
                port,
                user,
                database,
                ..
            } = &target;
            let text = format!(
                "the proxy {} cannot log in to the database {} at {host}:{port} as {}: {error}",
                Name(proxy),
                Name(database),
                Name(user),
            );
            match error {
                LoginError::Unreachable(_) => Error::backend(text),
                _ => Error::Invalid(text),
            }
        })?;
        Ok(Self {
            target,
            proxy_password: Uuid::new_v4().simple().to_string(),
            statements: Known::default(),
            spare: Mutex::new(spare),
            idle: Mutex::default(),
        })
    }

    pub(super) fn take_session(&self, parameters: &Parameters) -> Result<Session, LoginError> {
        let mut idle = lock(&self.idle);
        while let Some(index) = idle.iter().rposition(|idle| idle.parameters == *parameters) {
            let mut session = idle.remove(index).session;
            if session.is_untouched() {
                return Ok(session);
            }
        }
        drop(idle);
        log_in(&self.target, parameters)
    }

    /// Once this returns `Ok`, the session's transaction is rolled back and its locks are free.
    pub(super) fn end_session(
        &self,
        parameters: Parameters,
        mut session: Session,
    ) -> io::Result<()> {
        if !session.is_at_rest() {
            let process = session.key.process;
            self.ask(&format!("select pg_terminate_backend({process})"))?;
            return session.wait_for_the_end();
        }
        match session.reset() {
            Ok(()) => {
                let idle = &mut lock(&self.idle);
                idle.push(Idle {
                    parameters,
                    session,
                });
                if idle.len() > MOST_IDLE_SESSIONS {
                    idle.remove(0);
                }
                Ok(())
            }
            Err(error) if error.kind() == io::ErrorKind::TimedOut => Err(error),
            // The server has ended it already.
            Err(_) => Ok(()),
        }
    }

    /// The process ids of the sessions that this one waits for.
    pub(super) fn blockers_of(&self, process: i32) -> io::Result<Vec<i32>> {
        let rows = self.ask(&format!(
            "select unnest(pg_blocking_pids({process}) || pg_safe_snapshot_blocking_pids({process}))"
        ))?;
        rows.iter()
            .map(|row| row.parse().map_err(io::Error::other))
            .collect()
    }

    /// Tells a server that has broken from one that has ended or refused a single session.
    pub(super) fn check_health(&self) -> Result<(), LoginError> {
        *lock(&self.spare) = log_in_as_itself(&self.target)?;
        Ok(())
    }

    fn ask(&self, sql: &str) -> io::Result<Vec<String>> {
        // A test may have ended every other session of its database.
        if !lock(&self.spare).is_untouched() {
            self.check_health().map_err(io::Error::other)?;
        }
        lock(&self.spare).ask(sql)
    }
}

fn log_in_as_itself(target: &Target) -> Result<Session, LoginError> {
    let parameters = [
        ("user", &*target.user),
        ("database", &*target.database),
        ("application_name", "membroker proxy"),
    ];
    log_in(
        target,
        &parameters
            .map(|(name, value)| (name.to_owned(), value.to_owned()))
            .into(),
    )
}
