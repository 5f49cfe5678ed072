//! The shop under the explorer. `planted.rs` runs the same scenarios with a bug put in.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use membroker::explore::{Counterexample, Explorer, Process, Run, Summary};
use membroker::{Backend, Envelope, Error, JobError, QueueConfig, Worker, runtime};
use shop::db::{self, Db};
use shop::{JOBS, NIGHTLY, Task, outbox, payments, reminders};

use crate::schema::{Outcome, empty, expect, with_schema};

pub const SECOND: Duration = Duration::from_secs(1);

pub async fn search(
    scenario: impl AsyncFn(Run, &Db) -> Outcome,
) -> Result<Summary, Counterexample> {
    let explorer = Explorer::thorough().real_io();
    with_schema(async |db| explorer.check(async |run| scenario(run, db).await).await).await
}

/// Empties the tables, and starts the relay and a worker on `queue`.
async fn start<F>(run: &Run, db: &Db, queue: &'static str, handle: fn(Db, Envelope) -> F) -> Outcome
where
    F: Future<Output = Result<(), JobError>> + Send + 'static,
{
    empty(db).await?;
    run.backend()
        .declare(&[JOBS, NIGHTLY].map(QueueConfig::new))
        .await?;
    let (for_relay, for_worker) = (db.clone(), db.clone());
    run.spawn("relay", move |process| {
        outbox::relay(for_relay.clone(), process)
    });
    run.spawn("worker", move |process| {
        let (db, stop) = (for_worker.clone(), process.stopping());
        let worker = Worker::new(process, QueueConfig::new(queue)).grace(25 * SECOND);
        worker.run_until(stop, move |job| handle(db.clone(), job))
    });
    Ok(())
}

/// What a browser does with a request that fails.
async fn until_it_works<T, F: Future<Output = db::Result<T>>>(request: impl Fn() -> F) -> T {
    loop {
        match request().await {
            Ok(answer) => return answer,
            Err(_) => runtime::sleep(30 * SECOND).await,
        }
    }
}

pub async fn place_order(db: Db, _: Process, order: i32) -> db::Result<()> {
    payments::place_order(&db, order, 10 * order).await
}

pub async fn two_orders<P, H>(
    run: Run,
    db: &Db,
    place: fn(Db, Process, i32) -> P,
    handle: fn(Db, Envelope) -> H,
) -> Outcome
where
    P: Future<Output = db::Result<()>> + Send + 'static,
    H: Future<Output = Result<(), JobError>> + Send + 'static,
{
    start(&run, db, JOBS, handle).await?;
    let theirs = db.clone();
    let web = run.spawn("web", move |process| {
        let db = theirs.clone();
        async move {
            until_it_works(|| place(db.clone(), process.clone(), 1)).await;
            runtime::sleep(25 * SECOND).await;
            until_it_works(|| place(db.clone(), process.clone(), 2)).await;
            Ok::<_, Error>(())
        }
    });
    web.await;
    run.finish().await?;
    expect(db, "select balance from till", "30").await?;
    expect(db, "select shown from till", "30").await
}

pub async fn one_night<H>(run: Run, db: &Db, handle: fn(Db, Envelope) -> H) -> Outcome
where
    H: Future<Output = Result<(), JobError>> + Send + 'static,
{
    start(&run, db, NIGHTLY, handle).await?;
    let tonight = Envelope::new(NIGHTLY, Task::Nightly { day: 1 }.to_string());
    run.backend().publish(&tonight, None).await?;
    run.backend()
        .wait_until(|it| it.stats(NIGHTLY).succeeded >= 1)
        .await?;
    run.finish_on(&[JOBS]).await?;
    expect(
        db,
        "select count(*) from outbox where payload = 'nightly 2' and is_sent",
        "1",
    )
    .await
}

#[tokio::test]
async fn each_order_is_charged_once_and_the_front_page_ends_up_right() -> Outcome {
    let summary = search(async |run, db| two_orders(run, db, place_order, shop::handle).await);
    println!("{}", summary.await?);
    Ok(())
}

#[tokio::test]
async fn the_nightly_chain_neither_forks_nor_ends() -> Outcome {
    println!(
        "{}",
        search(async |run, db| one_night(run, db, shop::handle).await).await?
    );
    Ok(())
}

#[tokio::test]
async fn a_reminder_is_shown_once_unless_it_was_cancelled_in_time() -> Outcome {
    let summary = search(async |run, db| {
        start(&run, db, JOBS, shop::handle).await?;
        let was_in_time = Arc::new(AtomicBool::new(false));
        let (theirs, answer) = (db.clone(), Arc::clone(&was_in_time));
        let web = run.spawn("web", move |_| {
            let (db, answer) = (theirs.clone(), Arc::clone(&answer));
            async move {
                until_it_works(|| reminders::schedule(&db, 1, 10 * SECOND)).await;
                runtime::sleep(30 * SECOND).await;
                answer.store(until_it_works(|| reminders::cancel(&db, 1)).await, SeqCst);
                Ok::<_, Error>(())
            }
        });
        web.await;
        run.finish().await?;
        let shown = if was_in_time.load(SeqCst) { "0" } else { "1" };
        expect(db, "select count(*) from notifications", shown).await
    });
    println!("{}", summary.await?);
    Ok(())
}
