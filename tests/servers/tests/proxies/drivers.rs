//! sqlx and tokio-postgres behind one face.

use sqlx::{AssertSqlSafe, Connection as _, PgConnection};
use tokio_postgres::{Client, NoTls};

#[derive(Clone, Copy, Debug)]
pub enum Driver {
    Sqlx,
    TokioPostgres,
}

pub enum Connection {
    Sqlx(PgConnection),
    TokioPostgres(Client),
}

/// With its causes, since tokio-postgres says only "db error".
fn describe(error: impl std::error::Error) -> String {
    let causes = std::iter::successors(error.source(), |cause| cause.source());
    causes.fold(error.to_string(), |text, cause| format!("{text}: {cause}"))
}

pub async fn tokio_postgres(url: &str) -> Result<Client, tokio_postgres::Error> {
    let (client, connection) = tokio_postgres::connect(url, NoTls).await?;
    tokio::spawn(connection);
    Ok(client)
}

impl Driver {
    pub const BOTH: [Self; 2] = [Self::Sqlx, Self::TokioPostgres];

    pub async fn connect(self, url: &str) -> Result<Connection, String> {
        match self {
            Self::Sqlx => PgConnection::connect(url)
                .await
                .map(Connection::Sqlx)
                .map_err(describe),
            Self::TokioPostgres => tokio_postgres(url)
                .await
                .map(Connection::TokioPostgres)
                .map_err(describe),
        }
    }
}

impl Connection {
    /// Any number of statements, as a simple query.
    pub async fn run(&mut self, sql: &str) -> Result<(), String> {
        match self {
            Self::Sqlx(it) => sqlx::raw_sql(AssertSqlSafe(sql))
                .execute(it)
                .await
                .map(drop)
                .map_err(describe),
            Self::TokioPostgres(it) => it.batch_execute(sql).await.map_err(describe),
        }
    }

    /// One statement that gives one text. It is prepared first.
    pub async fn text(&mut self, sql: &str) -> Result<String, String> {
        match self {
            Self::Sqlx(it) => sqlx::query_scalar(AssertSqlSafe(sql))
                .fetch_one(it)
                .await
                .map_err(describe),
            Self::TokioPostgres(it) => Ok(it.query_one(sql, &[]).await.map_err(describe)?.get(0)),
        }
    }

    pub async fn ping(&mut self) -> Result<(), String> {
        match self {
            Self::Sqlx(it) => it.ping().await.map_err(describe),
            Self::TokioPostgres(it) => it.batch_execute("").await.map_err(describe),
        }
    }

    /// The table's numbers in the order in which they were inserted, as `1,2`.
    pub async fn rows(&mut self) -> Result<String, String> {
        self.text("select coalesce(string_agg(n::text, ',' order by id), '') from rows")
            .await
    }
}
