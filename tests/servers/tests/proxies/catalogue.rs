//! The date in defaults, views, functions and triggers, by how they were made.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use membroker::proxy::{self, Proxy};
use tokio::time::sleep;

use crate::drivers::Driver;
use crate::support::*;

const OBJECTS: &str = "
    create table by_default (at timestamptz default current_timestamp);
    create view a_view as select now() as at;
    create function in_sql() returns timestamptz as 'select now() where ''a'' <> ''b''' language sql;
    create function atomic() returns timestamptz return localtimestamp;
    create function executed() returns timestamptz as $$
        declare query text := format($q$ select clock_timestamp() where %L = 'no' || 'w()' $q$, 'now()'); at timestamptz;
        begin execute query into at; return at; end $$ language plpgsql;
    create table by_trigger (at timestamptz);
    create function stamp() returns trigger as $$ begin new.at := now(); return new; end $$ language plpgsql;
    create trigger stamp before insert on by_trigger for each row execute function stamp()";

/// Each object's name, with a statement that gives its date as `at`.
const USES: [(&str, &str); 6] = [
    (
        "by_default",
        "insert into by_default default values returning at",
    ),
    ("a_view", "select at from a_view"),
    ("in_sql", "select in_sql() as at"),
    ("atomic", "select public.atomic() as at"),
    ("executed", "select executed() as at"),
    (
        "by_trigger",
        "insert into \"by_trigger\" default values returning at",
    ),
];

fn run_between_sleeps(db: &Proxy, sql: &str, before: Duration, after: Duration) -> Exit {
    proxy::block_on(async {
        sleep(before).await;
        Driver::Sqlx.connect(&db.url()).await?.run(sql).await?;
        sleep(after).await;
        Ok(())
    })
}

async fn days_ahead_of(start: SystemTime, url: &str, statement: &str) -> Outcome<String> {
    let seconds = start.duration_since(UNIX_EPOCH)?.as_secs();
    let sql = format!(
        "with it as ({statement}) select extract(day from at - to_timestamp({seconds}))::text from it"
    );
    Ok(Driver::Sqlx.connect(url).await?.text(&sql).await?)
}

#[test]
fn what_was_made_through_a_proxy_reads_the_tests_date_and_without_one_the_real_one() -> Outcome {
    let (database, start) = (Database::new(), SystemTime::now());
    let db = database.proxy();
    proxy::block_on(async { Driver::Sqlx.connect(&db.url()).await?.run(OBJECTS).await })?;
    for (_, statement) in USES {
        let through_the_proxy = proxy::block_on(async {
            sleep(3 * DAY).await;
            days_ahead_of(start, &db.url(), statement).await
        });
        let straight = in_real_time(days_ahead_of(start, database.url.as_str(), statement));
        assert_eq!([through_the_proxy?, straight?], ["3", "0"], "{statement}");
    }
    Ok(())
}

#[test]
fn what_was_made_another_way_ends_a_test_that_skips_a_minute_with_its_name_and_the_cure() -> Outcome
{
    let database = Database::new();
    let db = database.proxy();
    let run = |sql: &str, before, after| run_between_sleeps(&db, sql, before, after);
    run("select", SECOND, MINUTE)?;
    run_directly(&database.url, OBJECTS);
    for (name, statement) in USES {
        run(statement, 29 * SECOND, 30 * SECOND)?;
        for (before, after) in [(MINUTE, Duration::ZERO), (Duration::ZERO, MINUTE)] {
            let message = panic_of(|| run(statement, before, after));
            assert_mentions(
                message,
                &[&format!("`{name}`"), "real clock", "through the proxy"],
            );
        }
    }
    for cast in [
        "'now'::timestamptz",
        "date 'today'",
        "cast('NOW' as timestamp)",
        "now() < 'now'",
    ] {
        let message = panic_of(|| run(&format!("select {cast}"), SECOND, MINUTE));
        assert_mentions(message, &["cast of `'now'`", "Write `now()`"]);
    }
    for harmless in [
        "select 'now' = 'today', 'a_view' from rows",
        "create schema other; create table other.by_default (at timestamptz default now())",
        "insert into other.by_default default values",
        "drop view a_view",
        "create view a_view as select now()",
        "select from a_view",
    ] {
        run(harmless, SECOND, MINUTE)?;
    }
    proxy::block_on(async {
        let mut connection = Driver::Sqlx.connect(&db.url()).await?;
        connection.run("set search_path = other").await?;
        sleep(MINUTE).await;
        Ok(connection
            .run("insert into by_default default values")
            .await?)
    })
}

#[test]
fn an_object_that_only_uses_one_with_the_real_clock_ends_the_test_with_both_names() -> Outcome {
    let database = Database::new();
    let db = database.proxy();
    let run = |sql: &str, skip| run_between_sleeps(&db, sql, Duration::ZERO, skip);
    run_directly(&database.url, OBJECTS);
    run_directly(
        &database.url,
        "create schema other; create table other.n (at timestamptz default now())",
    );
    let users = "
        create view outer_view as select at from a_view;
        create view outermost as select at from outer_view;
        create table defaulted (at timestamptz default in_sql());
        create function enqueue() returns void language plpgsql
            as $$ begin execute 'insert into public.by_default default values'; end $$;
        create function enqueue_too() returns trigger language plpgsql as $$ begin perform enqueue(); return new; end $$;
        create table triggered (n integer);
        create trigger it before insert on triggered for each row execute function enqueue_too();
        create function innocent(n integer) returns text language plpgsql
            as $$ begin return case when n > 0 then innocent(n - 1) else 'a_view' end; end $$";
    run(users, SECOND)?;
    for (statement, names) in [
        ("select from outermost", ["`outermost`", "`a_view`"]),
        (
            "insert into defaulted default values",
            ["`defaulted`", "`in_sql`"],
        ),
        ("select enqueue()", ["`enqueue`", "`by_default`"]),
        (
            "insert into triggered values (1)",
            ["`triggered`", "`by_default`"],
        ),
        (
            "do $$ begin perform in_sql(); end $$",
            ["function `in_sql`", "the body"],
        ),
    ] {
        assert_mentions(panic_of(|| run(statement, MINUTE)), &names);
    }
    Ok(run("select innocent(1)", MINUTE)?)
}
#[test]
fn a_name_in_a_body_is_looked_for_on_the_callers_path_and_on_the_functions_own() -> Outcome {
    let database = Database::new();
    let db = database.proxy();
    run_directly(
        &database.url,
        "create schema queue; create table queue.jobs (at timestamptz default now());
         create schema spare; create table spare.jobs (at timestamptz);
         create function by_caller() returns void language plpgsql
             as 'begin insert into jobs default values; end';
         create function by_itself() returns void language plpgsql set search_path = queue
             as 'begin insert into jobs default values; end'",
    );
    let run = |sql: &str| {
        proxy::block_on(async {
            let mut connection = Driver::Sqlx.connect(&db.url()).await?;
            for statement in sql.split(';') {
                connection.run(statement).await?;
            }
            sleep(MINUTE).await;
            Exit::Ok(())
        })
    };
    for sql in [
        "set search_path = queue, public; select by_caller()",
        "select by_itself()",
    ] {
        assert_mentions(panic_of(|| run(sql)), &["`jobs`", "real clock"]);
    }
    Ok(run("set search_path = spare, public; select by_caller()")?)
}
