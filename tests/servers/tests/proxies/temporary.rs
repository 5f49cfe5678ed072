//! Databases that last as long as their proxies.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use membroker::Uuid;
use membroker::proxy::{self, Proxy};

use crate::drivers::Driver;
use crate::support::*;

fn ask(db: &Proxy, sql: &str) -> String {
    proxy::block_on(async { Driver::Sqlx.connect(&db.url()).await?.text(sql).await }).unwrap()
}

fn name_of(db: &Proxy) -> String {
    ask(db, "select current_database()::text")
}

fn exists(name: &str) -> bool {
    let (url, sql) = (
        server_url(),
        format!("select count(*)::text from pg_database where datname = '{name}'"),
    );
    in_real_time(async { Driver::Sqlx.connect(url.as_str()).await?.text(&sql).await }).unwrap()
        == "1"
}

#[test]
fn each_is_new_and_empty_keeps_the_urls_options_and_goes_with_its_last_clone() -> Outcome {
    let mut url = server_url();
    url.set_query(Some(&format!(
        "dbname={}&options=-c%20work_mem%3D7MB",
        &server_url().path()[1..]
    )));
    let (first, second) = (Proxy::temporary_postgres("db", url.as_str())?, temporary()?);
    proxy::block_on(async {
        Driver::Sqlx
            .connect(&first.url())
            .await?
            .run("create table notes ()")
            .await
    })?;
    let tables = "select count(*)::text from pg_stat_user_tables";
    assert_eq!(
        [
            ask(&first, tables),
            ask(&second, tables),
            ask(&first, "show work_mem")
        ],
        ["1", "0", "7MB"]
    );

    let (name, clone) = (name_of(&first), first.clone());
    drop(first);
    assert!(exists(&name));
    drop(clone);
    assert!(!exists(&name));
    Ok(())
}

#[test]
fn one_that_is_made_inside_a_test_goes_also_if_that_panics() {
    let message = panic_of(|| {
        proxy::block_on(async {
            let mut connection = Driver::Sqlx
                .connect(&temporary().unwrap().url())
                .await
                .unwrap();
            panic!(
                "{}",
                connection
                    .text("select current_database()::text")
                    .await
                    .unwrap()
            );
        })
    });
    assert!(message.starts_with("membroker_") && !exists(&message));
}

#[test]
fn a_later_test_drops_what_a_killed_one_has_left_and_nothing_else() -> Outcome {
    const NAME: &str = "temporary::a_later_test_drops_what_a_killed_one_has_left_and_nothing_else";
    if std::env::var_os("IS_THE_CHILD").is_some() {
        let db = temporary()?;
        println!("it is {}", name_of(&db));
        return Ok(std::io::stdin().read_line(&mut String::new()).map(drop)?);
    }
    let mut child = Command::new(std::env::current_exe()?);
    child
        .args(["--exact", NAME, "--nocapture"])
        .env("IS_THE_CHILD", "");
    let mut child = child.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
    let mut lines = BufReader::new(child.stdout.take().unwrap())
        .lines()
        .map_while(Result::ok);
    let left = lines
        .find_map(|line| Some(line.split_once("it is ")?.1.to_owned()))
        .unwrap();
    let lookalike = format!("membroker_{}", Uuid::new_v4().simple());
    run_directly(&server_url(), &format!("create database {lookalike}"));
    // It is still in use, though it has no session.
    run_directly(
        &server_url(),
        &format!(
            "select pg_terminate_backend(pid, 10000) from pg_stat_activity where datname = '{left}'"
        ),
    );
    temporary()?;
    assert!(exists(&left));

    child.kill()?;
    child.wait()?;
    // The server takes a moment to notice the death.
    assert!((0..100).any(|_| temporary().is_ok() && !exists(&left)));
    assert!(exists(&lookalike));
    run_directly(&server_url(), &format!("drop database {lookalike}"));
    Ok(())
}

#[test]
fn a_user_who_may_not_create_one_is_told_so() {
    let database = Database::new();
    let role = Role::new(&database, "");
    let error = Proxy::temporary_postgres("db", role.url.as_str()).unwrap_err();
    assert_mentions(error, &["cannot create a database", "`CREATEDB`"]);
}
