//! Sums up a request and its answer, so that the explorer can tell whether it has seen both before.
//!
//! Times are left out, since a poll or a heartbeat differs from the last in nothing else.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::{Arc, OnceLock};

use bytes::Buf;

use super::messages::{take_string, values};
use super::sql::{Sql, is_a_timestamp};

/// The oids of `date`, `time`, `timestamp`, `timestamptz`, `interval` and `timetz`, of their arrays, and
/// of their ranges and multiranges.
const TIMES: [u32; 18] = [
    1082, 1083, 1114, 1184, 1186, 1266, 1182, 1183, 1115, 1185, 1187, 1270, 3908, 3910, 3912, 4533,
    4534, 4535,
];
/// In a `RowDescription`, before and after each column's type.
const BYTES_AROUND_A_TYPE: [usize; 2] = [6, 8];

/// A prepared statement, with the oids of its types once they are known.
pub(super) struct Prepared {
    pub sql: Arc<Sql>,
    declared: Vec<u32>,
    described: OnceLock<Vec<u32>>,
    columns: OnceLock<Vec<u32>>,
}

impl Prepared {
    /// `types` is the end of its `Parse`.
    pub fn new(sql: Arc<Sql>, types: &[u8]) -> Arc<Self> {
        Arc::new(Self {
            sql,
            declared: oids(types),
            described: OnceLock::new(),
            columns: OnceLock::new(),
        })
    }

    pub fn note_parameters(&self, description: &[u8]) {
        self.described.get_or_init(|| oids(description));
    }

    pub fn note_columns(&self, description: &[u8]) {
        self.columns.get_or_init(|| column_types(description));
    }

    /// `bind` is what follows the two names in a `Bind`.
    pub fn digest_with(&self, mut bind: &[u8]) -> u64 {
        let formats = usize::from(bind.try_get_u16().unwrap_or(0));
        let mut hasher = DefaultHasher::new();
        self.sql.digest.hash(&mut hasher);
        let types = self.described.get().unwrap_or(&self.declared);
        add_values(
            bind.get(2 * formats..).unwrap_or_default(),
            types,
            &mut hasher,
        );
        hasher.finish()
    }
}

fn oids(counted: &[u8]) -> Vec<u32> {
    let oids = counted.get(2..).unwrap_or_default().chunks_exact(4);
    oids.map(|mut oid| oid.get_u32()).collect()
}

fn column_types(description: &[u8]) -> Vec<u32> {
    let ([before, after], mut rest) = (
        BYTES_AROUND_A_TYPE,
        description.get(2..).unwrap_or_default(),
    );
    let next = || {
        take_string(&mut rest);
        let oid = rest.get(before..)?.try_get_u32().ok();
        rest = rest.get(before + 4 + after..)?;
        oid
    };
    std::iter::from_fn(next).collect()
}

fn add_values(counted: &[u8], types: &[u32], hasher: &mut DefaultHasher) {
    for (index, value) in values(counted).enumerate() {
        let is_a_time = match types.get(index) {
            None | Some(0) => value.is_some_and(is_a_timestamp),
            Some(oid) => TIMES.contains(oid),
        };
        value.filter(|_| !is_a_time).hash(hasher);
    }
}

/// That of one answer.
#[derive(Default)]
pub(super) struct Digest {
    hasher: DefaultHasher,
    /// Of the rows of a simple query.
    columns: Vec<u32>,
    has_touched_a_row: bool,
    has_failed: bool,
}

impl Digest {
    pub fn note_columns(&mut self, description: &[u8]) {
        self.columns = column_types(description);
    }

    pub fn add_row(&mut self, row: &[u8], statement: Option<&Prepared>) {
        let columns = statement.and_then(|it| it.columns.get());
        add_values(row, columns.unwrap_or(&self.columns), &mut self.hasher);
        self.has_touched_a_row = true;
    }

    /// `outcome` is like `UPDATE 1`. A `CALL` or a `DO` does not say what it has touched.
    pub fn add_outcome(&mut self, outcome: &str) {
        outcome.hash(&mut self.hasher);
        let count = outcome
            .rsplit(' ')
            .next()
            .and_then(|it| it.parse::<u64>().ok());
        self.has_touched_a_row |=
            count.is_some_and(|it| it > 0) || matches!(outcome, "CALL" | "DO");
    }

    pub fn note_failure(&mut self) {
        self.has_failed = true;
    }

    /// `None` if it cannot be news.
    pub fn with(mut self, request: u64) -> Option<u64> {
        request.hash(&mut self.hasher);
        (self.has_touched_a_row && !self.has_failed).then(|| self.hasher.finish())
    }
}
