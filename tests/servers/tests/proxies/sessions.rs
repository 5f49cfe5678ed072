//! Sessions on the server are used again.

use membroker::proxy;

use crate::support::*;

const PROCESS: &str = "select pg_backend_pid()::text";

#[test]
fn a_session_is_used_again_with_nothing_left_of_its_last_client() {
    with_each_driver(|driver, db| {
        let first = proxy::block_on(async {
            let mut connection = driver.connect(&db.url()).await?;
            connection.run("set work_mem = '7MB'; create temp table notes (); listen news; select pg_advisory_lock(1)").await?;
            connection
                .run("begin; insert into rows (n) values (1)")
                .await?;
            connection.text(PROCESS).await
        })?;
        proxy::block_on(async {
            let mut connection = driver.connect(&db.url()).await?;
            assert_eq!(connection.text(PROCESS).await?, first);
            let left = "select concat_ws(' ', current_setting('work_mem') = '7MB', to_regclass('notes'), \
                        (select pg_listening_channels()), pg_advisory_unlock(1), (select count(*) from rows))";
            assert_eq!(connection.text(left).await?, "f f 0");
            Ok(())
        })
    });
}

#[test]
fn a_session_is_used_again_only_for_equal_parameters() {
    with_each_driver(|driver, db| {
        let processes = ["a", "b", "a"].map(|name| {
            proxy::block_on(async {
                let mut connection = driver
                    .connect(&format!("{}?application_name={name}", db.url()))
                    .await?;
                assert_eq!(connection.text("show application_name").await?, name);
                connection.text(PROCESS).await
            })
            .unwrap()
        });
        assert!(processes[0] != processes[1] && processes[0] == processes[2]);
        Ok(())
    });
}

#[test]
fn a_session_that_a_healthy_server_ends_is_an_error_like_any_other() {
    ordinary(async |driver, url| {
        let (mut victim, mut other) = (driver.connect(&url).await?, driver.connect(&url).await?);
        let process = victim.text(PROCESS).await?;
        other
            .run(&format!("select pg_terminate_backend({process}, 10000)"))
            .await?;
        victim.run("select").await.unwrap_err();
        Ok(driver.connect(&url).await?.run("select").await?)
    });
}
