//! `real_io` on PostgreSQL with no proxy, as it serves other servers and executors.

use std::io;
use std::sync::Arc;

use membroker::explore::{Explorer, Mishap, Run, try_effect};
use membroker::{Backend, Envelope, QueueConfig, Worker};
use tokio_postgres::Client;

use crate::drivers;
use crate::support::*;

/// The one row holds an order's state.
const PLACED: i32 = 0;
const CLAIMED: i32 = 1;
const PAID: i32 = 2;
const CANCELLED: i32 = 3;

/// Says whether a row was found.
async fn query(db: &Client, name: &str, sql: String) -> io::Result<bool> {
    let query = async { db.execute(&sql, &[]).await.map_err(io::Error::other) };
    Ok(try_effect(name, query).await? > 0)
}

/// A request cancels an order if its state passes `check`, while a job charges it.
async fn cancel_or_charge(run: Run, db: &Arc<Client>, check: &'static str) -> Outcome {
    query(db, "db/empty", "delete from rows".into()).await?;
    query(
        db,
        "db/place",
        format!("insert into rows values (1, {PLACED})"),
    )
    .await?;
    run.backend().declare(&[QueueConfig::new("orders")]).await?;
    run.backend()
        .publish(&Envelope::new("orders", "1"), Some(SECOND / 2))
        .await?;

    let theirs = Arc::clone(db);
    run.spawn("web", move |_| {
        let db = Arc::clone(&theirs);
        let cancel = async move {
            let cancel = format!("update rows set n = {CANCELLED} where id = 1 and n {check}");
            if query(
                &db,
                "db/read",
                format!("select from rows where id = 1 and n = {PLACED}"),
            )
            .await?
            {
                query(&db, "db/cancel", cancel).await?;
            }
            io::Result::Ok(())
        };
        async {
            let _the_customer_gives_up = cancel.await;
            Exit::Ok(())
        }
    });
    let theirs = Arc::clone(db);
    run.spawn("worker", move |process| {
        let db = Arc::clone(&theirs);
        Worker::new(process, QueueConfig::new("orders")).run(move |_| {
            let db = Arc::clone(&db);
            async move {
                let claim =
                    format!("update rows set n = {CLAIMED} where id = 1 and n <= {CLAIMED}");
                if query(&db, "db/claim", claim).await? {
                    query(&db, "db/charge", "insert into rows values (2, 0)".into()).await?;
                    let mark = format!("update rows set n = {PAID} where id = 1 and n = {CLAIMED}");
                    query(&db, "db/mark", mark).await?;
                }
                Ok(())
            }
        })
    });
    run.finish().await?;
    let both = format!("select from rows a, rows b where a.n = {CANCELLED} and b.id = 2");
    match query(db, "db/check", both).await? {
        true => Err("a cancelled order was charged".into()),
        false => Ok(()),
    }
}

#[test]
fn a_default_search_finds_a_race_of_two_stalls_and_passes_its_cure() -> Outcome {
    let database = Database::new();
    let tokio = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?;
    tokio.block_on(async {
        let db = Arc::new(drivers::tokio_postgres(database.url.as_str()).await?);
        let explorer = Explorer::thorough().real_io();
        let found = explorer
            .clone()
            .check(async |run| cancel_or_charge(run, &db, "<> 2").await)
            .await;
        assert_eq!(found.unwrap_err().mishaps(), [Mishap::Stall; 2]);
        explorer
            .max_runs(200)
            .check(async |run| cancel_or_charge(run, &db, "= 0").await)
            .await?;
        Ok(())
    })
}
