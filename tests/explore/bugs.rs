//! Well-known bugs. One mishap must expose each, and no pair may fail its mended twin.
//!
//! Run these with `--nocapture` to read the reports.

use futures::StreamExt;
use membroker::explore::{Explorer, Process, Run};
use membroker::{Backend, Envelope, QueueConfig, Result, runtime};

use crate::support::Code::*;
use crate::support::*;

fn assert_caught(scenario: impl AsyncFn(Run, Code) -> Outcome, schedule: &str, parts: &[&str]) {
    let faulty = async |run| scenario(run, Faulty).await;
    let mended = async |run| scenario(run, Mended).await;
    let found = check(impatient(), &faulty).unwrap_err();
    println!("{found}\n\n");
    assert_eq!(
        (found.schedule().as_str(), found.mishaps().len()),
        (schedule, 1)
    );
    assert_mentions(&found, parts);

    let replayed = check(impatient().replay(schedule), &faulty).unwrap_err();
    assert_eq!(without_ids(&replayed), without_ids(&found));
    assert!(check(brief(), &mended).unwrap().exhaustive);
    check(Explorer::thorough().max_runs(twin_runs()), &mended).unwrap();
}

/// Which executor a search runs on does not depend on the bug, so one bug shows this for all.
fn assert_same_on_paused_tokio(scenario: impl AsyncFn(Run, Code) -> Outcome) {
    let explorer = Explorer::thorough().max_runs(twin_runs());
    for code in [Faulty, Mended] {
        let scenario = async |run| scenario(run, code).await;
        let [here, on_tokio] = [
            check(explorer.clone(), &scenario),
            check_on_paused_tokio(explorer.clone(), &scenario),
        ]
        .map(|outcome| outcome.map_err(|found| without_ids(&found)));
        assert_eq!(here, on_tokio);
    }
}

#[test]
fn acking_before_the_work_loses_it() {
    let scenario = async |run: Run, code| {
        let db = set_up(&run, &["emails"]).await?;
        serve(
            &run,
            "mailer",
            "emails",
            &db,
            move |process, db, job| async move {
                let key = job.envelope().id;
                if code == Faulty {
                    job.ack().await?;
                    db.write_once(&process, "send", key).await;
                    return Ok(());
                }
                db.write_once(&process, "send", key).await;
                job.ack().await
            },
        );
        run.finish().await?;
        db.expect_once("send")
    };
    assert_same_on_paused_tokio(scenario);
    assert_caught(
        scenario,
        "mailer:ack:emails:1:crash-after",
        &[
            "`mailer` crashed just after its 1st ack on `emails`",
            "happened 0 times",
        ],
    );
}

#[test]
fn a_charge_with_no_key_is_repeated() {
    let scenario = async |run: Run, code| {
        let db = set_up(&run, &["orders"]).await?;
        serve(
            &run,
            "billing",
            "orders",
            &db,
            move |process, db, job| async move {
                match code {
                    Faulty => db.write(&process, "charge").await,
                    Mended => db.write_once(&process, "charge", job.envelope().id).await,
                }
                job.ack().await
            },
        );
        run.finish().await?;
        db.expect_once("charge")
    };
    assert_caught(
        scenario,
        "billing:step:charge:1:cut",
        &["the broker had taken its jobs back", "happened 2 times"],
    );
}

/// Two stages. `forward` makes the follow-up, and the second stage keys on its id.
async fn two_stages<F>(
    run: Run,
    forward: impl Fn(Process, Db, Envelope) -> F + Copy + Send + 'static,
) -> Outcome
where
    F: Future<Output = Result<()>> + Send,
{
    let db = set_up(&run, &["orders", "charges"]).await?;
    serve(
        &run,
        "intake",
        "orders",
        &db,
        move |process, db, job| async move {
            forward(process, db, job.envelope().clone()).await?;
            job.ack().await
        },
    );
    serve(
        &run,
        "billing",
        "charges",
        &db,
        |process, db, job| async move {
            db.write_once(&process, "charge", job.envelope().id).await;
            job.ack().await
        },
    );
    run.finish().await?;
    db.expect_once("charge")
}

fn charge_for(order: &Envelope) -> Envelope {
    Envelope::new("charges", &order.payload).with_id(order.derive_id("charge"))
}

#[test]
fn an_id_that_an_earlier_stage_makes_anew_is_no_key() {
    let scenario = async |run, code| {
        let forward = move |process: Process, _, order: Envelope| async move {
            let charge = match code {
                Faulty => Envelope::new("charges", &order.payload),
                Mended => charge_for(&order),
            };
            process.publish(&charge, None).await
        };
        two_stages(run, forward).await
    };
    assert_caught(
        scenario,
        "intake:publish:charges:1:crash-after",
        &["happened 2 times"],
    );
}

#[test]
fn ignoring_a_follow_ups_error_loses_it() {
    let scenario = async |run, code| {
        let forward = move |process: Process, _, order| async move {
            let sent = process.publish(&charge_for(&order), None).await;
            if code == Faulty { Ok(()) } else { sent }
        };
        two_stages(run, forward).await
    };
    assert_caught(
        scenario,
        "intake:publish:charges:1:refused",
        &["which the broker refused", "happened 0 times"],
    );
}

#[test]
fn marking_a_job_done_before_doing_it_loses_it() {
    let scenario = async |run: Run, code| {
        let db = set_up(&run, &["emails"]).await?;
        serve(
            &run,
            "mailer",
            "emails",
            &db,
            move |process, db, job| async move {
                if code == Mended {
                    db.write_once(&process, "send", "done").await;
                } else if db.insert("done") {
                    db.write(&process, "send").await;
                }
                job.ack().await
            },
        );
        run.finish().await?;
        db.expect_once("send")
    };
    assert_caught(
        scenario,
        "mailer:step:send:1:crash-before",
        &["crashed just before its 1st step `send`"],
    );
}

#[test]
fn skipping_the_publish_when_the_row_exists_loses_it() {
    let scenario = async |run, code| {
        let forward = move |process: Process, db: Db, order| async move {
            process.step("commit").await;
            if db.insert("row") || code == Mended {
                process.publish(&charge_for(&order), None).await?;
            }
            Ok(())
        };
        two_stages(run, forward).await
    };
    assert_caught(
        scenario,
        "intake:publish:charges:1:crash-before",
        &["happened 0 times"],
    );
}

#[test]
fn a_worker_that_ends_with_its_stream_leaves_its_jobs() {
    let scenario = async |run: Run, code| {
        set_up(&run, &["orders"]).await?;
        run.supervise("billing", move |process| async move {
            loop {
                let mut jobs = process.consume(&QueueConfig::new("orders")).await?;
                while let Some(Ok(job)) = jobs.next().await {
                    let _ = job.ack().await;
                }
                if code == Faulty {
                    return Result::<()>::Ok(());
                }
            }
        });
        Ok(run.finish().await?)
    };
    assert_caught(
        scenario,
        "billing:ack:orders:1:cut",
        &[
            "`billing` returns `Ok`",
            "1 pending on `orders`, which has no consumer",
        ],
    );
}

#[test]
fn a_worker_with_no_supervisor_must_outlive_a_failed_ack() {
    let scenario = async |run: Run, code| {
        set_up(&run, &["orders"]).await?;
        run.spawn("billing", move |process| async move {
            loop {
                if let Ok(mut jobs) = process.consume(&QueueConfig::new("orders")).await {
                    while let Some(Ok(job)) = jobs.next().await {
                        match job.ack().await {
                            Err(error) if code == Faulty => return Result::<()>::Err(error),
                            _ => {}
                        }
                    }
                }
                runtime::sleep(SECOND).await;
            }
        });
        Ok(run.finish().await?)
    };
    assert_caught(
        scenario,
        "billing:ack:orders:1:cut",
        &["`billing` exited with an error. It has no supervisor"],
    );
}

#[test]
fn checking_and_then_charging_races_with_a_second_worker() {
    let scenario = async |run: Run, code| {
        let db = set_up(&run, &["orders"]).await?;
        for name in ["billing-1", "billing-2"] {
            serve(
                &run,
                name,
                "orders",
                &db,
                move |process, db, job| async move {
                    if code == Mended {
                        db.write_once(&process, "charge", "order 42").await;
                    } else if db.count("charge") == 0 {
                        db.write(&process, "charge").await;
                    }
                    job.ack().await
                },
            );
        }
        run.finish().await?;
        db.expect_once("charge")
    };
    assert_caught(
        scenario,
        "billing-1:step:charge:1:cut",
        &["`billing-2` does step `charge`"],
    );
}

#[test]
fn a_lock_that_only_a_destructor_frees_outlives_a_crash() {
    struct Lock(Db);

    impl Drop for Lock {
        fn drop(&mut self) {
            self.0.remove("lock");
        }
    }

    let scenario = async |run: Run, code| {
        let db = set_up(&run, &["orders"]).await?;
        serve(
            &run,
            "billing",
            "orders",
            &db,
            move |process, db, job| async move {
                if !db.insert("lock") {
                    if code == Faulty {
                        return job.ack().await;
                    }
                    // A lease: whoever has waited this long may take the lock over.
                    runtime::sleep(30 * SECOND).await;
                }
                let _lock = Lock(db.clone());
                db.write_once(&process, "charge", "order 42").await;
                job.ack().await
            },
        );
        run.finish().await?;
        db.expect_once("charge")
    };
    assert_caught(
        scenario,
        "billing:step:charge:1:crash-before",
        &["no destructor ran", "happened 0 times"],
    );
}

#[test]
fn acking_when_the_gateway_has_failed_loses_the_charge() {
    let scenario = async |run: Run, code| {
        let db = set_up(&run, &["orders"]).await?;
        serve(
            &run,
            "billing",
            "orders",
            &db,
            move |process, db, job| async move {
                if !process.fails("gateway") {
                    db.write_once(&process, "charge", "order 42").await;
                } else if code == Mended {
                    return job.retry_after(3_600 * SECOND).await;
                }
                job.ack().await
            },
        );
        run.finish().await?;
        db.expect_once("charge")
    };
    assert_caught(
        scenario,
        "billing:call:gateway:1:fails",
        &["`billing` saw its 1st call to `gateway` fail"],
    );
}
