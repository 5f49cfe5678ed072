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
pub const DAY: Duration = Duration::from_secs(86_400);

pub fn server_url() -> Url {
    let url = std::env::var("DATABASE_URL");
    url.as_deref()
        .unwrap_or("postgres://postgres@127.0.0.1/postgres")
        .parse()
        .unwrap()
}

/// For a client that uses no proxy.
pub fn in_real_time<F: Future>(future: F) -> F::Output {
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    runtime.enable_all().build().unwrap().block_on(future)
}

pub fn is_paused() -> bool {
    let before = tokio::time::Instant::now();
    std::thread::sleep(Duration::from_micros(1));
    before.elapsed().is_zero()
}

/// Runs `sql` with no proxy. It can be called anywhere.
pub fn run_directly(url: &Url, sql: &str) {
    let run = || in_real_time(async { Driver::Sqlx.connect(url.as_str()).await?.run(sql).await });
    std::thread::scope(|threads| threads.spawn(run).join())
        .unwrap()
        .unwrap();
}

pub fn temporary() -> membroker::Result<Proxy> {
    Proxy::temporary_postgres("db", server_url().as_str())
}

/// An ordinary user of one database.
pub struct Role {
    pub url: Url,
}

impl Role {
    pub fn new(database: &Database, options: &str) -> Self {
        let (name, mut url) = (
            format!("role_{}", Uuid::new_v4().simple()),
            database.url.clone(),
        );
        run_directly(
            &url,
            &format!("create role {name} login password 'secret' {options}"),
        );
        url.set_username(&name)
            .and(url.set_password(Some("secret")))
            .unwrap();
        Self { url }
    }

    pub fn name(&self) -> &str {
        self.url.username()
    }
}

impl Drop for Role {
    fn drop(&mut self) {
        run_directly(&server_url(), &format!("drop role {}", self.name()));
    }
}

/// The server is the judge: `body` must see through a proxy what it sees without one.
pub fn assert_alike(body: impl AsyncFn(Driver, String) -> Outcome<Vec<String>>) {
    compare(|driver, way| {
        let database = Database::new();
        way.run(&database.url, async |url| body(driver, url).await)
    });
}

/// The same for an ordinary user, who is made with these options.
pub fn assert_alike_as_a_role(
    options: &str,
    body: impl AsyncFn(Driver, String, &Role) -> Outcome<Vec<String>>,
) {
    compare(|driver, way| {
        let database = Database::new();
        let role = Role::new(&database, options);
        // The role may not add the proxies' schema.
        database.proxy();
        way.run(&role.url, async |url| body(driver, url, &role).await)
    });
}

#[derive(Clone, Copy)]
enum Way {
    Straight,
    ThroughAProxy,
}

impl Way {
    fn run<T>(self, url: &Url, body: impl AsyncFnOnce(String) -> T) -> T {
        match self {
            Self::Straight => in_real_time(body(url.to_string())),
            Self::ThroughAProxy => {
                let db = Proxy::postgres("db", url.as_str()).unwrap();
                proxy::block_on(async { body(db.url()).await })
            }
        }
    }
}

fn compare(see: impl Fn(Driver, Way) -> Outcome<Vec<String>>) {
    for driver in Driver::BOTH {
        let straight = see(driver, Way::Straight).unwrap();
        println!("{driver:?} sees {straight:#?}");
        assert_eq!(
            see(driver, Way::ThroughAProxy).unwrap(),
            straight,
            "{driver:?}"
        );
    }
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
