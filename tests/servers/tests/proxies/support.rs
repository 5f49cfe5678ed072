use std::error::Error;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use membroker::Uuid;
use membroker::explore::{Explorer, Process, Run};
use membroker::proxy::{self, Proxy};
use url::Url;

use crate::drivers::Driver;

pub type Outcome<T = ()> = Result<T, Box<dyn Error>>;
/// What a process gives.
pub type Exit = Result<(), String>;

pub const SECOND: Duration = Duration::from_secs(1);
pub const MINUTE: Duration = Duration::from_secs(60);

pub fn server_url() -> Url {
    let url = std::env::var("DATABASE_URL");
    url.as_deref()
        .unwrap_or("postgres://postgres@127.0.0.1/postgres")
        .parse()
        .unwrap()
}

/// Runs `sql` on a connection that no proxy of the test knows.
pub fn run_directly(url: &Url, sql: &str) {
    let proxy = Proxy::postgres("direct", url.as_str()).unwrap();
    proxy::block_on(async { Driver::Sqlx.connect(&proxy.url()).await?.run(sql).await }).unwrap();
}

/// A database of one test's own, with the table `rows (n integer)`.
pub struct Database {
    pub url: Url,
}

impl Database {
    pub fn new() -> Self {
        let (name, mut url) = (format!("proxies_{}", Uuid::new_v4().simple()), server_url());
        run_directly(&url, &format!("create database {name}"));
        url.set_path(&name);
        run_directly(&url, "create table rows (id serial, n integer)");
        Self { url }
    }

    pub fn proxy(&self) -> Proxy {
        Proxy::postgres("db", self.url.as_str()).unwrap()
    }
}

impl Drop for Database {
    fn drop(&mut self) {
        run_directly(
            &server_url(),
            &format!("drop database {} with (force)", &self.url.path()[1..]),
        );
    }
}

/// Runs `test` once with each driver, on an empty table.
pub fn with_each_driver(test: impl Fn(Driver, &Proxy) -> Outcome) {
    let database = Database::new();
    for driver in Driver::BOTH {
        println!("with {driver:?}");
        let db = database.proxy();
        proxy::block_on(async {
            driver
                .connect(&db.url())
                .await?
                .run("delete from rows")
                .await
        })
        .unwrap();
        test(driver, &db).unwrap();
    }
}

/// The same, for an ordinary test.
pub fn ordinary(test: impl AsyncFn(Driver, String) -> Outcome) {
    with_each_driver(|driver, db| proxy::block_on(async { test(driver, db.url()).await }));
}

pub fn replay(schedule: &str, scenario: impl AsyncFnMut(Run) -> Outcome) -> Outcome {
    Explorer::thorough()
        .replay(schedule)
        .check_with_proxies(scenario)?;
    Ok(())
}

/// Starts the process `p`, which is given its URL.
pub fn spawn<F>(
    run: &Run,
    proxy: &Proxy,
    start: impl Fn(String, Process) -> F + Send + 'static,
) -> membroker::explore::Exit
where
    F: Future<Output = Exit> + Send + 'static,
{
    let proxy = proxy.clone();
    run.spawn("p", move |process| start(proxy.url_for(&process), process))
}

#[track_caller]
pub fn assert_mentions(text: impl ToString, parts: &[&str]) {
    let text = text.to_string();
    let missing = Vec::from_iter(parts.iter().filter(|part| !text.contains(**part)));
    assert!(missing.is_empty(), "{missing:?} missing from:\n{text}");
}

#[track_caller]
pub fn panic_of<T>(act: impl FnOnce() -> T) -> String {
    let panic = catch_unwind(AssertUnwindSafe(act))
        .err()
        .expect("it should have panicked");
    *panic.downcast().expect("the panic should have a message")
}
