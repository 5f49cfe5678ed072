//! One date, in tokio, on the wall and in SQL.

use std::sync::Barrier;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use chrono::Utc;
use membroker::explore::{Explorer, Mishap};
use membroker::proxy::{self, Proxy};
use membroker::runtime;
use tokio::time::sleep;

use crate::drivers::{self, Connection, Driver};
use crate::support::*;

async fn date_of(connection: &mut Connection, expression: &str) -> Outcome<SystemTime> {
    let sql = format!("select (extract(epoch from {expression}) * 1000000)::bigint::text");
    Ok(UNIX_EPOCH + Duration::from_micros(connection.text(&sql).await?.parse()?))
}

#[track_caller]
fn assert_just_after(date: SystemTime, earlier: SystemTime) {
    let gap = date.duration_since(earlier);
    assert!(
        gap.as_ref()
            .is_ok_and(|gap| !gap.is_zero() && *gap < SECOND / 100),
        "{gap:?}"
    );
}

#[test]
fn every_way_to_read_the_date_follows_the_paused_clock_and_no_two_readings_tie() {
    ordinary(async |driver, url| {
        let (mut connection, start) = (driver.connect(&url).await?, SystemTime::now());
        sleep(400 * DAY).await;
        let mut last = start + 400 * DAY;
        for expression in [
            "now()",
            "pg_catalog.NOW ( )",
            "current_timestamp",
            "current_timestamp(6)",
            "localtimestamp::timestamptz",
            "transaction_timestamp()",
            "statement_timestamp()",
            "(select max(clock_timestamp()) from generate_series(1, 500))",
            "timeofday()::timestamptz",
            "(current_date + localtime)::timestamptz",
            "current_date + current_time",
        ] {
            let in_sql = date_of(&mut connection, expression).await?;
            let on_the_wall = [SystemTime::now(), Utc::now().into(), runtime::system_time()];
            let on_a_blocking_thread = tokio::task::spawn_blocking(SystemTime::now).await?;
            for date in [in_sql]
                .into_iter()
                .chain(on_the_wall)
                .chain([on_a_blocking_thread])
            {
                assert_just_after(date, std::mem::replace(&mut last, date));
            }
        }
        assert_eq!(
            connection
                .text("select age(current_date - 2)::text")
                .await?,
            "2 days"
        );
        let distinct =
            "select count(distinct clock_timestamp())::text from generate_series(1, 500)";
        assert_eq!(connection.text(distinct).await?, "500");
        Ok(())
    });
}

#[test]
fn now_stands_still_in_a_transaction_while_the_other_clocks_go_on() {
    ordinary(async |driver, url| {
        let (mut connection, start) = (driver.connect(&url).await?, SystemTime::now());
        connection.run("begin").await?;
        sleep(MINUTE).await;
        // This fails if anything has taken a snapshot.
        connection
            .run("set transaction isolation level repeatable read")
            .await?;
        connection.run("savepoint s").await?;
        connection.run("select 1 / 0").await.unwrap_err();
        sleep(MINUTE).await;
        connection.run("rollback to s").await?;
        assert_just_after(date_of(&mut connection, "now()").await?, start);
        for moving in ["statement_timestamp()", "clock_timestamp()"] {
            assert_just_after(date_of(&mut connection, moving).await?, start + 2 * MINUTE);
        }
        for (ending, minutes) in [
            ("commit and chain", 3),
            ("rollback and chain", 4),
            ("commit; begin", 5),
        ] {
            sleep(MINUTE).await;
            connection.run(ending).await?;
            assert_just_after(
                date_of(&mut connection, "now()").await?,
                start + minutes * MINUTE,
            );
        }
        connection.run("rollback").await?;
        connection.run("discard temp; reset all").await?;
        assert_just_after(date_of(&mut connection, "now()").await?, start + 5 * MINUTE);
        Ok(connection.run("vacuum rows").await?)
    });
}

#[test]
fn clock_timestamp_has_moved_on_after_a_wait_for_a_lock() {
    ordinary(async |driver, url| {
        let (mut holder, mut waiter) = (driver.connect(&url).await?, driver.connect(&url).await?);
        holder.run("select pg_advisory_lock(1)").await?;
        let start = SystemTime::now();
        tokio::spawn(async move {
            sleep(DAY).await;
            holder.run("select pg_advisory_unlock(1)").await.unwrap();
        });
        let after_the_lock = "(select clock_timestamp() from pg_advisory_xact_lock(1))";
        let date = date_of(&mut waiter, after_the_lock).await?;
        assert_just_after(date, start + DAY);
        assert_just_after(SystemTime::now(), date);
        let locks = "select count(*)::text from pg_locks l join pg_database d on d.oid = database \
                     where locktype = 'advisory' and datname = current_database()";
        assert_eq!(waiter.text(locks).await?, "0");
        Ok(())
    });
}

#[test]
fn names_types_strings_and_errors_are_as_without_a_proxy() {
    assert_alike(async |_, url| {
        let (client, mut seen) = (drivers::tokio_postgres(&url).await?, Vec::new());
        let all = "select now(), current_date, current_time(2), localtime, localtimestamp(0)::text, \
                   current_timestamp(3), timeofday(), age(now()), 1 as current_time";
        seen.push(format!("{:?}", client.prepare(all).await?.columns()));
        let strings =
            "select 'now()' || $$ current_date$$, t.now from (select 1 as now) t -- now()";
        seen.push(format!(
            "{:?}",
            client.query_one(strings, &[]).await?.get::<_, String>(0)
        ));
        for faulty in [
            "select 'é', current_date, now(), missing",
            "select current_timestamp(3) + now()",
            "select 1 where now()",
            "create table t (at timestamptz generated always as (now()) stored)",
            "do $$ begin perform now(), current_date, missing; end $$",
        ] {
            seen.push(format!(
                "{:?}",
                client.batch_execute(faulty).await.unwrap_err()
            ));
            seen.push(format!(
                "{:?}",
                client.execute(faulty, &[]).await.unwrap_err()
            ));
        }
        Ok(seen)
    });
}

#[test]
fn tests_side_by_side_each_have_a_date_and_every_other_thread_has_the_real_one() {
    let (database, barrier, start) = (Database::new(), Barrier::new(2), SystemTime::now());
    let db = database.proxy();
    let days_since_the_start =
        |date: SystemTime| date.duration_since(start - SECOND).unwrap().as_secs() / DAY.as_secs();
    std::thread::scope(|threads| {
        for days in [2, 30] {
            let (db, barrier) = (&db, &barrier);
            threads.spawn(move || {
                proxy::block_on(async {
                    sleep(days * DAY).await;
                    barrier.wait();
                    let mut connection = Driver::Sqlx.connect(&db.url()).await.unwrap();
                    let elsewhere = std::thread::spawn(SystemTime::now).join().unwrap();
                    let dates = [
                        SystemTime::now(),
                        date_of(&mut connection, "now()").await.unwrap(),
                        elsewhere,
                    ];
                    assert_eq!(
                        dates.map(days_since_the_start),
                        [days, days, 0].map(u64::from)
                    );
                });
                assert_eq!(days_since_the_start(SystemTime::now()), 0);
            });
        }
    });
}

#[test]
fn each_run_of_a_search_starts_at_the_first_whole_minute_after_the_search_began() -> Outcome {
    let (db, began, mut starts) = (temporary()?, SystemTime::now(), Vec::new());
    let summary = Explorer::thorough()
        .only([Mishap::Slow])
        .check_with_proxies(async |run| {
            starts.push(SystemTime::now());
            spawn(&run, &db, |url, _| async move {
                Driver::Sqlx.connect(&url).await?.run("select").await
            })
            .await;
            Ok(())
        })?;
    assert!(
        summary.exhaustive && starts.len() == 3 && starts.iter().all(|start| *start == starts[0])
    );
    assert_eq!(
        starts[0].duration_since(UNIX_EPOCH)?.as_nanos() % MINUTE.as_nanos(),
        0
    );
    assert!(began < starts[0] && starts[0] <= SystemTime::now() + MINUTE);
    Ok(())
}

#[test]
fn a_search_without_proxies_leaves_the_wall_clock_alone() {
    let before = SystemTime::now();
    let search = Explorer::thorough().max_mishaps(0).check(async |run| {
        run.spawn("p", |process| async move {
            process.step("work").await;
            Exit::Ok(())
        })
        .await;
        runtime::sleep(400 * DAY).await;
        assert!(SystemTime::now() < before + DAY);
        Ok(())
    });
    futures::executor::block_on(search).unwrap();
}

#[test]
fn proxies_that_start_together_share_one_schema_and_a_role_that_may_not_add_it_is_told_so() {
    let database = Database::new();
    let role = Role::new(&database, "");
    let error = Proxy::postgres("db", role.url.as_str()).unwrap_err();
    assert_mentions(
        error,
        &[
            "the schema `membroker`",
            "permission denied",
            "temporary_postgres",
        ],
    );

    std::thread::scope(|threads| {
        for _ in 0..4 {
            threads.spawn(|| database.proxy());
        }
    });
    let db = Proxy::postgres("db", role.url.as_str()).unwrap();
    let has_moved = proxy::block_on(async {
        sleep(DAY).await;
        let sql = "select (clock_timestamp() > pg_postmaster_start_time() + '1 day')::text";
        Driver::Sqlx.connect(&db.url()).await?.text(sql).await
    });
    assert_eq!(has_moved.unwrap(), "true");
}
