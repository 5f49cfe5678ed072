//! A published job queue on PostgreSQL, which finds dead workers by their heartbeats, in SQL's time.

use std::collections::BTreeSet;
use std::error::Error;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use graphile_worker::{
    IntoTaskHandlerResult, JobSpec, TaskHandler, Worker, WorkerContext, WorkerOptions,
};
use membroker::BoxedError;
use membroker::explore::{Counterexample, Explorer, Mishap, Summary};
use membroker::proxy::{self, Proxy};
use serde::{Deserialize, Serialize};
use sqlx::PgPool;

/// The keys of the charges. One with no key is always new.
#[derive(Clone, Debug, Default)]
struct Bank(Arc<Mutex<BTreeSet<usize>>>);

#[derive(Deserialize, Serialize)]
struct Charge {
    key: Option<usize>,
}

impl TaskHandler for Charge {
    const IDENTIFIER: &'static str = "charge";

    async fn run(self, context: WorkerContext) -> impl IntoTaskHandlerResult {
        let charges = &mut context.get_ext::<Bank>().unwrap().0.lock().unwrap();
        let new = charges.len();
        charges.insert(self.key.unwrap_or(new));
    }
}

async fn worker(url: &str, bank: Bank) -> Result<Worker, BoxedError> {
    let options = WorkerOptions::default().database_url(url).concurrency(1);
    let options = options
        .poll_interval(Duration::from_secs(60))
        // Its timers go by `Instant`, so two that were due together would fire in any order.
        .heartbeat_interval(Duration::from_secs(37))
        .sweep_interval(Duration::from_secs(71))
        .listen_os_shutdown_signals(false);
    Ok(options
        .add_extension(bank)
        .define_job::<Charge>()
        .init()
        .await?)
}

fn search(key: Option<usize>) -> Result<Summary, Counterexample> {
    let db = Proxy::temporary_postgres("db", &std::env::var("DATABASE_URL").unwrap()).unwrap();
    proxy::block_on(async { worker(&db.url(), Bank::default()).await.map(drop) }).unwrap();
    let crashes = Explorer::thorough().only([Mishap::CrashBefore, Mishap::CrashAfter]);
    crashes.max_mishaps(1).check_with_proxies(async |run| {
        let (own, bank) = (PgPool::connect(&db.url()).await?, Bank::default());
        sqlx::raw_sql("delete from graphile_worker._private_jobs")
            .execute(&own)
            .await?;
        let sender = worker(&db.url(), bank.clone())
            .await
            .map_err(|it| it as Box<dyn Error>)?;
        sender
            .create_utils()
            .add_job(Charge { key }, JobSpec::default())
            .await?;

        let (db, theirs) = (db.clone(), bank.clone());
        run.supervise("worker", move |process| {
            let (url, bank) = (db.url_for(&process), theirs.clone());
            async move { Ok::<_, BoxedError>(worker(&url, bank).await?.run().await?) }
        });
        let is_done = "select not exists (select from graphile_worker.jobs)";
        run.finish_when(async || sqlx::query_scalar(is_done).fetch_one(&own).await)
            .await?;
        match bank.0.lock().unwrap().len() {
            1 => Ok(()),
            charges => Err(format!("the card was charged {charges} times").into()),
        }
    })
}

#[test]
fn a_crash_loses_no_job() {
    let summary = search(Some(7)).unwrap();
    println!("{summary}");
    assert!(summary.exhaustive && summary.runs > 10, "{summary}");
}

#[test]
fn a_handler_with_no_key_is_found_to_run_twice() {
    let found = search(None).unwrap_err();
    println!("{found}");
    assert_eq!(found.mishaps(), [Mishap::CrashBefore]);
    assert!(found.to_string().contains("charged 2 times"), "{found}");
}
