//! A schema of its own for each test, so that tests can run side by side.

use deadpool_postgres::{Manager, Pool};
use membroker::Uuid;
use membroker::explore::try_effect;
use shop::db::Db;
use tokio_postgres::{Config, NoTls};

pub type Outcome<T = ()> = Result<T, Box<dyn std::error::Error>>;

pub fn pool(url: &str, schema: &str) -> Db {
    let mut config: Config = url.parse().expect("DATABASE_URL is malformed");
    // A test need not wait for the disk.
    config.options(format!("-c search_path={schema} -c synchronous_commit=off"));
    Db(Pool::builder(Manager::new(config, NoTls))
        .max_size(16)
        .build()
        .unwrap())
}

pub async fn with_schema<T>(test: impl AsyncFnOnce(&Db) -> T) -> T {
    let url = std::env::var("DATABASE_URL");
    let url = url
        .as_deref()
        .unwrap_or("postgres://postgres@127.0.0.1:5432/postgres");
    let schema = format!("shop_{}", Uuid::new_v4().simple());
    let db = pool(url, &schema);
    let admin = db.0.get().await.expect("no PostgreSQL at DATABASE_URL");
    let create = format!(
        "create schema {schema}; {}",
        include_str!("../../schema.sql")
    );
    admin.batch_execute(&create).await.unwrap();
    let outcome = test(&db).await;
    admin
        .batch_execute(&format!("drop schema {schema} cascade"))
        .await
        .unwrap();
    outcome
}

/// The database outlives a run, so each run starts with this.
pub async fn empty(db: &Db) -> Outcome {
    let sql = "delete from outbox; delete from orders; delete from payments;
               delete from waiting_jobs; delete from nightly_reports; delete from reminders;
               delete from notifications; update till set balance = 0, shown = 0";
    let client = try_effect("db/connect", db.0.get()).await?;
    Ok(try_effect("db/empty", client.batch_execute(sql)).await?)
}

/// Fails unless `sql` gives the text `expected`.
pub async fn expect(db: &Db, sql: &str, expected: &str) -> Outcome {
    let query = format!("select coalesce(({sql})::text, 'nothing')");
    let rows = db.connect().await?.query("db/check", &query, &[]).await?;
    match rows[0].get::<_, &str>(0) {
        found if found == expected => Ok(()),
        found => Err(format!("`{sql}` gives {found}, and should give {expected}").into()),
    }
}
