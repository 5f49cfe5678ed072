//! Queries that wait, and sessions that listen.

use std::sync::mpsc;
use std::time::Duration;

use futures::StreamExt;
use membroker::MemoryBackend;
use membroker::explore::Explorer;
use membroker::proxy::{self, Proxy};
use sqlx::postgres::PgListener;
use tokio::time::{Instant, sleep, timeout};
use tokio_postgres::{AsyncMessage, NoTls};

use crate::drivers::{self, Driver};
use crate::support::*;

const LOCK: &str = "select pg_advisory_xact_lock(1)";

#[test]
fn waits_for_a_lock_let_the_clock_go_on_and_each_ends_as_its_lock_is_freed() {
    ordinary(async |driver, url| {
        let start = Instant::now();
        let holders = [0, 1, 2].map(async |number| {
            let mut connection = driver.connect(&url).await?;
            sleep(number * SECOND).await;
            connection.run("begin").await?;
            connection.text(&format!("{LOCK}::text")).await?;
            let got_it = start.elapsed();
            sleep(MINUTE).await;
            connection.run("commit").await.map(|()| got_it)
        });
        assert_eq!(
            futures::future::try_join_all(holders).await?,
            [Duration::ZERO, MINUTE, 2 * MINUTE]
        );
        Ok(())
    });
}

#[test]
fn a_lock_that_is_held_through_another_proxy_of_the_test_counts_as_the_tests() {
    let database = Database::new();
    let (first, second) = (
        database.proxy(),
        Proxy::postgres("replica", database.url.as_str()).unwrap(),
    );
    for driver in Driver::BOTH {
        proxy::block_on(async {
            let mut holder = driver.connect(&first.url()).await?;
            holder.run(&format!("begin; {LOCK}")).await?;
            let mut waiter = driver.connect(&second.url()).await?;
            timeout(MINUTE, waiter.run(LOCK)).await.unwrap_err();
            Exit::Ok(())
        })
        .unwrap();
    }
}

#[test]
fn the_clock_stands_still_for_a_lock_that_is_held_from_outside_the_test() {
    with_each_driver(|driver, db| {
        let (locked, is_locked) = mpsc::channel();
        std::thread::scope(|threads| {
            threads.spawn(|| {
                proxy::block_on(async {
                    let mut outsider = driver.connect(&db.url()).await?;
                    outsider.run(&format!("begin; {LOCK}")).await?;
                    locked.send(()).unwrap();
                    let has_a_waiter = "select exists (select from pg_locks l, pg_database d where not granted \
                                        and l.database = d.oid and datname = current_database())::text";
                    while outsider.text(has_a_waiter).await? != "true" {}
                    outsider.run("select pg_sleep(0.05); commit").await
                })
                .unwrap();
            });
            is_locked.recv()?;
            proxy::block_on(async {
                let mut connection = driver.connect(&db.url()).await?;
                Ok(timeout(Duration::from_millis(1), connection.run(LOCK)).await??)
            })
        })
    });
}

#[test]
fn a_deadlock_ends_as_the_server_ends_it_and_takes_no_paused_time() {
    ordinary(async |driver, url| {
        let start = Instant::now();
        tokio::spawn(sleep(MINUTE));
        let both = [[1, 2], [2, 1]].map(async |[first, second]| {
            let mut connection = driver.connect(&url).await?;
            connection.run("set deadlock_timeout = '100ms'").await?;
            connection
                .run(&format!("begin; select pg_advisory_xact_lock({first})"))
                .await?;
            connection
                .run(&format!("select pg_advisory_xact_lock({second}); commit"))
                .await
        });
        let errors = Vec::from_iter(
            futures::future::join_all(both)
                .await
                .into_iter()
                .filter_map(Result::err),
        );
        assert!(
            errors.len() == 1 && errors[0].contains("deadlock detected"),
            "{errors:?}"
        );
        assert_eq!(start.elapsed(), Duration::ZERO);
        Ok(())
    });
}

#[test]
fn the_servers_own_time_out_ends_a_wait_in_real_time() {
    ordinary(async |driver, url| {
        let (mut holder, mut waiter) = (driver.connect(&url).await?, driver.connect(&url).await?);
        holder.run(&format!("begin; {LOCK}")).await?;
        waiter.run("set lock_timeout = '50ms'").await?;
        assert_mentions(waiter.run(LOCK).await.unwrap_err(), &["lock timeout"]);
        Ok(())
    });
}

#[test]
fn a_wait_for_a_lock_can_be_cancelled_at_once() {
    let database = Database::new();
    let db = database.proxy();
    proxy::block_on(async {
        let mut holder = Driver::Sqlx.connect(&db.url()).await.unwrap();
        holder.run(&format!("begin; {LOCK}")).await.unwrap();
        let (waiter, start) = (
            drivers::tokio_postgres(&db.url()).await.unwrap(),
            Instant::now(),
        );
        let token = waiter.cancel_token();
        tokio::spawn(async move {
            sleep(SECOND).await;
            token.cancel_query(NoTls).await.unwrap();
            sleep(MINUTE).await;
        });
        let error = waiter.batch_execute(LOCK).await.unwrap_err();
        assert_eq!(
            (error.code().unwrap().code(), start.elapsed()),
            ("57014", SECOND)
        );
        waiter.batch_execute("select").await.unwrap();
    });
}

#[test]
fn a_wait_for_a_lock_ends_at_once_when_another_session_cancels_it_in_sql() {
    ordinary(async |driver, url| {
        let (mut holder, mut waiter) = (driver.connect(&url).await?, driver.connect(&url).await?);
        holder.run(&format!("begin; {LOCK}")).await?;
        let process = waiter.text("select pg_backend_pid()::text").await?;
        let start = Instant::now();
        tokio::spawn(async move {
            sleep(SECOND).await;
            holder
                .run(&format!("select pg_cancel_backend({process})"))
                .await
                .unwrap();
            sleep(MINUTE).await;
        });
        assert_mentions(
            waiter.run(LOCK).await.unwrap_err(),
            &["canceling statement"],
        );
        assert_eq!(start.elapsed(), SECOND);
        Ok(())
    });
}

#[test]
fn each_listener_has_its_notification_before_the_clock_moves() {
    let database = Database::new();
    let db = database.proxy();
    proxy::block_on(async {
        let mut on_sqlx = PgListener::connect(&db.url()).await?;
        on_sqlx.listen("news").await?;
        let (client, mut connection) = tokio_postgres::connect(&db.url(), NoTls).await?;
        let (sender, mut on_tokio_postgres) = futures::channel::mpsc::unbounded();
        tokio::spawn(futures::stream::poll_fn(move |cx| connection.poll_message(cx)).map(Ok).forward(sender));
        client.batch_execute("listen news").await?;

        let (mut teller, start) = (Driver::Sqlx.connect(&db.url()).await?, Instant::now());
        tokio::spawn(async move {
            for round in 0..200 {
                teller.run(&format!("notify news, '{round}'")).await.unwrap();
                sleep(SECOND).await;
            }
        });
        for round in 0..200 {
            assert_eq!(on_sqlx.recv().await?.payload(), round.to_string());
            let message = on_tokio_postgres.next().await.unwrap()?;
            assert!(matches!(message, AsyncMessage::Notification(it) if it.payload() == round.to_string()));
            assert_eq!(start.elapsed(), round * SECOND);
        }
        Outcome::Ok(())
    })
    .unwrap();
}

#[test]
#[ignore = "it takes 30 s, so .ci/long-searches runs it"]
fn a_test_that_waits_for_its_own_lock_ends_with_the_requests_name() {
    let database = Database::new();
    let db = database.proxy();
    let message = panic_of(|| {
        proxy::block_on(async {
            let mut holder = Driver::Sqlx.connect(&db.url()).await?;
            holder.run("begin; lock rows").await?;
            Driver::Sqlx
                .connect(&db.url())
                .await?
                .run("delete from rows")
                .await
        })
    });
    assert_mentions(
        message,
        &[
            "`delete from rows` on db#2",
            "another connection of this test",
        ],
    );
}

#[test]
fn a_run_that_is_stuck_behind_a_lock_names_the_request_also_if_it_is_a_prepare() {
    let database = Database::new();
    let db = database.proxy();
    let explorer = Explorer::thorough().backend(MemoryBackend::builder().wait_timeout(2 * SECOND));
    let found = explorer.check_with_proxies(async |run| {
        spawn(&run, &db, |url, _| async move {
            let mut holder = Driver::Sqlx.connect(&url).await?;
            holder.run("begin; lock rows").await?;
            Driver::Sqlx
                .connect(&url)
                .await?
                .text("select n::text from rows")
                .await
                .map(drop)
        })
        .await;
        Ok(())
    });
    let hint =
        "`a prepare of select n::text from rows` on db#2 was still waiting for a lock, behind db#1";
    assert_mentions(found.unwrap_err(), &["got stuck", hint]);
}
