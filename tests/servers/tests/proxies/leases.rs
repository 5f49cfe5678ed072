//! A lease on each way of reading the time. Two pollers each claim a task for a minute, and send it.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use chrono::{TimeDelta, Utc};
use membroker::explore::{Counterexample, Explorer, Mishap, Run, Summary, effect};
use membroker::proxy::{self, Proxy};
use tokio::time::sleep;

use crate::drivers::{Connection, Driver};
use crate::support::*;

const SCHEMA: &str = "
    create table tasks (leased_at timestamptz, stamped_at timestamptz default now(), is_done boolean not null);
    create function a_minute_ago() returns timestamptz
        as $$ begin return now() - interval '1 minute'; end $$ language plpgsql;
    create function stamp() returns trigger
        as $$ begin new.leased_at := now(); return new; end $$ language plpgsql;
    create table stamped_tasks () inherits (tasks);
    create trigger stamp before update on stamped_tasks for each row execute function stamp()";

#[derive(Clone, Copy)]
struct Lease {
    table: &'static str,
    /// The assignment that takes it, and the condition under which it has run out.
    sql: fn() -> [String; 2],
    is_in_a_transaction: bool,
}

impl Lease {
    const fn of(sql: fn() -> [String; 2]) -> Self {
        Self {
            table: "tasks",
            sql,
            is_in_a_transaction: false,
        }
    }

    async fn claim(self, db: &mut Connection) -> Result<bool, String> {
        if self.is_in_a_transaction {
            db.run("begin").await?;
            sleep(5 * SECOND).await;
        }
        let [take, has_run_out] = (self.sql)();
        let claim = format!(
            "with claimed as (update tasks set {take} where not is_done and (leased_at is null or {has_run_out}) \
             returning 1) select count(*)::text from claimed"
        );
        let is_claimed = db.text(&claim).await? == "1";
        if self.is_in_a_transaction {
            db.run("commit").await?;
        }
        Ok(is_claimed)
    }
}

fn by(clock: &str) -> [String; 2] {
    [
        format!("leased_at = {clock}"),
        format!("leased_at < {clock} - interval '1 minute'"),
    ]
}

/// What keeps the mail from going twice.
#[derive(Clone, Copy)]
enum Guard {
    Nothing,
    /// A look beforehand, which is enough after a crash.
    ACheck,
    AKey,
}

async fn two_pollers(run: Run, db: &Proxy, lease: Lease, guard: Guard) -> Outcome {
    let mut own = Driver::Sqlx.connect(&db.url()).await?;
    own.run(&format!(
        "delete from tasks; insert into {} (is_done) values (false)",
        lease.table
    ))
    .await?;
    let sent = Arc::new(Mutex::new(BTreeSet::new()));
    for name in ["a", "b"] {
        let (db, sent) = (db.clone(), Arc::clone(&sent));
        run.supervise(name, move |process| {
            let (url, sent) = (db.url_for(&process), Arc::clone(&sent));
            async move {
                let mut db = Driver::Sqlx.connect(&url).await?;
                loop {
                    if lease.claim(&mut db).await? {
                        let was_sent = !sent.lock().unwrap().is_empty();
                        effect("mail/send", async {
                            let sent = &mut sent.lock().unwrap();
                            let key = match guard {
                                Guard::AKey => 0,
                                Guard::ACheck if was_sent => 0,
                                Guard::ACheck | Guard::Nothing => sent.len(),
                            };
                            sent.insert(key);
                        })
                        .await;
                        db.run("update tasks set is_done = true").await?;
                    }
                    sleep(25 * SECOND).await;
                }
                #[expect(unreachable_code, reason = "it gives the error a type")]
                Exit::Ok(())
            }
        });
    }
    run.finish_when(async || {
        own.text("select is_done::text from tasks")
            .await
            .map(|it| it == "true")
    })
    .await?;
    match sent.lock().unwrap().len() {
        1 => Ok(()),
        times => Err(format!("it was sent {times} times").into()),
    }
}

fn search(explorer: Explorer, lease: Lease, guard: Guard) -> Result<Summary, Counterexample> {
    let db = temporary().unwrap();
    proxy::block_on(async { Driver::Sqlx.connect(&db.url()).await?.run(SCHEMA).await }).unwrap();
    explorer.check_with_proxies(async |run| two_pollers(run, &db, lease, guard).await)
}

fn assert_the_right_verdicts(lease: Lease) {
    let found = search(
        Explorer::thorough().only([Mishap::Slow]),
        lease,
        Guard::Nothing,
    )
    .unwrap_err();
    assert_eq!(found.mishaps(), [Mishap::Slow], "{found}");
    assert_mentions(&found, &["`mail/send`", "it was sent 2 times"]);
    assert!(!found.to_string().contains("broker"), "{found}");

    let mended = search(Explorer::thorough().max_mishaps(1), lease, Guard::AKey).unwrap();
    assert!(mended.exhaustive && mended.runs > 40, "{mended}");
}

#[test]
fn by_now() {
    assert_the_right_verdicts(Lease::of(|| by("now()")));
}

#[test]
fn by_the_keywords() {
    assert_the_right_verdicts(Lease::of(|| {
        [
            "leased_at = CURRENT_TIMESTAMP",
            "leased_at < localtimestamp(3) - interval '1 minute'",
        ]
        .map(String::from)
    }));
}

#[test]
fn by_clock_timestamp_within_a_transaction() {
    assert_the_right_verdicts(Lease {
        is_in_a_transaction: true,
        ..Lease::of(|| by("clock_timestamp()"))
    });
}

#[test]
fn by_a_columns_default() {
    assert_the_right_verdicts(Lease::of(|| {
        [
            "stamped_at = default, leased_at = 'epoch'",
            "stamped_at < now() - interval '1 minute'",
        ]
        .map(String::from)
    }));
}

#[test]
fn by_a_function() {
    assert_the_right_verdicts(Lease::of(|| {
        [
            "leased_at = a_minute_ago() + interval '1 minute'",
            "leased_at < a_minute_ago()",
        ]
        .map(String::from)
    }));
}

#[test]
fn by_a_trigger() {
    let lease = Lease::of(|| {
        ["is_done = false", "leased_at < now() - interval '1 minute'"].map(String::from)
    });
    assert_the_right_verdicts(Lease {
        table: "stamped_tasks",
        ..lease
    });
}

#[test]
fn by_the_wall_clock() {
    assert_the_right_verdicts(Lease::of(|| {
        let now = Utc::now();
        [
            format!("leased_at = '{now}'"),
            format!("leased_at < '{}'", now - TimeDelta::minutes(1)),
        ]
    }));
}

#[test]
fn a_lease_that_is_longer_than_the_usual_delay_is_outlasted_unless_the_test_sets_the_length() {
    let lease = Lease::of(|| by("now()").map(|it| it.replace("1 minute", "5 minutes")));
    let explorer = || {
        Explorer::thorough()
            .max_mishaps(1)
            .only([Mishap::CrashBefore, Mishap::Slow])
    };
    let found = search(explorer(), lease, Guard::ACheck).unwrap_err();
    assert_eq!(found.mishaps(), [Mishap::Slow], "{found}");
    assert_mentions(
        &found,
        &["slow-7m", "longer than about 5m", "it was sent 2 times"],
    );

    let brief = search(explorer().lasting(120 * SECOND), lease, Guard::ACheck).unwrap();
    let mended = search(explorer(), lease, Guard::AKey).unwrap();
    assert!(mended.exhaustive && mended.runs > brief.runs, "{mended}");
}

#[test]
#[ignore = "a long search, which .ci/long-searches runs"]
fn a_mended_lease_passes_a_whole_search() {
    let summary = search(Explorer::thorough(), Lease::of(|| by("now()")), Guard::AKey).unwrap();
    assert!(
        summary.runs > 1_000 && !summary.to_string().contains("planned point"),
        "{summary}"
    );
}
