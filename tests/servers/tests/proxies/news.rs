//! What counts as work through a proxy, and when a run is over.

use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::time::Duration;

use chrono::Utc;
use membroker::explore::{Counterexample, Explorer, Mishap, Run, Summary};
use membroker::proxy::{self, Proxy};
use membroker::{Backend, MemoryBackend};
use sqlx::{Connection as _, PgConnection};
use tokio::time::{Instant, sleep};

use crate::drivers::{self, Connection, Driver};
use crate::support::*;

const HOUR: Duration = Duration::from_secs(3_600);

/// Each run starts with an empty table, and is given the test's own connection.
fn search(
    explorer: Explorer,
    scenario: impl AsyncFn(&Run, &Proxy, &mut Connection) -> Outcome,
) -> Result<Summary, Counterexample> {
    let db = temporary().unwrap();
    let schema = "create table rows (id serial, n integer, at timestamptz)";
    proxy::block_on(async { Driver::Sqlx.connect(&db.url()).await?.run(schema).await }).unwrap();
    explorer.check_with_proxies(async |run| {
        let mut own = Driver::Sqlx.connect(&db.url()).await?;
        own.run("delete from rows; alter sequence rows_id_seq restart")
            .await?;
        scenario(&run, &db, &mut own).await
    })
}

fn once() -> Explorer {
    Explorer::thorough().max_mishaps(0)
}

/// Starts a process that does `round` again and again, with a pause of `interval` after each.
fn poll<F>(
    run: &Run,
    db: &Proxy,
    interval: Duration,
    round: impl Fn(Connection) -> F + Clone + Send + 'static,
) where
    F: Future<Output = Result<Connection, String>> + Send,
{
    let db = db.clone();
    run.supervise("p", move |process| {
        let (url, round) = (db.url_for(&process), round.clone());
        async move {
            let mut db = Driver::Sqlx.connect(&url).await?;
            loop {
                db = round(db).await?;
                sleep(interval).await;
            }
            #[expect(unreachable_code, reason = "it gives the error a type")]
            Exit::Ok(())
        }
    });
}

async fn is_empty(own: &mut Connection) -> Result<bool, String> {
    Ok(own.rows().await?.is_empty())
}

/// A job is claimed for five minutes. Its handler charges, and then deletes it.
fn work_off_the_table(run: &Run, db: &Proxy, charges: &'static AtomicU32) {
    charges.store(0, SeqCst);
    poll(run, db, 30 * SECOND, move |mut db| async move {
        let claim = "with claimed as (update rows set at = now() + '5 minutes' where at <= now() returning n) \
                     select count(*)::text from claimed";
        if db.text(claim).await? == "1" {
            charges.fetch_add(1, SeqCst);
            db.run("delete from rows").await?;
        }
        Ok(db)
    });
}

#[test]
fn a_job_in_a_table_is_found_to_run_twice_with_finish_when_and_finish_is_refused() {
    static CHARGES: AtomicU32 = AtomicU32::new(0);
    let with = |is_told| {
        search(Explorer::thorough(), async |run, db, own| {
            own.run("insert into rows (n, at) values (1, now())")
                .await?;
            work_off_the_table(run, db, &CHARGES);
            match is_told {
                true => run.finish_when(async || is_empty(own).await).await?,
                false => run.finish().await?,
            }
            (CHARGES.load(SeqCst) <= 1)
                .then_some(())
                .ok_or("it was charged twice".into())
        })
        .unwrap_err()
    };
    let found = with(true);
    assert_eq!(found.mishaps(), [Mishap::CrashBefore]);
    assert_mentions(&found, &["it was charged twice"]);
    let all = format!("{found}{}", found.diagram());
    assert!(
        !all.contains("broker") && !all.contains(" ack") && !all.contains("queue"),
        "{all}"
    );
    assert_mentions(
        with(false),
        &[
            "no mishap at all",
            "`p` is still running",
            "`run.finish_when(..)`",
        ],
    );
}

#[test]
fn work_that_never_ends_is_given_up_on_after_six_hours_and_the_report_shows_its_last_news() {
    for (explorer, hours) in [(once(), "6h"), (once().lasting(8 * HOUR), "8h")] {
        let found = search(explorer, async |run, db, own| {
            own.run("insert into rows (n) values (1)").await?;
            poll(run, db, 10 * MINUTE, |mut db| async move {
                db.run("update rows set n = 2 where n = 1")
                    .await
                    .map(|()| db)
            });
            run.finish_when(async || is_empty(own).await).await
        });
        let report = found.unwrap_err().to_string();
        let last = "The last news was the request `db/update rows set n = ? where n = ?` in `p`";
        assert_mentions(
            &report,
            &[
                "the work never ended",
                &format!("gave up after {hours}"),
                last,
                "UPDATE 1",
            ],
        );
        assert!(!report.contains("UPDATE 0"), "{report}");
    }
}

#[test]
fn a_row_that_comes_late_to_a_poller_still_gets_its_mishaps() {
    static SENT: AtomicU32 = AtomicU32::new(0);
    let explorer = Explorer::thorough().only([Mishap::CrashBefore, Mishap::CrashAfter]);
    let found = search(explorer, async |run, db, own| {
        SENT.store(0, SeqCst);
        poll(run, db, 10 * SECOND, |mut db| async move {
            // The fourth kind is deleted before it is sent.
            let take = "with gone as (delete from rows where n = 4 returning n) \
                        select coalesce(min(n), 0)::text from (select n from gone union all select n from rows) it";
            let kind: u32 = db.text(take).await?.parse().unwrap();
            SENT.fetch_or(1 << kind, SeqCst);
            db.run(&format!("delete from rows where n = {kind} and n < 4"))
                .await
                .map(|()| db)
        });
        for kind in 1..=4 {
            sleep(55 * SECOND).await;
            own.run(&format!("insert into rows (n) values ({kind})"))
                .await?;
        }
        run.finish_when(async || is_empty(own).await).await?;
        (SENT.load(SeqCst) == 0b11111)
            .then_some(())
            .ok_or("a row is lost".into())
    });
    let found = found.unwrap_err();
    assert_eq!(found.mishaps(), [Mishap::CrashAfter], "{found}");
}

#[test]
fn each_row_of_a_batch_gets_its_mishaps_in_a_process_with_no_job() {
    let found = search(
        Explorer::thorough().only([Mishap::Fails]),
        async |run, db, own| {
            let db = db.clone();
            let importer = run.supervise("p", move |process| {
            let url = db.url_for(&process);
            async move {
                let db = drivers::tokio_postgres(&url).await?;
                for n in 1..=8 {
                    let save = "insert into rows (n) select $1 where not exists (select from rows where n = $1)";
                    match db.execute(save, &[&n]).await {
                        Err(error) if n < 8 => return Err(error),
                        _ => sleep(SECOND).await,
                    }
                }
                Ok(())
            }
        });
            importer.await;
            (own.rows().await?.len() == 15)
                .then_some(())
                .ok_or("a row is lost".into())
        },
    );
    assert!(found.unwrap_err().schedule().ends_with(":8:fails"));
}

#[test]
fn each_new_row_restarts_the_quiet_minute() {
    let found = search(once(), async |run, db, own| {
        spawn(run, db, |url, _| async move {
            let mut db = Driver::Sqlx.connect(&url).await?;
            for n in [1, 2, 3, 4, 5, 5] {
                sleep(40 * SECOND).await;
                db.run(&format!("insert into rows (n) values ({n})"))
                    .await?;
            }
            Ok(())
        });
        run.finish().await?;
        Err(own.rows().await?.into())
    });
    assert_mentions(found.unwrap_err(), &["1,2,3,4,5,5"]);
}

#[test]
fn a_heartbeat_with_the_time_in_it_is_no_news_with_either_driver() {
    const BEAT: &str = "update rows set at = $1 returning at, now() - at";
    search(once(), async |run, db, own| {
        own.run("insert into rows (n) values (1)").await?;
        spawn(run, db, |url, process| async move {
            process.declare(&[]).await.unwrap();
            let mut on_sqlx = PgConnection::connect(&url).await.unwrap();
            let on_tokio_postgres = drivers::tokio_postgres(&url).await.unwrap();
            loop {
                sqlx::query(BEAT)
                    .bind(Utc::now())
                    .execute(&mut on_sqlx)
                    .await
                    .unwrap();
                on_tokio_postgres
                    .query(BEAT, &[&std::time::SystemTime::now()])
                    .await
                    .unwrap();
                on_tokio_postgres
                    .batch_execute(&BEAT.replace("$1", &format!("'{}'", Utc::now())))
                    .await
                    .unwrap();
                sleep(30 * SECOND).await;
            }
        });
        let start = Instant::now();
        run.finish().await?;
        assert_eq!(start.elapsed(), MINUTE);
        Ok(())
    })
    .unwrap();
}

#[test]
fn news_without_end_fails_finish_after_an_hour_and_delays_the_other_waits_by_ten_minutes() {
    search(once(), async |run, db, _| {
        spawn(run, db, |url, process| async move {
            process.declare(&[]).await.unwrap();
            let mut db = Driver::Sqlx.connect(&url).await?;
            loop {
                db.text("insert into rows default values returning id::text")
                    .await?;
                sleep(20 * SECOND).await;
            }
        });
        let minutes_since = |start: Instant| start.elapsed().as_secs() / 60;
        let start = Instant::now();
        assert_mentions(
            run.finish().await.unwrap_err(),
            &["`db/insert into rows default values", "finish_when"],
        );
        assert!((60..=61).contains(&minutes_since(start)));
        let start = Instant::now();
        run.finish_on(&[]).await?;
        run.finish_when(async || Ok::<_, String>(true)).await?;
        assert!((20..=22).contains(&minutes_since(start)));
        Ok(())
    })
    .unwrap();
}

#[test]
fn a_leader_that_never_checks_its_idle_connection_has_a_rival_after_the_server_was_down() {
    static LEADERS: AtomicU32 = AtomicU32::new(0);
    let found = search(
        Explorer::thorough().only([Mishap::Down]),
        async |run, db, _| {
            LEADERS.store(0, SeqCst);
            for name in ["a", "b"] {
                let db = db.clone();
                run.supervise(name, move |process| {
                    let url = db.url_for(&process);
                    async move {
                        let mut db = Driver::Sqlx.connect(&url).await?;
                        while db.text("select pg_try_advisory_lock(1)::text").await? != "true" {
                            sleep(20 * SECOND).await;
                        }
                        LEADERS.fetch_add(1, SeqCst);
                        std::future::pending::<Exit>().await
                    }
                });
            }
            run.finish_when(async || Ok::<_, String>(LEADERS.load(SeqCst) > 0))
                .await?;
            (LEADERS.load(SeqCst) == 1)
                .then_some(())
                .ok_or("there are two leaders".into())
        },
    );
    assert_mentions(found.unwrap_err(), &["two leaders", "lost its locks"]);
}

#[test]
fn a_loop_that_spins_on_a_dead_connection_is_named_by_its_request() {
    let impatient = MemoryBackend::builder().wait_timeout(4 * SECOND);
    let explorer = Explorer::thorough()
        .backend(impatient)
        .replay("p:request:db/listen+news:1:fails");
    let found = search(explorer, async |run, db, own| {
        spawn(run, db, |url, _| async move {
            let (mut db, mut listener) = (
                Driver::Sqlx.connect(&url).await?,
                Driver::Sqlx.connect(&url).await?,
            );
            let is_listening = listener.run("listen news").await.is_ok();
            loop {
                db.run("select from rows").await?;
                if is_listening {
                    sleep(MINUTE).await;
                }
            }
        });
        run.finish_when(async || is_empty(own).await).await
    });
    let report = found.unwrap_err().to_string();
    assert_mentions(
        &report,
        &["`p` repeats its request `db/select from rows` with no pause"],
    );
    assert!(!report.contains("something else"), "{report}");
}

#[test]
fn a_delay_that_must_end_at_a_tick_to_do_harm_is_given_no_threshold() {
    let found = search(
        Explorer::thorough().only([Mishap::Slow]),
        async |run, db, _| {
            let start = Instant::now();
            spawn(run, db, |url, _| async move {
                Driver::Sqlx.connect(&url).await?.run("select").await
            })
            .await;
            let seconds = start.elapsed().as_secs();
            (seconds == 0 || !seconds.is_multiple_of(60))
                .then_some(())
                .ok_or("it met the tick".into())
        },
    );
    let report = found.unwrap_err().to_string();
    assert_mentions(&report, &["It depends on when this mishap ends"]);
    assert!(!report.contains("longer than"), "{report}");
}
