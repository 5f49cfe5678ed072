//! The only code that talks to PostgreSQL. In production a `try_effect` just awaits its query.
//!
//! Every name starts with `db/`, so the explorer takes them all down together.

use deadpool_postgres::{GenericClient, Object, Pool, Transaction};
use membroker::explore::{EffectError, try_effect};
use tokio_postgres::Row;
use tokio_postgres::types::ToSql;

/// After an error, a commit may have happened or not.
pub type Result<T> = std::result::Result<T, EffectError>;

type Params<'a> = &'a [&'a (dyn ToSql + Sync)];

#[derive(Clone)]
pub struct Db(pub Pool);

impl Db {
    pub async fn connect(&self) -> Result<Connection> {
        try_effect("db/connect", self.0.get()).await.map(Connection)
    }
}

pub struct Connection(Object);

impl Connection {
    pub async fn begin(&mut self) -> Result<Tx<'_>> {
        try_effect("db/begin", self.0.transaction()).await.map(Tx)
    }

    /// A statement that is a transaction of its own.
    pub async fn query(&self, name: &str, sql: &str, params: Params<'_>) -> Result<Vec<Row>> {
        query(&self.0, name, sql, params).await
    }
}

/// Dropping it rolls it back.
pub struct Tx<'a>(Transaction<'a>);

impl Tx<'_> {
    pub async fn query(&self, name: &str, sql: &str, params: Params<'_>) -> Result<Vec<Row>> {
        query(&self.0, name, sql, params).await
    }

    /// For a statement that ends in `returning`: whether it touched a row.
    pub async fn changes(&self, name: &str, sql: &str, params: Params<'_>) -> Result<bool> {
        Ok(!self.query(name, sql, params).await?.is_empty())
    }

    pub async fn commit(self) -> Result<()> {
        try_effect("db/commit", self.0.commit()).await
    }
}

async fn query(
    on: &impl GenericClient,
    name: &str,
    sql: &str,
    params: Params<'_>,
) -> Result<Vec<Row>> {
    let query = async { on.query(&on.prepare_cached(sql).await?, params).await };
    try_effect(name, query).await
}
