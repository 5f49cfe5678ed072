//! What a request executes.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::{Arc, Mutex};

use super::sql;
use crate::support::locking::lock;

/// Statements with literals in them may never come again, so only so many are kept, and no long one.
const MOST_KNOWN: usize = 1_000;
const LONGEST_KNOWN: usize = 4_096;

pub(super) struct Sql {
    text: String,
    without_literals: String,
    /// The name of a point at which only this is executed.
    name: String,
}

/// The statements that a proxy has seen. Naming each anew would take a tenth of a run.
#[derive(Default)]
pub(super) struct Known(Mutex<BTreeMap<String, Arc<Sql>>>);

impl Known {
    pub fn sql(&self, text: &str) -> Arc<Sql> {
        let known = &mut lock(&self.0);
        if let Some(sql) = known.get(text) {
            return Arc::clone(sql);
        }
        let without_literals = sql::without_literals(text);
        let sql = Arc::new(Sql {
            text: text.to_owned(),
            name: sql::shortened(without_literals.clone()),
            without_literals,
        });
        if known.len() < MOST_KNOWN && text.len() <= LONGEST_KNOWN {
            known.insert(text.to_owned(), Arc::clone(&sql));
        }
        sql
    }
}

/// The statements of one batch.
#[derive(Clone, Default)]
pub(super) struct Statements {
    executed: Vec<Arc<Sql>>,
    /// A prepare is no point, but it can fail or wait for a lock.
    pub prepared: Option<Arc<Sql>>,
}

impl Statements {
    pub fn add(&mut self, sql: Arc<Sql>) {
        if !sql.without_literals.is_empty() {
            self.executed.push(sql);
        }
    }

    /// The name of their point. `None` if nothing is executed, as in a ping or a prepare.
    pub fn name(&self) -> Option<String> {
        match &self.executed[..] {
            [] => None,
            [only] => Some(only.name.clone()),
            all => {
                let parts = Vec::from_iter(all.iter().map(|sql| &*sql.without_literals));
                Some(sql::shortened(parts.join("; ")))
            }
        }
    }

    /// Whether they cancel or end another session, which the server does only after it has answered.
    pub fn send_a_signal(&self) -> bool {
        (self
            .executed
            .iter()
            .map(|sql| sql.without_literals.to_lowercase()))
        .any(|sql| sql.contains("pg_cancel_backend") || sql.contains("pg_terminate_backend"))
    }
}

impl fmt::Display for Statements {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.executed[..] {
            [] => match &self.prepared {
                Some(sql) => write!(f, "a prepare of {}", sql.text),
                None => f.write_str("a request that executes nothing"),
            },
            all => f.write_str(&Vec::from_iter(all.iter().map(|sql| &*sql.text)).join("; ")),
        }
    }
}
