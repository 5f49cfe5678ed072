//! The usual mistakes, each put into the shop. A default search must find them all, so do not copy
//! these. Run them with `--nocapture` to read the reports, and set `SEARCHES` to repeat each search.

use axum::Router;
use axum::extract::Path;
use axum::http::StatusCode;
use axum::routing::put;
use membroker::explore::{Explorer, Process, Run};
use membroker::{Envelope, Job, JobError, Uuid, Worker};
use shop::jobs::{self, Task};
use shop::nightly::{self, Nightly};
use shop::web::Failure;
use shop::{Shop, front_page, orders, outbox};

use crate::scenarios::{Code, Running, THE_SHOP, a_late_cancellation, two_nights, two_payments};
use crate::servers::{Outcome, Servers};

/// Gives the report.
fn assert_found(
    scenario: impl AsyncFn(Run, &Servers, Code) -> Outcome,
    code: Code,
    schedule: &str,
) -> String {
    let servers = Servers::start().unwrap();
    let mut report = String::new();
    for _ in 0..std::env::var("SEARCHES").map_or(1, |count| count.parse().unwrap()) {
        let found = Explorer::thorough()
            .check_with_proxies(async |run| scenario(run, &servers, code).await);
        let found = found.unwrap_err();
        assert_eq!(found.schedule(), schedule, "{found}");
        report = found.to_string();
    }
    println!("{report}");
    report
}

/// The relay, and a worker with this handler.
fn work<J: Job, F>(shop: Shop, process: Process, handle: fn(Shop, J) -> F) -> Running
where
    F: Future<Output = Result<(), JobError>> + Send + 'static,
{
    tokio::spawn(outbox::relay(shop.db.clone(), process.clone()));
    let handler = move |job: Envelope| handle(shop.clone(), job.decode().unwrap());
    Box::pin(async move { Ok(Worker::new(process, J::queue()).run(handler).await?) })
}

#[test]
fn a_cancellation_that_reads_first_races_with_the_charge() {
    async fn cancel(shop: Shop, order: i32) -> Result<StatusCode, Failure> {
        match &*orders::state(&shop.db, order).await? {
            "placed" | "cancelled" => {}
            _ => return Ok(StatusCode::CONFLICT),
        }
        let sql = "update orders set state = 'cancelled' where id = $1 and state <> 'paid'";
        match sqlx::query(sql)
            .bind(order)
            .execute(&shop.db)
            .await?
            .rows_affected()
        {
            0 => Ok(StatusCode::CONFLICT),
            _ => Ok(StatusCode::NO_CONTENT),
        }
    }

    let routes = |shop: Shop, _| {
        let theirs = shop.clone();
        let place = move |Path(order)| async move {
            orders::place(&theirs, order, 10 * order)
                .await
                .map_err(Failure::from)
        };
        Router::new().route(
            "/orders/{id}",
            put(place).delete(move |Path(order)| cancel(shop, order)),
        )
    };
    let report = assert_found(
        a_late_cancellation,
        Code { routes, ..THE_SHOP },
        "web:request:db/update+orders+set+state+%3d+%3f+where+id+%3d+%241+and+state+%3c%3e+%3f:1:stall,\
         jobs:request:payments/POST+/charges:1:stall",
    );
    let (mishaps, _) = report.split_once("What failed").unwrap();
    assert!(mishaps.contains("`db/update orders set state = ? where id = $1 and state <> ?`"));
    assert!(report.contains("and state <> 'paid' -> UPDATE 1"));
}

#[test]
fn a_time_out_that_is_taken_for_a_failure_charges_twice() {
    async fn handle(shop: Shop, task: Task) -> Result<(), JobError> {
        let Task::Charge { order } = task else {
            return jobs::handle(shop, task).await;
        };
        let Some(amount) = orders::claim(&shop.db, order).await? else {
            return Ok(());
        };
        match shop
            .payments
            .charge(&format!("order-{order}"), amount)
            .await
        {
            Err(error) if error.is_timeout() => {
                shop.payments
                    .charge(&Uuid::new_v4().to_string(), amount)
                    .await?
            }
            charged => charged?,
        };
        Ok(orders::mark_as_paid(&shop.db, order, amount).await?)
    }

    let jobs = |shop, process| work(shop, process, handle);
    assert_found(
        two_payments,
        Code { jobs, ..THE_SHOP },
        "jobs:request:payments/POST+/charges:1:slow-20s",
    );
}

#[test]
fn a_balance_that_is_read_and_written_back_loses_an_update() {
    async fn handle(shop: Shop, task: Task) -> Result<(), JobError> {
        let Task::Charge { order } = task else {
            return jobs::handle(shop, task).await;
        };
        let Some(amount) = orders::claim(&shop.db, order).await? else {
            return Ok(());
        };
        // The second order comes a little later, so that an ordinary test passes.
        tokio::time::sleep(std::time::Duration::from_millis(100) * order.unsigned_abs()).await;
        shop.payments
            .charge(&format!("order-{order}"), amount)
            .await?;
        let mut tx = shop.db.begin().await?;
        let mark =
            sqlx::query("update orders set state = 'paid' where id = $1 and state = 'charging'");
        if mark.bind(order).execute(&mut *tx).await?.rows_affected() == 1 {
            let balance: i32 = sqlx::query_scalar("select balance from till")
                .fetch_one(&mut *tx)
                .await?;
            sqlx::query("update till set balance = $1")
                .bind(balance + amount)
                .execute(&mut *tx)
                .await?;
            front_page::request_refresh(&mut tx).await?;
        }
        Ok(tx.commit().await?)
    }

    let jobs = |shop, process| work(shop, process, handle);
    assert_found(
        two_payments,
        Code { jobs, ..THE_SHOP },
        "jobs:request:db/update+orders+set+state+%3d+%3f+where+id+%3d+%241+and+state+in+%28%3f%2c+%3f%29+returning+amount:1:cut",
    );
}

#[test]
fn a_job_that_is_published_after_its_commit_is_lost() {
    async fn place(shop: Shop, broker: Process, order: i32) -> Result<(), Failure> {
        let insert =
            sqlx::query("insert into orders values ($1, 10 * $1, 'placed') on conflict do nothing");
        if insert.bind(order).execute(&shop.db).await?.rows_affected() == 1 {
            while (Task::Charge { order }).enqueue(&broker).await.is_err() {}
        }
        Ok(())
    }

    let routes = |shop, broker| {
        Router::new().route(
            "/orders/{id}",
            put(move |Path(order)| place(shop, broker, order)),
        )
    };
    assert_found(
        two_payments,
        Code { routes, ..THE_SHOP },
        "web:request:db/insert+into+orders+values+%28%241%2c+%3f+%2a+%241%2c+%3f%29+on+conflict+do+nothing:1:crash-after",
    );
}

#[test]
fn a_night_that_queues_the_next_outside_its_transaction_ends_the_chain() {
    async fn handle(shop: Shop, Nightly { day }: Nightly) -> Result<(), JobError> {
        let write =
            sqlx::query("insert into nightly_reports values ($1, 0) on conflict do nothing");
        if write.bind(day).execute(&shop.db).await?.rows_affected() == 1 {
            let mut connection = shop.db.acquire().await?;
            nightly::queue_the_next(&mut connection, day).await?;
        }
        Ok(())
    }

    let jobs = |shop, process| work(shop, process, handle);
    assert_found(
        two_nights,
        Code { jobs, ..THE_SHOP },
        "jobs:request:db/insert+into+nightly_reports+values+%28%241%2c+%3f%29+on+conflict+do+nothing:1:crash-after",
    );
}
