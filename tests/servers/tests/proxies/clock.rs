//! Paused time, turns, and the runtime of each run.

use std::sync::Arc;
use std::time::Duration;

use futures::future::try_join_all;
use membroker::explore::{Counterexample, Explorer, Mishap, Summary, effect};
use membroker::{Backend, Envelope, QueueConfig, Worker, proxy};
use tokio::time::{Instant, sleep, timeout};

use crate::drivers::Driver;
use crate::support::*;

#[test]
fn a_request_takes_no_paused_time_however_long_the_server_needs() {
    ordinary(async |driver, url| {
        let start = Instant::now();
        let work = async {
            driver
                .connect(&url)
                .await?
                .text("select pg_sleep(0.1)::text")
                .await
        };
        timeout(Duration::from_millis(1), work).await??;
        assert_eq!(start.elapsed(), Duration::ZERO);
        Ok(())
    });
}

#[test]
fn requests_take_turns_in_the_order_in_which_they_were_made() {
    ordinary(async |driver, url| {
        let mut connections = try_join_all((0..3).map(|_| driver.connect(&url))).await?;
        let work = connections.iter_mut().zip([(1, 0.03), (2, 0.0), (3, 0.01)]);
        let work = work.map(async |(connection, (n, seconds))| {
            let sql = format!("select pg_sleep({seconds}); insert into rows (n) values ({n})");
            connection.run(&sql).await?;
            connection.run(&sql).await
        });
        try_join_all(work).await?;
        assert_eq!(connections[0].rows().await?, "1,2,3,1,2,3");
        Ok(())
    });
}

#[test]
fn the_clock_never_jumps_past_thousands_of_queries_and_connections() {
    ordinary(async |driver, url| {
        let start = Instant::now();
        tokio::spawn(sleep(SECOND));
        for _ in 0..200 {
            let mut connection = driver.connect(&url).await?;
            for _ in 0..10 {
                connection.run("select").await?;
            }
        }
        assert_eq!(start.elapsed(), Duration::ZERO);
        Ok(())
    });
}

#[test]
fn no_task_outlives_its_run() {
    with_each_driver(|driver, db| {
        let token = Arc::new(());
        let summary = Explorer::thorough()
            .max_mishaps(1)
            .check_with_proxies(async |run| {
                assert_eq!(Arc::strong_count(&token), 1);
                let token = Arc::clone(&token);
                tokio::spawn(async move {
                    std::future::pending::<()>().await;
                    drop(token)
                });
                spawn(&run, db, move |url, _| async move {
                    let _may_fail = driver.connect(&url).await?.run("select").await;
                    Ok(())
                })
                .await;
                Ok(())
            })?;
        assert_eq!(summary.runs, 1 + 7);
        Ok(())
    });
}

#[test]
fn effects_and_steps_are_points_beside_requests_and_a_long_mishap_lasts_two_minutes() {
    with_each_driver(|driver, db| {
        let mut seconds = Vec::new();
        let explorer = Explorer::thorough().only([Mishap::Slow]).max_mishaps(1);
        explorer.check_with_proxies(async |run| {
            let start = Instant::now();
            spawn(&run, db, move |url, process| async move {
                process.step("first").await;
                effect("second", driver.connect(&url))
                    .await?
                    .run("select")
                    .await
            })
            .await;
            seconds.push(start.elapsed().as_secs());
            Ok(())
        })?;
        assert_eq!(seconds, [0, 0, 120, 120, 120]);
        Ok(())
    });
}

/// Searches a scenario that fails in these runs alone.
fn unlucky_in(unlucky: &[usize]) -> Result<Summary, Counterexample> {
    let database = Database::new();
    let db = database.proxy();
    let (explorer, mut runs) = (Explorer::thorough().only([Mishap::Stall]), 0);
    explorer.check_with_proxies(async |run| {
        runs += 1;
        spawn(&run, &db, |url, _| async move {
            Driver::Sqlx.connect(&url).await?.run("select").await
        })
        .await;
        match unlucky.contains(&runs) {
            true => Err("bad luck".into()),
            false => Ok(()),
        }
    })
}

#[test]
fn a_failure_that_comes_and_goes_is_called_not_deterministic_and_is_shown() {
    for unlucky in [&[1][..], &[2], &[3], &[3, 4, 6]] {
        assert_mentions(
            unlucky_in(unlucky).unwrap_err(),
            &["not deterministic", "bad luck"],
        );
    }
}

#[test]
#[ignore = "it takes 30 s, so .ci/long-searches runs it"]
fn a_server_that_says_nothing_for_thirty_seconds_ends_the_test_with_the_requests_name() {
    let database = Database::new();
    let db = database.proxy();
    std::thread::scope(|threads| {
        for driver in Driver::BOTH {
            let db = db.clone();
            threads.spawn(move || {
                let endless = async {
                    driver
                        .connect(&db.url())
                        .await?
                        .run("select pg_sleep(600)")
                        .await
                };
                let message = panic_of(|| proxy::block_on(endless));
                assert_mentions(message, &["said nothing for 30s", "`select pg_sleep(?)`"]);
            });
        }
    });
}

#[test]
fn finish_returns_a_minute_after_the_last_thing_that_happened_on_the_broker() -> Outcome {
    let database = Database::new();
    let db = database.proxy();
    replay("none", async |run| {
        let (start, queue) = (Instant::now(), QueueConfig::new("q"));
        run.backend().declare(std::slice::from_ref(&queue)).await?;
        tokio::spawn(Worker::new(run.backend().clone(), queue).run(async |_| Ok(())));
        spawn(&run, &db, |url, process| async move {
            Driver::Sqlx.connect(&url).await?.run("select").await?;
            for _ in 0..2 {
                sleep(50 * SECOND).await;
                process
                    .publish(&Envelope::new("q", ""), None)
                    .await
                    .unwrap();
            }
            Ok(())
        });
        run.finish().await?;
        assert_eq!(start.elapsed(), 100 * SECOND + MINUTE);
        Ok(())
    })
}
