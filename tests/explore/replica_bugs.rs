//! Bugs that take a race, a second replica, a full worker, a crash just after an effect, or a late
//! call of a long handler. Each must be found, and no pair may fail its mended twin.

use std::collections::{BTreeMap, BTreeSet};
use std::time::UNIX_EPOCH;

use membroker::explore::{Counterexample, Explorer, Mishap, Run, effect};
use membroker::{Backend, Envelope, Error, JobError, QueueConfig, Uuid, Worker, runtime};

use crate::remote::Remote;
use crate::support::Code::*;
use crate::support::*;

fn assert_caught(
    explorer: Explorer,
    scenario: impl AsyncFn(Run, Code) -> Outcome,
    schedule: &str,
) -> Counterexample {
    let faulty = async |run| scenario(run, Faulty).await;
    let found = check(explorer.clone(), &faulty).unwrap_err();
    println!("{found}\n\n");
    assert_eq!(found.schedule(), schedule);
    let replayed = check_on_paused_tokio(explorer.clone().replay(schedule), &faulty).unwrap_err();
    assert_eq!(replayed.mishaps(), found.mishaps());

    let mended = async |run| scenario(run, Mended).await;
    check(Explorer::thorough().max_runs(twin_runs()), &mended).unwrap();
    // Few enough that every pair with a twin or a crowd is tried.
    use Mishap::*;
    let with_starts = Explorer::thorough().only([Twin, Crowded, Stall, Cut, CrashAfter]);
    check(with_starts.max_runs(twin_runs()), &mended).unwrap();
    found
}

/// An order that a request cancels while a job charges it.
async fn cancel_or_charge(run: Run, code: Code) -> Outcome {
    #[derive(Clone, Copy, Default, PartialEq)]
    enum State {
        #[default]
        Placed,
        Claimed,
        Cancelled,
        Paid,
    }

    #[derive(Default)]
    struct Order {
        state: State,
        is_charged: bool,
        was_told_it_is_cancelled: bool,
    }

    async fn cancel(db: &Remote<Order>, code: Code) -> Result<(), std::io::Error> {
        if db.call("db/read", |order| order.state).await? != State::Placed {
            return Ok(());
        }
        let cancel = db.call("db/cancel", |order| {
            let may_cancel = match code {
                Faulty => order.state != State::Paid,
                Mended => order.state == State::Placed,
            };
            if may_cancel {
                (order.state, order.was_told_it_is_cancelled) = (State::Cancelled, true);
            }
        });
        cancel.await
    }

    async fn charge(db: Remote<Order>) -> Result<(), JobError> {
        let claim = db.call("db/claim", |order| {
            if order.state == State::Placed {
                order.state = State::Claimed;
            }
            order.state == State::Claimed
        });
        if claim.await? {
            db.call("bank/charge", |order| order.is_charged = true)
                .await?;
            db.call("db/mark", |order| order.state = State::Paid)
                .await?;
        }
        Ok(())
    }

    set_up(&run, &["orders"]).await?;
    let db = Remote::<Order>::default();
    let (for_web, for_worker) = (db.clone(), db.clone());
    run.spawn("web", move |_| {
        let db = for_web.clone();
        async move {
            let _the_customer_gives_up = cancel(&db, code).await;
            Ok::<_, Error>(())
        }
    });
    run.spawn("worker", move |process| {
        let db = for_worker.clone();
        Worker::new(process, QueueConfig::new("orders")).run(move |_| charge(db.clone()))
    });
    run.finish().await?;
    db.check(
        |order| match order.is_charged && order.was_told_it_is_cancelled {
            true => Err("a cancelled order is paid".to_owned()),
            false => Ok(()),
        },
    )
}

#[test]
fn a_race_of_two_stalls_is_found_within_a_few_runs_of_the_single_mishaps() {
    let faulty = async |run| cancel_or_charge(run, Faulty).await;
    let singles = check(Explorer::thorough().max_mishaps(1), faulty)
        .unwrap()
        .runs;
    let found = assert_caught(
        Explorer::thorough().max_runs(singles + 60),
        cancel_or_charge,
        "web:step:db/cancel:1:stall,worker:step:bank/charge:1:stall",
    );
    assert_mentions(found, &["a cancelled order is paid"]);
}

#[test]
fn an_error_that_a_long_handler_swallows_in_a_late_row_is_found() {
    let scenario = async |run: Run, code| {
        set_up(&run, &["imports"]).await?;
        let db = Remote::<BTreeSet<u32>>::default();
        let theirs = db.clone();
        run.spawn("importer", move |process| {
            let db = theirs.clone();
            Worker::new(process, QueueConfig::new("imports")).run(move |_| {
                let db = db.clone();
                async move {
                    for row in 1..=20 {
                        let saved = db.call("db/save", |rows| rows.insert(row)).await;
                        if row != 17 || code == Mended {
                            saved?;
                        }
                        runtime::sleep(SECOND).await;
                    }
                    Ok(())
                }
            })
        });
        run.finish().await?;
        db.check(|rows| {
            (rows.len() == 20)
                .then_some(())
                .ok_or("a row is lost".to_owned())
        })
    };
    assert_caught(
        Explorer::thorough(),
        scenario,
        "importer:call:db/save:17:fails",
    );
}

#[test]
fn a_crash_just_after_the_later_of_two_commits_loses_the_earlier_record() {
    let scenario = async |run: Run, code| {
        let db = Db::default();
        let theirs = db.clone();
        let reader = run.spawn("reader", move |_| {
            let db = theirs.clone();
            async move {
                // A commit of the second record says that both are done.
                if db.count("commit 2") > 0 {
                    return Ok(());
                }
                let handle = async |record: u32| {
                    effect("apply", async { db.note(&format!("apply {record}")) }).await;
                    effect("commit", async { db.note(&format!("commit {record}")) }).await;
                };
                if code == Faulty {
                    futures::join!(handle(1), handle(2));
                } else {
                    handle(1).await;
                    handle(2).await;
                }
                Ok::<_, Error>(())
            }
        });
        reader.await;
        (db.count("apply 1") > 0)
            .then_some(())
            .ok_or("record 1 is lost".into())
    };
    let found = assert_caught(
        Explorer::thorough(),
        scenario,
        "reader:step:apply:1:stall,reader:step:commit:1:crash-after",
    );
    assert_mentions(
        found,
        &["`reader` crashed just after its 1st step `commit`"],
    );
}

#[test]
fn each_replica_fires_the_hourly_job_under_a_key_of_its_own() {
    let scenario = async |run: Run, code| {
        run.backend().declare(&[QueueConfig::new("hourly")]).await?;
        let db = Db::default();
        let theirs = db.clone();
        run.supervise("shop", move |process| {
            let db = theirs.clone();
            async move {
                // Only the first start of each is early enough to see the hour strike.
                let now = runtime::system_time()
                    .duration_since(UNIX_EPOCH)
                    .unwrap()
                    .as_secs();
                let key = match code {
                    Faulty => Uuid::new_v4(),
                    Mended => Uuid::from_u128((now / 3_600).into()),
                };
                let job = Envelope::new("hourly", "").with_id(key);
                if now % 3_600 == 0 {
                    while process.publish(&job, None).await.is_err() {
                        runtime::sleep(SECOND).await;
                    }
                }
                let worker = Worker::new(process.clone(), QueueConfig::new("hourly"));
                let report = |job: Envelope| db.write_once(&process, "report", job.id);
                worker
                    .run(|job| async {
                        report(job).await;
                        Ok(())
                    })
                    .await
            }
        });
        run.finish().await?;
        (db.count("report") <= 1)
            .then_some(())
            .ok_or("two reports".into())
    };
    let faulty = async |run| scenario(run, Faulty).await;
    check(
        Explorer::thorough().without(Mishap::Twin).max_mishaps(1),
        faulty,
    )
    .unwrap();
    let found = assert_caught(Explorer::thorough(), scenario, "shop:start::1:twin");
    assert_mentions(
        found,
        &[
            "a second instance of `shop`",
            "shop-twin",
            ".without(Mishap::Twin)",
        ],
    );
}

/// The guide's recipe.
#[test]
fn a_job_reads_its_row_from_a_database_replica_that_lags() {
    let scenario = async |run: Run, code| {
        let (replica, db) = (Db::default(), set_up(&run, &["orders"]).await?);
        let copy = replica.clone();
        run.spawn("replica", move |_| {
            let copy = copy.clone();
            async move {
                effect("replica/apply", async { copy.note("is up to date") }).await;
                Ok::<_, Error>(())
            }
        });
        let theirs = db.clone();
        run.spawn("shop", move |process| {
            let (replica, db) = (replica.clone(), theirs.clone());
            Worker::new(process.clone(), QueueConfig::new("orders")).run(move |job| {
                let (replica, db, process) = (replica.clone(), db.clone(), process.clone());
                async move {
                    runtime::sleep(10 * SECOND).await;
                    match (replica.count("is up to date"), code) {
                        (0, Faulty) => {}
                        (0, Mended) => return Err(JobError::defer(10 * MINUTE)),
                        _ => db.write_once(&process, "ship", job.id).await,
                    }
                    Ok(())
                }
            })
        });
        run.finish().await?;
        db.expect_once("ship")
    };
    let schedule = "replica:step:replica/apply:1:slow-20s";
    assert_caught(Explorer::thorough(), scenario, schedule);
}

#[test]
fn a_job_that_waits_in_its_slot_for_one_on_its_own_queue_stops_a_full_worker() {
    let scenario = async |run: Run, code| {
        set_up(&run, &["jobs"]).await?;
        let db = Remote::<BTreeMap<&str, bool>>::default();
        let theirs = db.clone();
        run.spawn("worker", move |process| {
            let (db, broker) = (theirs.clone(), process.clone());
            Worker::new(process, QueueConfig::new("jobs")).run(move |job| {
                let (db, broker) = (db.clone(), broker.clone());
                async move {
                    if job.payload == "part" {
                        db.call("db/save", |done| done.insert("part", true)).await?;
                        return Ok(());
                    }
                    if job.deferrals == 0 {
                        broker.publish(&Envelope::new("jobs", "part"), None).await?;
                    }
                    while db
                        .check(|done| done.get("part").map(drop).ok_or(String::new()))
                        .is_err()
                    {
                        match code {
                            Faulty => runtime::sleep(60 * MINUTE).await,
                            Mended => return Err(JobError::defer(10 * MINUTE)),
                        }
                    }
                    Ok(())
                }
            })
        });
        run.finish().await?;
        assert_eq!(run.backend().dead_letters("jobs"), []);
        Ok(())
    };
    let explorer = Explorer::thorough().backend(impatient_backend());
    let found = assert_caught(explorer, scenario, "worker:start::1:crowded");
    assert_mentions(found, &["every slot is taken", "the run got stuck"]);
}
