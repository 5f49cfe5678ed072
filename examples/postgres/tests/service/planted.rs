//! The usual mistakes, each put into the shop. The explorer must find them all, so do not copy these.
//!
//! Run these with `--nocapture` to read the reports.

use membroker::explore::{Process, Run};
use membroker::{Backend, Envelope, JobError};
use shop::db::{self, Db};
use shop::{JOBS, Task, front_page, nightly, outbox};

use crate::scenarios::{one_night, place_order, search, two_orders};
use crate::schema::Outcome;

async fn assert_found(schedule: &str, scenario: impl AsyncFn(Run, &Db) -> Outcome) {
    let found = search(scenario).await.unwrap_err();
    println!("{found}");
    assert_eq!(found.schedule(), schedule);
}

#[tokio::test]
async fn a_lost_update() {
    async fn handle(db: Db, job: Envelope) -> Result<(), JobError> {
        let Task::Charge { order } = Task::decode(&job.payload)? else {
            return shop::handle(db, job).await;
        };
        let mut connection = db.connect().await?;
        let tx = connection.begin().await?;
        let sql = "insert into payments values ($1) on conflict do nothing returning order_id";
        if tx.changes("db/insert-payment", sql, &[&order]).await? {
            let rows = tx
                .query("db/read-balance", "select balance from till", &[])
                .await?;
            let balance = rows[0].get::<_, i32>(0) + 10 * order;
            tx.query(
                "db/write-balance",
                "update till set balance = $1",
                &[&balance],
            )
            .await?;
            front_page::request_refresh(&tx).await?;
        }
        Ok(tx.commit().await?)
    }

    let scenario = async |run, db: &Db| two_orders(run, db, place_order, handle).await;
    assert_found("worker:step:db/write-balance:1:slow-30s", scenario).await;
}

#[tokio::test]
async fn check_then_insert() {
    async fn handle(db: Db, job: Envelope) -> Result<(), JobError> {
        let Task::Charge { order } = Task::decode(&job.payload)? else {
            return shop::handle(db, job).await;
        };
        let mut connection = db.connect().await?;
        let tx = connection.begin().await?;
        let sql = "select 1 from payments where order_id = $1";
        if tx
            .query("db/check-payment", sql, &[&order])
            .await?
            .is_empty()
        {
            let sql = "insert into payments values ($1) on conflict do nothing";
            tx.query("db/insert-payment", sql, &[&order]).await?;
            let sql = "update till set balance = balance + 10 * $1";
            tx.query("db/add-to-balance", sql, &[&order]).await?;
            front_page::request_refresh(&tx).await?;
        }
        Ok(tx.commit().await?)
    }

    let scenario = async |run, db: &Db| two_orders(run, db, place_order, handle).await;
    assert_found("worker:step:db/insert-payment:1:cut", scenario).await;
}

#[tokio::test]
async fn commit_then_publish() {
    async fn place(db: Db, broker: Process, order: i32) -> db::Result<()> {
        let sql = "insert into orders values ($1, 10 * $1) on conflict do nothing returning id";
        let inserted = db
            .connect()
            .await?
            .query("db/insert-order", sql, &[&order])
            .await?;
        if !inserted.is_empty() {
            let job = Envelope::new(JOBS, Task::Charge { order }.to_string());
            while broker.publish(&job, None).await.is_err() {}
        }
        Ok(())
    }

    let scenario = async |run, db: &Db| two_orders(run, db, place, shop::handle).await;
    assert_found("web:call:db/insert-order:1:unconfirmed", scenario).await;
}

#[tokio::test]
async fn a_forking_chain() {
    async fn handle(db: Db, _: Envelope) -> Result<(), JobError> {
        let mut connection = db.connect().await?;
        let tx = connection.begin().await?;
        outbox::add(&tx, Task::Nightly { day: 2 }, nightly::DAY).await?;
        Ok(tx.commit().await?)
    }

    let scenario = async |run, db: &Db| one_night(run, db, handle).await;
    assert_found("worker:step:db/connect:1:cut", scenario).await;
}
