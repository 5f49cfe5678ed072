//! What the code that is stored in a database does, as far as the proxy must know.

use std::fmt::Display;
use std::io;
use std::sync::Arc;

use super::clock;
use super::database::Database;
use super::session::{Row, Session};
use super::sql::{Habits, Mention, Rewriting, Source, Sql};
use crate::queue::QueueName as Name;
use crate::support::text::excerpt;

/// A table, view or function.
#[derive(Clone, PartialEq)]
struct Object {
    oid: String,
    schema: String,
    name: String,
    kind: String,
}

/// An object's default, body or the like.
struct Code {
    object: Object,
    part: String,
    reads_the_real_clock: bool,
    /// What it uses, if the server keeps it parsed.
    used_oids: String,
    /// And if not.
    mentions: Vec<Mention>,
    habits: Habits,
}

/// An object that reads the real clock, or uses one that does.
struct Reader {
    object: Object,
    /// The way to the clock, such as ``the view `due`, in which the query``.
    way: String,
}

impl Code {
    fn of(row: Row) -> Self {
        let [oid, schema, name, kind, part, is_a_reader, used_oids, text] =
            row.try_into().expect("it has eight columns");
        let habits = Habits::of(&text, Source::Body);
        Self {
            object: Object {
                oid,
                schema,
                name,
                kind,
            },
            part,
            reads_the_real_clock: is_a_reader == "t"
                || habits.casts_now
                || Rewriting::of(&text, Source::Body).is_some(),
            used_oids,
            mentions: Mention::all_in(&text, Source::Body),
            habits,
        }
    }

    /// A body finds a name on its caller's path, or on one that it sets.
    fn uses(&self, other: &Object, path: Path<'_>) -> bool {
        let is_meant = |mention: &Mention| match &mention.schema {
            Some(schema) => *schema == other.schema,
            None => {
                [&*self.object.schema, "public"].contains(&&*other.schema)
                    || path(&other.schema)
                    || self.mentions.iter().any(|it| it.name == other.schema)
            }
        };
        self.used_oids.split(' ').any(|oid| oid == other.oid)
            || (self.mentions.iter()).any(|it| it.name == other.name && is_meant(it))
    }

    /// `rest` is the way on from its object.
    fn as_a_reader(&self, rest: impl Display) -> Reader {
        let Object { kind, name, .. } = &self.object;
        Reader {
            way: format!("the {kind} {}, {rest}", Name(name)),
            object: self.object.clone(),
        }
    }
}

/// Says whether a schema is on a session's `search_path`.
type Path<'a> = &'a dyn Fn(&str) -> bool;

#[derive(Default)]
pub(super) struct Catalogue {
    /// The number of the latest test that had begun when it was read.
    pub test: u64,
    code: Vec<Code>,
    /// On one path or another.
    readers: Arc<[Reader]>,
    /// Of all the functions together, since any statement may run one.
    pub habits: Habits,
}

impl Catalogue {
    pub fn read(session: &mut Session, test: u64) -> io::Result<Self> {
        // A test may have dropped every schema.
        clock::install(session)?;
        let rows = session.ask(include_str!("catalogue.sql"))?;
        let code = Vec::from_iter(rows.into_iter().map(Code::of));
        Ok(Self {
            test,
            habits: (code.iter()).fold(Habits::default(), |all, it| all.and(it.habits)),
            readers: readers_in(&code, &|_| true).into(),
            code,
        })
    }

    fn way_to_the_clock(&self, object: &Object, path: &[String]) -> Option<String> {
        let readers = readers_in(&self.code, &|schema| path.iter().any(|it| it == schema));
        Some(readers.into_iter().find(|it| it.object == *object)?.way)
    }
}

/// The nearest to the clock come first.
fn readers_in(code: &[Code], path: Path<'_>) -> Vec<Reader> {
    let (direct, mut others): (Vec<_>, Vec<_>) =
        code.iter().partition(|it| it.reads_the_real_clock);
    let as_direct = |it: &Code| it.as_a_reader(format_args!("in which {}", it.part));
    let mut readers = Vec::from_iter(direct.into_iter().map(as_direct));
    let mut next = 0;
    while let Some(used) = readers.get(next) {
        let users: Vec<_>;
        (users, others) = others
            .into_iter()
            .partition(|it| it.uses(&used.object, path));
        let rest = format!("which uses {}", used.way);
        readers.extend(users.into_iter().map(|it| it.as_a_reader(&rest)));
        next += 1;
    }
    readers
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
    let readers = Arc::clone(&database.catalogue().readers);
    // It is probably about to make the object anew.
    if readers.is_empty() || sql.has_the_word("drop") {
        return Ok(None);
    }
    for mention in Mention::all_in(&sql.text, Source::Statements) {
        for Reader { object, .. } in readers.iter().filter(|it| it.object.name == mention.name) {
            let is_meant = match &mention.schema {
                Some(schema) => *schema == object.schema,
                None => is_on_the_path(object, database, session)?,
            };
            if !is_meant {
                continue;
            }
            let path = ask_on_its_path("select unnest(current_schemas(false))", database, session)?
                .concat();
            if database
                .catalogue()
                .way_to_the_clock(object, &path)
                .is_none()
            {
                continue;
            }
            // It may have been made anew since.
            if let Some(way) = database
                .read_the_catalogue()?
                .way_to_the_clock(object, &path)
            {
                return Ok(Some(format!(
                    "`{}` uses {way} reads the server's real clock, {RESULT}\n\
                     Make it through the proxy, with no cast of `'now'`: migrate inside `proxy::block_on`, \
                     on a database from `Proxy::temporary_postgres`.",
                    statement()
                )));
            }
        }
    }
    Ok(None)
}

fn is_on_the_path(object: &Object, database: &Database, session: &mut Session) -> io::Result<bool> {
    let kind = if object.kind == "function" {
        "function"
    } else {
        "table"
    };
    let sql = format!("select where pg_{kind}_is_visible({})", object.oid);
    Ok(!ask_on_its_path(&sql, database, session)?.is_empty())
}

/// With the `search_path` of `session`. There are no rows if that cannot be asked now.
fn ask_on_its_path(sql: &str, database: &Database, session: &mut Session) -> io::Result<Vec<Row>> {
    let Some(path) = session.show("search_path")? else {
        return Ok(Vec::new());
    };
    let path = postgres_protocol::escape::escape_literal(&path);
    let rows = database.ask(&format!(
        "select set_config('search_path', {path}, true); {sql}"
    ))?;
    Ok(rows.into_iter().skip(1).collect())
}
