//! What the explorer makes of a database that is slow, stuck or missing, and how fast it is.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Instant;

use membroker::explore::{Explorer, Run};
use membroker::{Backend, Envelope, JobError, MemoryBackend, QueueConfig, Worker};
use shop::db::Db;

use crate::scenarios::SECOND;
use crate::schema::{Outcome, empty, expect, pool, with_schema};

/// One worker runs the jobs side by side. Each is a transaction of these statements.
async fn run_transactions(run: &Run, db: &Db, jobs: &[&str]) -> Outcome<usize> {
    run.backend().declare(&[QueueConfig::new("sql")]).await?;
    for job in jobs {
        run.backend()
            .publish(&Envelope::new("sql", job), None)
            .await?;
    }
    let (db, errors) = (db.clone(), Arc::new(AtomicUsize::new(0)));
    let counted = Arc::clone(&errors);
    run.spawn("worker", move |process| {
        let (db, errors) = (db.clone(), Arc::clone(&counted));
        Worker::new(process, QueueConfig::new("sql")).run(move |job| {
            let (db, errors) = (db.clone(), Arc::clone(&errors));
            async move {
                let outcome = transact(db, job).await;
                errors.fetch_add(outcome.is_err().into(), SeqCst);
                outcome
            }
        })
    });
    run.finish().await?;
    Ok(errors.load(SeqCst))
}

async fn transact(db: Db, job: Envelope) -> Result<(), JobError> {
    let mut connection = db.connect().await?;
    let tx = connection.begin().await?;
    for sql in std::str::from_utf8(&job.payload)?.split(';') {
        tx.query("db/query", sql, &[]).await?;
    }
    Ok(tx.commit().await?)
}

fn once() -> Explorer {
    Explorer::thorough().real_io().max_mishaps(0)
}

#[tokio::test]
async fn two_handlers_that_lock_one_row_pass() {
    let job = "select * from till for update; update till set shown = 1";
    let summary = with_schema(async |db| {
        let explorer = Explorer::thorough().real_io().max_mishaps(1);
        let scenario = async |run| {
            empty(db).await?;
            run_transactions(&run, db, &[job; 2]).await?;
            expect(db, "select shown from till", "1").await
        };
        explorer.check(scenario).await
    });
    assert!(summary.await.unwrap().runs > 50);
}

#[tokio::test]
async fn a_deadlock_that_the_database_breaks_is_an_error_like_any_other() {
    let jobs = ["lock orders; lock payments", "lock payments; lock orders"];
    with_schema(async |db| {
        let scenario = async |run: Run| {
            assert!(run_transactions(&run, db, &jobs).await? > 0);
            assert_eq!(run.backend().stats("sql").succeeded, 2);
            Ok(())
        };
        once().check(scenario).await.unwrap();
    })
    .await;
}

#[tokio::test]
async fn a_query_that_never_returns_is_named() {
    let found = with_schema(async |db| {
        let holder = db.0.get().await.unwrap();
        holder.batch_execute("begin; lock orders").await.unwrap();
        let backend = MemoryBackend::builder().strict().wait_timeout(3 * SECOND);
        let scenario = async |run| run_transactions(&run, db, &["lock orders"]).await.map(drop);
        let found = once().backend(backend).check(scenario).await;
        holder.batch_execute("rollback").await.unwrap();
        found
    });
    let report = found.await.unwrap_err().to_string();
    assert!(
        report.contains("The effect `db/query` never returned"),
        "{report}"
    );
}

#[tokio::test]
async fn a_database_that_is_not_there_is_named() {
    let unused = std::net::TcpListener::bind("127.0.0.1:0")
        .unwrap()
        .local_addr()
        .unwrap();
    let db = pool(&format!("postgres://postgres@{unused}/postgres"), "none");
    let scenario = async |run: Run| {
        run_transactions(&run, &db, &["select 1"]).await?;
        assert_eq!(run.backend().stats("sql").succeeded, 1);
        Ok(())
    };
    let report = once().check(scenario).await.unwrap_err().to_string();
    let is_named = |text| report.contains(text);
    assert!(
        is_named("last real error of an effect") && is_named("error connecting"),
        "{report}"
    );
}

#[tokio::test]
#[ignore = "a benchmark"]
async fn schedules_a_second_for_two_jobs_of_five_queries() {
    let job = "select count(*) from orders; insert into notifications values (1); select 1";
    with_schema(async |db| {
        let start = Instant::now();
        let scenario = async |run| {
            empty(db).await?;
            run_transactions(&run, db, &[job; 2]).await?;
            expect(db, "select count(*) >= 2 from notifications", "true").await
        };
        let runs = Explorer::thorough()
            .real_io()
            .check(scenario)
            .await
            .unwrap()
            .runs;
        println!(
            "{runs} schedules, {:.0} a second",
            runs as f64 / start.elapsed().as_secs_f64()
        );
    })
    .await;
}
