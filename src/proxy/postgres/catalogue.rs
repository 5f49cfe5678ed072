//! What the code that is stored in a database does, as far as the proxy must know.

use std::io;
use std::sync::Arc;

use super::clock;
use super::database::Database;
use super::session::{Row, Session};
use super::sql::{Habits, Rewriting, Source, Sql};
use crate::queue::QueueName as Name;
use crate::support::text::excerpt;

/// A table, view or function that reads the real clock.
#[derive(PartialEq)]
struct Reader {
    oid: String,
    schema: String,
    name: String,
    kind: String,
    part: String,
}

#[derive(Default)]
pub(super) struct Catalogue {
    /// The number of the latest test that had begun when it was read.
    pub test: u64,
    readers: Vec<Arc<Reader>>,
    /// Of all the functions together, since any statement may run one.
    pub habits: Habits,
}

impl Catalogue {
    pub fn read(session: &mut Session, test: u64) -> io::Result<Self> {
        // A test may have dropped every schema.
        clock::install(session)?;
        let mut catalogue = Self {
            test,
            ..Self::default()
        };
        for row in session.ask(include_str!("catalogue.sql"))? {
            catalogue.add(row);
        }
        Ok(catalogue)
    }

    fn add(&mut self, row: Row) {
        let [oid, schema, name, kind, part, is_a_reader, text] =
            row.try_into().expect("it has seven columns");
        let habits = Habits::of(&text, Source::Body);
        self.habits = self.habits.and(habits);
        if is_a_reader == "t" || habits.casts_now || Rewriting::of(&text, Source::Body).is_some() {
            self.readers.push(Arc::new(Reader {
                oid,
                schema,
                name,
                kind,
                part,
            }));
        }
    }
}

/// Why `sql`, which `session` is about to run, cannot be given the test's date.
pub(super) fn real_clock_in(
    sql: &Sql,
    database: &Database,
    session: &mut Session,
) -> io::Result<Option<String>> {
    const RESULT: &str = "so it does not see the time that this test has skipped.";
    let statement = || excerpt(&sql.name, 200);
    if sql.habits.casts_now {
        return Ok(Some(format!(
            "`{}` has a cast of `'now'`, `'today'` or the like. That reads the server's real clock, {RESULT}\n\
             Write `now()` or `current_date` instead.",
            statement()
        )));
    }
    let readers = database.catalogue().readers.clone();
    // It is probably about to make the object anew.
    if readers.is_empty() || sql.has_the_word("drop") {
        return Ok(None);
    }
    for mention in sql.mentions() {
        for reader in readers.iter().filter(|reader| reader.name == mention.name) {
            let is_meant = match &mention.schema {
                Some(schema) => *schema == reader.schema,
                None => is_on_the_path(reader, database, session)?,
            };
            if is_meant && database.read_the_catalogue()?.readers.contains(reader) {
                let Reader {
                    kind, part, name, ..
                } = &**reader;
                return Ok(Some(format!(
                    "`{}` uses the {kind} {}, in which {part} reads the server's real clock, {RESULT}\n\
                     Make it through the proxy, with no cast of `'now'`: migrate inside `proxy::block_on`, \
                     on a database from `Proxy::temporary_postgres`.",
                    statement(),
                    Name(name)
                )));
            }
        }
    }
    Ok(None)
}

fn is_on_the_path(reader: &Reader, database: &Database, session: &mut Session) -> io::Result<bool> {
    let Some(path) = session.show("search_path")? else {
        return Ok(false);
    };
    let path = postgres_protocol::escape::escape_literal(&path);
    let kind = if reader.kind == "function" {
        "function"
    } else {
        "table"
    };
    let sql = format!(
        "select set_config('search_path', {path}, true);
         select where pg_{kind}_is_visible({})",
        reader.oid
    );
    Ok(database.ask(&sql)?.len() > 1)
}
