//! Each body runs straight at the server and through a proxy, and must see the same.

use std::pin::pin;

use futures::{SinkExt, StreamExt};
use membroker::Bytes;
use membroker::proxy::{self, Proxy};
use tokio::time::{sleep, timeout};
use tokio_postgres::{AsyncMessage, NoTls};

use crate::drivers::{self, Driver};
use crate::support::*;

/// Through a proxy the sleep gives the session back. Straight at the server there is nothing to wait for.
async fn on_a_new_connection(driver: Driver, url: &str, sql: &str) -> Result<String, String> {
    let outcome = driver.connect(url).await?.text(sql).await;
    sleep(SECOND / 1_000).await;
    outcome
}

#[test]
fn a_setting_that_an_earlier_client_has_made_up_is_unknown_to_the_next() {
    assert_alike(async |driver, url| {
        let mut seen = Vec::new();
        let mut setter = driver.connect(&url).await?;
        let function = "create function enter() returns text as $$ select set_config('app.third', '7', true) $$ language sql";
        for (sql, name) in [
            ("select set_config('app.first', '7', true)", "app.first"),
            ("set app.second = 7", "app.second"),
            (function, "app.third"),
            ("select enter()", "app.third"),
        ] {
            setter.run(sql).await?;
            drop(setter);
            sleep(SECOND / 1_000).await;
            setter = driver.connect(&url).await?;
            seen.push(
                setter
                    .text(&format!(
                        "select (current_setting('{name}', true) is null)::text"
                    ))
                    .await?,
            );
        }
        Ok(seen)
    });
}

#[test]
fn a_new_connection_has_the_roles_and_the_databases_present_settings_and_rights() {
    assert_alike_as_a_role("", async |driver, url, role| {
        let mut seen = Vec::new();
        let (name, database) = (role.name(), &role.url.path()[1..]);
        for change in [
            "select".to_owned(),
            format!("alter database {database} set statement_timeout = '8s'"),
            format!("alter role {name} set statement_timeout = '7s'"),
            format!("revoke connect on database {database} from public"),
            format!("grant connect on database {database} to public; alter role {name} nologin"),
        ] {
            run_directly(&server_url(), &change);
            let shown = on_a_new_connection(driver, &url, "show statement_timeout").await;
            seen.push(
                format!("{shown:?}")
                    .replace(name, "the role")
                    .replace(database, "the database"),
            );
        }
        Ok(seen)
    });
}

#[test]
fn idle_sessions_keep_no_client_out_and_a_client_too_many_gets_the_servers_error() {
    assert_alike_as_a_role("connection limit 12", async |driver, url, role| {
        let mut connections = Vec::new();
        for name in ["first", "second"] {
            connections.clear();
            sleep(SECOND / 1_000).await;
            // Straight at the server, the sessions take a moment to end.
            let others = "select count(*)::text from pg_stat_activity where application_name = 'first' and usename = user";
            while !is_paused() && driver.connect(&url).await?.text(others).await? != "0" {}
            for _ in 0..10 {
                connections.push(
                    driver
                        .connect(&format!("{url}?application_name={name}"))
                        .await?,
                );
            }
        }
        loop {
            match driver.connect(&url).await {
                Ok(connection) => connections.push(connection),
                Err(error) => return Ok(vec![error.replace(role.name(), "the role")]),
            }
        }
    });
}

#[test]
fn a_role_that_sets_another_can_wait_for_a_lock_until_the_test_ends() {
    assert_alike_as_a_role("in role pg_monitor", async |driver, url, role| {
        run_directly(
            &server_url(),
            &format!("alter role {} set role pg_monitor", role.name()),
        );
        // The proxy's own session must log in again, and so gets that role too.
        let all = format!(
            "select pg_terminate_backend(pid, 10000) from pg_stat_activity where usename = '{}'",
            role.name()
        );
        run_directly(&server_url(), &all);
        let (mut holder, mut waiter) = (driver.connect(&url).await?, driver.connect(&url).await?);
        holder.run("select pg_advisory_lock(1)").await?;
        let wait = timeout(SECOND / 10, waiter.run("select pg_advisory_lock(1)")).await;
        Ok(vec![
            format!("{wait:?}"),
            holder.text("select user::text").await?,
        ])
    });
}

#[test]
fn an_idle_client_hears_at_once_of_a_notification_and_of_the_end_of_its_session() {
    for listen in [
        "do $$ begin execute 'listen news'; end $$",
        "select start_listening()",
    ] {
        assert_alike(async |driver, url| {
            let mut other = driver.connect(&url).await?;
            let function =
                "create function start_listening() returns void as 'listen news' language sql";
            other
                .run(if listen.starts_with("do") {
                    "select"
                } else {
                    function
                })
                .await?;
            let (client, mut connection) = tokio_postgres::connect(&url, NoTls).await?;
            let (sender, mut heard) = futures::channel::mpsc::unbounded();
            tokio::spawn(
                futures::stream::poll_fn(move |cx| connection.poll_message(cx))
                    .take(2)
                    .map(Ok)
                    .forward(sender),
            );
            client.batch_execute(listen).await?;
            // The statement is kept. Its close could still be unanswered at the end, and take the error.
            let statement = client.prepare("select pg_backend_pid()").await?;
            let process: i32 = client.query_one(&statement, &[]).await?.get(0);

            let mut seen = Vec::new();
            for sql in [
                "notify news, 'first'".to_owned(),
                format!("select pg_terminate_backend({process})"),
            ] {
                other.run(&sql).await?;
                seen.push(match timeout(30 * SECOND, heard.next()).await?.unwrap() {
                    Ok(AsyncMessage::Notification(it)) => it.payload().to_owned(),
                    other => format!("{:?}", other.map_err(|error| error.code().cloned())),
                });
            }
            Ok(seen)
        });
    }
}

#[test]
fn an_idle_client_hears_of_the_servers_own_time_out_and_its_locks_are_then_free() {
    assert_alike(async |driver, url| {
        let (mut idler, mut waiter) = (driver.connect(&url).await?, driver.connect(&url).await?);
        idler
            .run("set idle_in_transaction_session_timeout = '50ms'; begin; lock rows")
            .await?;
        Ok(vec![
            waiter.rows().await?,
            idler.run("commit").await.is_err().to_string(),
        ])
    });
}

#[test]
fn after_a_copy_that_fails_at_its_start_no_query_gets_the_answer_to_another() {
    assert_alike(async |_, url| {
        let client = drivers::tokio_postgres(&url).await?;
        client
            .batch_execute("create view a_view as select n from rows")
            .await?;
        let copy = async {
            let mut copy = pin!(client.copy_in("copy a_view from stdin").await?);
            copy.send(Bytes::from("1\n")).await?;
            copy.finish().await
        };
        let mut seen = vec![copy.await.is_err().to_string()];
        // The server says once too often that it is ready, at which this driver closes the connection.
        let start = std::time::Instant::now();
        while !client.is_closed() && start.elapsed() < 10 * SECOND {
            sleep(SECOND / 1_000).await;
        }
        for number in 1..=3 {
            let row = client.query_one(&format!("select {number}"), &[]).await;
            seen.push(format!("{:?}", row.map(|row| row.get::<_, i32>(0)).ok()));
        }
        Ok(seen)
    });
}

#[test]
fn a_statement_that_waits_for_a_lock_outlives_its_process_as_on_the_server() {
    const HAS_A_WAITER: &str = "select exists (select from pg_locks l join pg_database d on d.oid = database \
                                where not granted and datname = current_database())::text";
    const IS_FREE: &str = "select pg_try_advisory_xact_lock(1)::text";
    let write = async |driver: Driver, url: String, begin: &str| {
        let mut connection = driver.connect(&url).await?;
        connection
            .run(&format!("{begin}; select pg_advisory_lock(1)"))
            .await?;
        connection.run("insert into rows (n) values (1)").await
    };
    let look = async |own: &mut drivers::Connection| {
        let meanwhile = own.text(IS_FREE).await?;
        own.run("commit; select pg_advisory_xact_lock(1)").await?;
        Outcome::Ok([meanwhile, own.rows().await?])
    };
    for (begin, rows) in [("select", "1"), ("begin", "")] {
        for driver in Driver::BOTH {
            let database = Database::new();
            let straight = in_real_time(async {
                let mut own = driver.connect(database.url.as_str()).await?;
                own.run("begin; lock rows").await?;
                // Its runtime stands for its process, and closes its sockets as a kill does.
                let process = tokio::runtime::Runtime::new()?;
                process.spawn(write(driver, database.url.to_string(), begin));
                while own.text(HAS_A_WAITER).await? != "true" {}
                std::thread::spawn(|| drop(process)).join().unwrap();
                look(&mut own).await
            });
            assert_eq!(straight.unwrap(), ["false", rows]);

            let db = database.proxy();
            let through_the_proxy = replay("none", async |run| {
                let mut own = driver.connect(&db.url()).await?;
                own.run("delete from rows; commit; begin; lock rows")
                    .await?;
                spawn(&run, &db, move |url, _| async move {
                    tokio::spawn(write(driver, url, begin));
                    sleep(SECOND).await;
                    Exit::Ok(())
                })
                .await;
                assert_eq!(look(&mut own).await?, ["false", rows]);
                Ok(())
            });
            through_the_proxy.unwrap();
        }
    }
}

#[test]
fn no_statement_that_still_waits_when_a_test_ends_takes_effect_in_the_next() {
    with_each_driver(|driver, db: &Proxy| {
        proxy::block_on(async {
            let mut holder = driver.connect(&db.url()).await?;
            holder.run("select pg_advisory_lock(1)").await?;
            for locks in [
                "pg_advisory_lock(2), pg_advisory_lock(1)",
                "pg_advisory_lock(2)",
            ] {
                let mut waiter = driver.connect(&db.url()).await?;
                let sql = format!("select {locks}; insert into rows (n) values (1)");
                timeout(SECOND, waiter.run(&sql)).await.unwrap_err();
            }
            tokio::spawn(async move { (std::future::pending::<()>().await, holder) });
            Exit::Ok(())
        })?;
        assert_eq!(
            proxy::block_on(async { driver.connect(&db.url()).await?.rows().await })?,
            ""
        );
        Ok(())
    });
}
