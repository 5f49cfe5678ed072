//! What is left of a process that has died or returned.

use std::sync::mpsc;

use membroker::{Backend, Envelope, QueueConfig, Worker};
use tokio::time::{sleep, timeout};

use crate::support::*;

const IS_FREE: &str = "select pg_try_advisory_lock(1)::text";

#[test]
fn its_transactions_roll_back_and_its_locks_are_free_before_anything_else_runs() {
    with_each_driver(|driver, db| {
        for schedule in ["none", "p:step:end:1:crash-before"] {
            replay(schedule, async |run| {
                let mut own = driver.connect(&db.url()).await?;
                let (sender, mut ends) = futures::channel::mpsc::unbounded();
                spawn(&run, db, move |url, process| {
                    let sender = sender.clone();
                    async move {
                        let mut connection = driver.connect(&url).await?;
                        let sql = "select pg_advisory_lock(1); begin; insert into rows (n) values (1); lock rows";
                        connection.run(sql).await?;
                        // No destructor may do the work.
                        tokio::spawn(async move {
                            sleep(60 * MINUTE).await;
                            drop(connection)
                        });
                        sender.unbounded_send(()).unwrap();
                        process.step("end").await;
                        Ok(())
                    }
                });
                futures::StreamExt::next(&mut ends).await;
                own.run("begin; lock rows nowait; commit").await?;
                assert_eq!([own.text(IS_FREE).await?, own.rows().await?], ["true", ""]);
                Ok(())
            })?;
        }
        Ok(())
    });
}

#[test]
fn its_tasks_get_no_answer_and_no_error_from_its_addresses_or_from_the_broker() {
    with_each_driver(|driver, db| {
        replay("none", async |run| {
            let (sender, seen) = mpsc::channel();
            spawn(&run, db, move |url, process| {
                let sender = sender.clone();
                async move {
                    let mut old = driver.connect(&url).await?;
                    old.run("select").await?;
                    tokio::spawn(async move {
                        sleep(SECOND).await;
                        let waits = [
                            timeout(SECOND, old.run("insert into rows (n) values (1)"))
                                .await
                                .is_err(),
                            timeout(SECOND, driver.connect(&url)).await.is_err(),
                            timeout(SECOND, process.declare(&[])).await.is_err(),
                        ];
                        sender.send(waits).unwrap();
                    });
                    Ok(())
                }
            });
            run.finish().await?;
            assert_eq!(seen.try_recv()?, [true; 3]);
            assert_eq!(driver.connect(&db.url()).await?.rows().await?, "");
            Ok(())
        })
    });
}

#[test]
fn a_panic_in_its_handler_fails_the_run_only_while_it_lives() {
    with_each_driver(|driver, db| {
        for (mishap, passes) in [("crash-before", true), ("slow-1m", false)] {
            let outcome = replay(&format!("p:request:db/select:1:{mishap}"), async |run| {
                run.backend().declare(&[QueueConfig::new("q")]).await?;
                run.backend().publish(&Envelope::new("q", ""), None).await?;
                spawn(&run, db, move |url, process| async move {
                    let worker = Worker::new(process, QueueConfig::new("q")).run(move |_| {
                        let url = url.clone();
                        async move {
                            let query = async { driver.connect(&url).await?.run("select").await };
                            Ok(timeout(5 * SECOND, query).await.expect("it is too late")?)
                        }
                    });
                    tokio::spawn(worker)
                        .await
                        .unwrap()
                        .map_err(|error| error.to_string())
                });
                Ok(run.finish().await?)
            });
            match outcome {
                Ok(()) => assert!(passes),
                Err(found) if passes => return Err(found),
                Err(found) => assert_mentions(found, &["a handler in `p` panicked"]),
            }
        }
        Ok(())
    });
}
