//! What a request executes.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::{Arc, Mutex};

use super::sql::{self, Habits, Sql};
use crate::support::locking::lock;

/// Statements with literals in them may never come again, so only so many are kept, and no long one.
const MOST_KNOWN: usize = 1_000;
const LONGEST_KNOWN: usize = 4_096;

/// The statements that a proxy has seen. Reading each anew would take much of a run.
#[derive(Default)]
pub(super) struct Known(Mutex<BTreeMap<Vec<u8>, Arc<Sql>>>);

impl Known {
    pub fn sql(&self, text: &[u8]) -> Arc<Sql> {
        let known = &mut lock(&self.0);
        if let Some(sql) = known.get(text) {
            return Arc::clone(sql);
        }
        let sql = Arc::new(Sql::new(text));
        if known.len() < MOST_KNOWN && text.len() <= LONGEST_KNOWN {
            known.insert(text.to_owned(), Arc::clone(&sql));
        }
        sql
    }
}

/// The statements of one batch.
#[derive(Clone, Default)]
pub(super) struct Statements {
    pub executed: Vec<Arc<Sql>>,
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

    pub fn habits(&self) -> Habits {
        (self.executed.iter()).fold(Habits::default(), |all, sql| all.and(sql.habits))
    }

    pub fn have_the_word(&self, word: &str) -> bool {
        self.executed.iter().any(|sql| sql.has_the_word(word))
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
