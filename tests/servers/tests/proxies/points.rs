//! Which requests are points, what they are called, and what each mishap does to one.

use futures::StreamExt;
use membroker::explore::{Explorer, Mishap};
use membroker::{Backend, Envelope, QueueConfig};
use tokio::time::{Instant, sleep, timeout};

use crate::support::*;

const INSERT: &str = "insert into rows (n) values (7) returning ''";
const AT_THE_INSERT: &str =
    "p:request:db/insert+into+rows+%28n%29+values+%28%3f%29+returning+%3f:1";

#[test]
fn only_a_request_that_executes_is_a_point_and_its_name_is_its_sql_without_literals() {
    with_each_driver(|driver, db| {
        let mut runs = 0;
        let found = Explorer::thorough()
            .only([Mishap::Fails])
            .check_with_proxies(async |run| {
                runs += 1;
                driver
                    .connect(&db.url())
                    .await?
                    .run("select 'the test is spared'")
                    .await?;
                spawn(&run, db, move |url, _| async move {
                    let mut connection = driver.connect(&url).await?;
                    connection.ping().await?;
                    connection.run("-- nothing").await?;
                    connection.text(INSERT).await.map(drop)
                })
                .await;
                Ok(())
            });
        assert_eq!(
            found.unwrap_err().schedule(),
            format!("{AT_THE_INSERT}:fails")
        );
        // Twice with no mishap, with it, with it again, without it again, and eight times to be sure.
        assert_eq!(runs, 5 + 8);
        Ok(())
    });
}

#[test]
fn each_mishap_does_to_a_request_what_its_name_says() {
    // What the last life saw, the rows at the end, and the second at which the process returned.
    let expected = [
        ("fails", "an error, , 0"),
        ("unconfirmed", "an error, 7, 0"),
        ("down", "an error, , 0"),
        ("stall", "an answer, 7, 1"),
        ("slow-45s", "an answer, 7, 45"),
        ("cut", "an answer, 7, 1"),
        ("crash-before", "an answer, 7, 1"),
        ("crash-after", "an answer, 7,7, 1"),
        ("deploy", "an answer, 7,7, 1"),
    ];
    with_each_driver(|driver, db| {
        for (mishap, expected) in expected {
            replay(&format!("{AT_THE_INSERT}:{mishap}"), async |run| {
                let mut own = driver.connect(&db.url()).await?;
                own.run("delete from rows").await?;
                let ((sender, seen), start) = (std::sync::mpsc::channel(), Instant::now());
                spawn(&run, db, move |url, process| {
                    let (sender, _stop) = (sender.clone(), process.stopping());
                    async move {
                        let inserted = driver.connect(&url).await?.text(INSERT).await;
                        sender
                            .send(inserted.map_or("an error", |_| "an answer"))
                            .unwrap();
                        Ok(())
                    }
                })
                .await;
                let (seen, seconds) = (seen.try_iter().last().unwrap(), start.elapsed().as_secs());
                assert_eq!(
                    format!("{seen}, {}, {seconds}", own.rows().await?),
                    expected,
                    "{mishap}"
                );
                Ok(())
            })?;
        }
        Ok(())
    });
}

#[test]
fn while_it_is_down_each_request_and_connection_is_reset_and_a_loop_with_no_pause_outlasts_that() {
    with_each_driver(|driver, db| {
        replay(&format!("{AT_THE_INSERT}:down-1m"), async |run| {
            let start = Instant::now();
            let exit = spawn(&run, db, move |url, _| async move {
                let (mut first, mut other) =
                    (driver.connect(&url).await?, driver.connect(&url).await?);
                first.text(INSERT).await.unwrap_err();
                other.ping().await.unwrap_err();
                while driver.connect(&url).await.is_err() {}
                Ok(())
            });
            sleep(SECOND).await;
            driver
                .connect(&db.url())
                .await?
                .run("select 'the test is spared'")
                .await?;
            exit.await;
            assert!((MINUTE..2 * MINUTE).contains(&start.elapsed()));
            Ok(())
        })
    });
}

#[test]
fn a_late_request_arrives_though_its_client_has_given_up_but_not_if_its_process_has_ended() {
    with_each_driver(|driver, db| {
        for (lingers, rows) in [(MINUTE, "7"), (SECOND, "")] {
            replay(&format!("{AT_THE_INSERT}:slow-30s"), async |run| {
                let mut own = driver.connect(&db.url()).await?;
                own.run("delete from rows").await?;
                spawn(&run, db, move |url, _| async move {
                    let insert = async { driver.connect(&url).await?.text(INSERT).await };
                    timeout(SECOND, insert).await.unwrap_err();
                    sleep(lingers).await;
                    Ok(())
                });
                run.finish().await?;
                assert_eq!(own.rows().await?, rows);
                Ok(())
            })?;
        }
        Ok(())
    });
}

#[test]
fn a_poller_is_cut_off_unless_its_process_has_a_job_in_hand() {
    with_each_driver(|driver, db| {
        for (has_a_job, runs) in [(false, 1 + 3), (true, 1 + 8)] {
            let explorer = Explorer::thorough().only([Mishap::Fails]).max_mishaps(1);
            let summary = explorer.check_with_proxies(async |run| {
                run.backend().declare(&[QueueConfig::new("q")]).await?;
                run.backend().publish(&Envelope::new("q", ""), None).await?;
                spawn(&run, db, move |url, process| async move {
                    let mut jobs = process.consume(&QueueConfig::new("q")).await.unwrap();
                    let _job = if has_a_job { jobs.next().await } else { None };
                    for _ in 0..8 {
                        let _may_fail = driver.connect(&url).await?.run("select where false").await;
                        sleep(SECOND).await;
                    }
                    Ok(())
                })
                .await;
                Ok(())
            })?;
            assert_eq!(summary.runs, runs);
        }
        Ok(())
    });
}

#[test]
fn the_timeline_shows_each_request_with_its_process_its_connection_and_what_came_of_it() {
    with_each_driver(|driver, db| {
        let found = replay("p:request:db/select+%3f:1:fails", async |run| {
            driver
                .connect(&db.url())
                .await?
                .run("delete from rows")
                .await?;
            spawn(&run, db, move |url, _| async move {
                let mut connection = driver.connect(&url).await?;
                connection.text(INSERT).await?;
                connection
                    .run("update rows\n  set n = 8; select '\u{1b}[2J'")
                    .await?;
                connection
                    .text("select (n / 0)::text from rows")
                    .await
                    .unwrap_err();
                connection.text("select no_such_column").await.unwrap_err();
                connection.run("select 1").await
            })
            .await;
            Ok(())
        });
        assert_mentions(
            found.unwrap_err(),
            &[
                "the test on db#1: delete from rows -> DELETE",
                "`p` on db#2: insert into rows (n) values (7) returning '' -> INSERT 0 1",
                "`p` on db#2: update rows set n = 8; select '\\u{1b}[2J' -> UPDATE 1, SELECT 1",
                "from rows -> error 22012: division by zero",
                "a prepare of select no_such_column -> error 42703",
                "`p` on db#2: select 1 -> the connection is reset",
            ],
        );
        Ok(())
    });
}
