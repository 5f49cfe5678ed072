//! The drivers work as they do without a proxy.

use std::pin::pin;
use std::time::Duration;

use futures::{SinkExt, TryStreamExt};
use membroker::proxy::{self, Proxy};
use membroker::{Bytes, Uuid};
use sqlx::migrate::Migrator;
use sqlx::postgres::PgPoolCopyExt;
use sqlx::{Connection, PgConnection, PgPool};
use tokio::time::{Instant, sleep};

use crate::drivers::{self, Driver};
use crate::support::*;

fn on_a_database(test: impl AsyncFnOnce(String) -> Outcome) {
    let database = Database::new();
    let db = database.proxy();
    proxy::block_on(async {
        let start = Instant::now();
        // Something for the clock to jump to.
        tokio::spawn(sleep(MINUTE));
        test(db.url()).await.unwrap();
        assert_eq!(start.elapsed(), Duration::ZERO);
    });
}

#[test]
fn the_options_of_the_url_reach_the_server_and_so_does_its_refusal_of_one() {
    let database = Database::new();
    for driver in Driver::BOTH {
        let show = |option: &str| {
            let db = Proxy::postgres(
                "db",
                &format!("{}?sslmode=prefer&options=-c%20{option}", database.url),
            )
            .unwrap();
            proxy::block_on(async { driver.connect(&db.url()).await?.text("show work_mem").await })
        };
        assert_eq!(show("work_mem%3D7MB").unwrap(), "7MB");
        assert_mentions(
            show("no_such%3D1").unwrap_err(),
            &["unrecognized configuration parameter"],
        );
    }
}

#[test]
fn sqlx_migrates_and_shares_a_pool_among_more_tasks_than_it_has_connections() {
    let folder = std::env::temp_dir().join(format!("migrations-{}", Uuid::new_v4()));
    std::fs::create_dir(&folder).unwrap();
    std::fs::write(
        folder.join("1_notes.sql"),
        "create table notes (n integer); insert into notes values (0)",
    )
    .unwrap();
    on_a_database(async |url| {
        let (pool, migrator) = (PgPool::connect(&url).await?, Migrator::new(&*folder).await?);
        futures::try_join!(migrator.run(&pool), migrator.run(&pool))?;
        let adds = (0..50).map(async |_| {
            let mut tx = pool.begin().await?;
            sqlx::query("update notes set n = n + 1")
                .execute(&mut *tx)
                .await?;
            tx.commit().await
        });
        futures::future::try_join_all(adds).await?;
        assert_eq!(
            sqlx::query_scalar::<_, i32>("select n from notes")
                .fetch_one(&pool)
                .await?,
            50
        );
        pool.close().await;
        Ok(())
    });
    std::fs::remove_dir_all(folder).unwrap();
}

#[test]
fn tokio_postgres_pipelines_requests_of_which_one_fails_and_reads_a_portal_in_parts() {
    on_a_database(async |url| {
        let mut client = drivers::tokio_postgres(&url).await?;
        let divide = client.prepare("select 100 / $1::integer").await?;
        let all =
            (-250..250).map(async |by| Some(client.query_one(&divide, &[&by]).await.ok()?.get(0)));
        let expected = Vec::from_iter((-250..250).map(|by| 100i32.checked_div(by)));
        assert_eq!(futures::future::join_all(all).await, expected);

        let tx = client.transaction().await?;
        let portal = tx.bind("select generate_series(1, 5)", &[]).await?;
        for rows in [3, 2] {
            assert_eq!(tx.query_portal(&portal, 3).await?.len(), rows);
        }
        Ok(tx.commit().await?)
    });
}

#[test]
fn sqlx_copies_in_and_out_and_goes_on_after_a_copy_that_fails() {
    on_a_database(async |url| {
        let pool = PgPool::connect(&url).await?;
        let mut connection = PgConnection::connect(&url).await?;
        for (data, rows) in [("1\n2\n", Some(2)), ("3\nx\n", None)] {
            let mut copy = connection.copy_in_raw("copy rows (n) from stdin").await?;
            copy.send(data.as_bytes()).await?;
            assert_eq!(copy.finish().await.ok(), rows);
        }
        connection
            .copy_in_raw("copy rows (n) from stdin")
            .await?
            .abort("never mind")
            .await?;
        connection.ping().await?;
        let copied: Vec<Bytes> = pool
            .copy_out_raw("copy rows (n) to stdout")
            .await?
            .try_collect()
            .await?;
        assert_eq!(copied.concat(), b"1\n2\n");
        Ok(())
    });
}

#[test]
fn tokio_postgres_copies_in_and_out_and_goes_on_after_a_copy_that_fails() {
    on_a_database(async |url| {
        let client = drivers::tokio_postgres(&url).await?;
        let many = "1234567\n".repeat(300_000);
        for (data, rows) in [(many.clone(), Some(300_000)), ("3\nx\n".to_owned(), None)] {
            let mut copy = pin!(client.copy_in("copy rows (n) from stdin").await?);
            copy.send(Bytes::from(data)).await?;
            assert_eq!(copy.finish().await.ok(), rows);
        }
        drop(
            client
                .copy_in::<_, Bytes>("copy rows (n) from stdin")
                .await?,
        );
        let copied: Vec<Bytes> = client
            .copy_out("copy rows (n) to stdout")
            .await?
            .try_collect()
            .await?;
        assert!(copied.concat() == many.as_bytes());
        Ok(())
    });
}

#[test]
fn a_copy_is_one_point_whose_answer_is_lost_only_after_its_data_has_arrived() {
    let database = Database::new();
    let db = database.proxy();
    let outcome = replay(
        "p:request:db/copy+rows+%28n%29+from+stdin:1:unconfirmed",
        async |run| {
            spawn(&run, &db, |url, _| async move {
                let mut connection = PgConnection::connect(&url).await.unwrap();
                let mut copy = connection
                    .copy_in_raw("copy rows (n) from stdin")
                    .await
                    .unwrap();
                copy.send(&b"1\n"[..]).await.unwrap();
                copy.finish().await.unwrap_err();
                Ok(())
            })
            .await;
            assert_eq!(Driver::Sqlx.connect(&db.url()).await?.rows().await?, "1");
            Ok(())
        },
    );
    outcome.unwrap();
}

#[test]
fn an_answer_of_100_mb_and_a_request_of_20_take_no_paused_time() {
    on_a_database(async |url| {
        let long = format!("select length('{}')::text", "x".repeat(20_000_000));
        for driver in Driver::BOTH {
            let mut connection = driver.connect(&url).await?;
            assert_eq!(
                connection
                    .text("select repeat('x', 100000000)")
                    .await?
                    .len(),
                100_000_000
            );
            assert_eq!(connection.text(&long).await?, "20000000");
        }
        Ok(())
    });
}

#[test]
fn messages_of_every_size_take_no_paused_time() {
    on_a_database(async |url| {
        for driver in Driver::BOTH {
            for size in (0..22).flat_map(|power| [1 << power; 3]) {
                let text = "x".repeat(size);
                let mut connection = driver.connect(&url).await?;
                assert!(connection.text(&format!("select '{text}'")).await? == text);
            }
        }
        Ok(())
    });
}
