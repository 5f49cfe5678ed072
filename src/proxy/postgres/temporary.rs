//! A database that lasts as long as its proxy.

use std::io;

use super::database::log_in_as_itself;
use super::session::Session;
use super::target::Target;
use crate::Uuid;

/// Marks a database as a proxy's. Unlike a comment, a limit can be set by the statement that creates it.
const CONNECTION_LIMIT: i32 = i32::from_be_bytes(*b"memb");

pub(super) struct Temporary {
    pub name: String,
    /// The database that the URL names.
    server: Target,
    /// It has the database's name, and so shows other tests that the database is in use.
    owner: Session,
}

impl Temporary {
    pub fn create(server: Target) -> io::Result<Self> {
        let name = format!("membroker_{}", Uuid::new_v4().simple());
        let mut owner = log_in_as_itself(&server, &name)
            .map_err(io::Error::other)?
            .session;
        drop_those_left_behind(&mut owner)?;
        // Nobody can connect to this template, which would keep it from being copied.
        owner.ask(&format!(
            "create database {name} template template0 connection limit {CONNECTION_LIMIT}"
        ))?;
        let mut this = Self {
            name,
            server,
            owner,
        };
        this.owner.ask(&format!(
            "alter database {} set synchronous_commit = off",
            this.name
        ))?;
        Ok(this)
    }
}

fn drop_those_left_behind(session: &mut Session) -> io::Result<()> {
    let left = session.ask(&format!(
        "select datname from pg_database d
         where datname ~ '^membroker_[0-9a-f]{{32}}$' and datconnlimit = {CONNECTION_LIMIT}
           and pg_has_role(datdba, 'usage')
           and not exists (select from pg_stat_activity a where d.datname in (a.datname, a.application_name))"
    ))?;
    for name in left.concat() {
        let _another_test_may_be_at_it = session.ask(&format!("drop database if exists {name}"));
    }
    Ok(())
}

impl Drop for Temporary {
    fn drop(&mut self) {
        let sql = format!("drop database if exists {} with (force)", self.name);
        if self.owner.ask(&sql).is_err() {
            // The test may have ended the owner's session. If this fails too, a later test drops it.
            let _ = log_in_as_itself(&self.server, &self.name).map(|mut it| it.session.ask(&sql));
        }
    }
}
