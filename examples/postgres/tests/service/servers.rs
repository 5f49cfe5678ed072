//! The database and the payment provider of one test, each behind a proxy.

use std::collections::{BTreeMap, VecDeque};
use std::error::Error;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use membroker::explore::Process;
use membroker::proxy::{self, Proxy};
use shop::Config;
use sqlx::{Connection, PgConnection};
use wiremock::{Mock, MockServer, Request, ResponseTemplate, matchers};

pub type Outcome<T = ()> = Result<T, Box<dyn Error>>;

/// What the payment provider knows.
#[derive(Default)]
pub struct Bank {
    /// By idempotency key.
    pub charges: BTreeMap<String, i32>,
    /// The answers to the next requests, which then charge nothing.
    pub refusals: VecDeque<ResponseTemplate>,
}

#[derive(serde::Deserialize)]
struct NewCharge {
    amount: i32,
}

impl Bank {
    fn answer(&mut self, request: &Request) -> ResponseTemplate {
        self.refusals.pop_front().unwrap_or_else(|| {
            let key = request.headers["Idempotency-Key"].to_str().unwrap();
            let charge: NewCharge = request.body_json().unwrap();
            self.charges.insert(key.to_owned(), charge.amount);
            ResponseTemplate::new(201)
        })
    }
}

#[derive(Clone)]
pub struct Servers {
    pub db: Proxy,
    pub payments: Proxy,
    bank: Arc<Mutex<Bank>>,
    mock: Arc<MockServer>,
}

pub fn server_url() -> String {
    let url = std::env::var("DATABASE_URL");
    url.unwrap_or_else(|_| "postgres://postgres@127.0.0.1/postgres".to_owned())
}

impl Servers {
    /// With a new database, so that tests can run side by side.
    pub fn start() -> Outcome<Self> {
        let db = Proxy::temporary_postgres("db", &server_url())?;
        proxy::block_on(async {
            let mut connection = PgConnection::connect(&db.url()).await?;
            sqlx::raw_sql(shop::SCHEMA).execute(&mut connection).await?;

            let mock = MockServer::start().await;
            let servers = Self {
                db: db.clone(),
                payments: Proxy::http("payments", &mock.uri())?,
                bank: Arc::default(),
                mock: Arc::new(mock),
            };
            servers.reset().await?;
            Ok(servers)
        })
    }

    pub fn bank(&self) -> MutexGuard<'_, Bank> {
        self.bank.lock().unwrap()
    }

    /// The servers outlive a run, so each run starts with this. Gives the test's own connection.
    pub async fn reset(&self) -> Outcome<PgConnection> {
        *self.bank() = Bank::default();
        // It keeps each request until it is reset.
        self.mock.reset().await;
        let bank = Arc::clone(&self.bank);
        Mock::given(matchers::path("/charges"))
            .respond_with(move |request: &Request| bank.lock().unwrap().answer(request))
            .mount(&self.mock)
            .await;
        let mut connection = PgConnection::connect(&self.db.url()).await?;
        let empty = "delete from outbox; delete from orders; delete from waiting_jobs;
                     delete from nightly_reports; update till set balance = 0, shown = 0";
        sqlx::raw_sql(empty).execute(&mut connection).await?;
        Ok(connection)
    }

    /// For an ordinary test.
    pub fn config(&self, cooling_off: Duration) -> Config {
        Config {
            database_url: self.db.url(),
            payments_url: self.payments.url(),
            cooling_off,
        }
    }

    /// For one life of a process in a search.
    pub fn config_for(&self, process: &Process, cooling_off: Duration) -> Config {
        Config {
            database_url: self.db.url_for(process),
            payments_url: self.payments.url_for(process),
            cooling_off,
        }
    }
}
