//! Bugs that need something to last. One mishap must expose each, which no brief one does,
//! and no pair may fail its mended twin.
//!
//! Run these with `--nocapture` to read the reports.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use futures::{FutureExt, StreamExt};
use membroker::explore::{Explorer, Mishap, Process, Run};
use membroker::{Backend, Envelope, Error, JobError, QueueConfig, Worker, runtime};

use crate::remote::Remote;
use crate::support::Code::*;
use crate::support::*;

/// Declares `jobs`, publishes the payloads, and starts a process called `worker`.
async fn start<T: Default + Send + 'static, F>(
    run: &Run,
    payloads: &[&str],
    work: impl Fn(Process, Worker, Remote<T>) -> F + Send + 'static,
) -> membroker::Result<Remote<T>>
where
    F: Future<Output = membroker::Result<()>> + Send + 'static,
{
    let (queue, remote) = (QueueConfig::new("jobs"), Remote::default());
    run.backend()
        .declare(&[queue.clone(), QueueConfig::new("out")])
        .await?;
    for payload in payloads {
        run.backend()
            .publish(&Envelope::new("jobs", payload), None)
            .await?;
    }
    let theirs = remote.clone();
    run.supervise("worker", move |process| {
        work(
            process.clone(),
            Worker::new(process, queue.clone()),
            theirs.clone(),
        )
    });
    Ok(remote)
}

fn assert_caught(scenario: impl AsyncFn(Run, Code) -> Outcome, mishap: Mishap, parts: &[&str]) {
    let faulty = async |run| scenario(run, Faulty).await;
    let found = check(Explorer::thorough(), &faulty).unwrap_err();
    println!("{found}\n\n{}\n\n", found.diagram());
    assert_eq!(found.mishaps(), [mishap]);
    assert_mentions(&found, parts);

    let on_tokio = check_on_paused_tokio(Explorer::thorough(), &faulty).unwrap_err();
    assert_eq!(on_tokio.schedule(), found.schedule());
    let replayed = check(Explorer::thorough().replay(&found.schedule()), &faulty).unwrap_err();
    assert_eq!(without_ids(&replayed), without_ids(&found));
    check(brief().max_mishaps(1), &faulty).unwrap();

    let mended = async |run| scenario(run, Mended).await;
    println!(
        "{}",
        check(Explorer::thorough().max_runs(twin_runs()), &mended).unwrap()
    );
    check_on_paused_tokio(Explorer::thorough().max_mishaps(1), &mended).unwrap();
}

#[test]
fn a_save_that_outlasts_its_lock_overwrites_anothers() {
    #[derive(Default)]
    struct Ledger {
        lock: Option<(usize, Instant)>,
        locks_taken: usize,
        entries: Vec<String>,
    }

    async fn add(db: &Remote<Ledger>, entry: String, code: Code) -> Result<(), JobError> {
        let locked = db.call("db/lock", |db| {
            if db.lock.is_some_and(|(_, ends)| runtime::now() < ends) {
                return None;
            }
            db.locks_taken += 1;
            db.lock = Some((db.locks_taken, runtime::now() + 30 * MINUTE));
            Some((db.locks_taken, db.entries.clone()))
        });
        let (token, mut entries) = locked.await?.ok_or(JobError::defer(20 * MINUTE))?;
        if !entries.contains(&entry) {
            entries.push(entry);
        }
        let saved = db.call("db/save", |db| {
            let may_save = code == Faulty || db.lock.is_some_and(|(holder, _)| holder == token);
            may_save.then(|| (db.entries, db.lock) = (entries, None))
        });
        Ok(saved.await?.ok_or("the lock has run out")?)
    }

    let scenario = async |run: Run, code| {
        let db = start(&run, &["rent"], move |_, worker, db| async move {
            worker.run(|job| add(&db, text(&job), code)).await
        });
        let db = db.await?;
        let later = Envelope::new("jobs", "wages");
        run.backend().publish(&later, Some(10 * MINUTE)).await?;
        run.finish().await?;
        db.check(|db| match db.entries.len() {
            2 => Ok(()),
            _ => Err(format!(
                "the ledger should have rent and wages, but has {:?}",
                db.entries
            )),
        })
    };
    let threshold = "The scenario fails if `db/save` takes longer than about 30m.";
    assert_caught(scenario, Mishap::Slow, &[threshold, "db/save:1:slow-45m"]);
}

#[test]
fn a_time_out_leaves_a_job_marked_as_running() {
    async fn export(db: &Remote<&'static str>, code: Code) -> Result<(), JobError> {
        db.call("db/start", |status| *status = "running").await?;
        let work = runtime::timeout(10 * MINUTE, db.call("storage/upload", |_| ()));
        match work.await {
            Ok(uploaded) => uploaded?,
            Err(_) if code == Faulty => return Err(JobError::permanent("the export timed out")),
            Err(_) => return Ok(db.call("db/fail", |status| *status = "failed").await?),
        }
        Ok(db.call("db/finish", |status| *status = "done").await?)
    }

    let scenario = async |run: Run, code| {
        let db = start(&run, &["export 7"], move |_, worker, db| async move {
            worker.run(|_| export(&db, code)).await
        });
        let db = db.await?;
        run.finish().await?;
        db.check(|&status| match status {
            "done" | "failed" => Ok(()),
            _ => Err(format!(
                "the export is over, and its status is still {status:?}"
            )),
        })
    };
    assert_caught(
        scenario,
        Mishap::Slow,
        &["`storage/upload` takes longer than about 10m"],
    );
}

#[test]
fn three_attempts_do_not_outlast_a_provider_that_is_away() {
    let scenario = async |run: Run, code| {
        let mail = start(
            &run,
            &["receipt 42"],
            move |_, worker, mail: Remote<bool>| async move {
                let worker = worker.max_attempts(if code == Faulty { 3 } else { 20 });
                let send = async |_| Ok(mail.call("mail/send", |sent| *sent = true).await?);
                worker.run(&send).await
            },
        );
        let mail = mail.await?;
        run.finish().await?;
        mail.check(|&sent| {
            sent.then_some(())
                .ok_or("the receipt was never sent".into())
        })
    };
    let parts = [
        "`mail` went down for 5s",
        "why: the explorer made `mail/send` fail: `mail` is down",
        "about 2s",
    ];
    assert_caught(scenario, Mishap::Down, &parts);
}

#[test]
fn returning_ok_at_a_deploy_skips_the_rest_of_a_list() {
    let scenario = async |run: Run, code| {
        type Sent = Remote<BTreeMap<&'static str, ()>>;
        let mail = start(
            &run,
            &["newsletter"],
            move |process, worker, mail: Sent| async move {
                let stop = process.stopping();
                let send_all = async |_| {
                    for reader in ["ada", "grace"] {
                        match stop.clone().now_or_never() {
                            Some(()) if code == Faulty => return Ok(()),
                            Some(()) => return Err(JobError::defer(Duration::ZERO)),
                            None => {
                                mail.call("mail/send", |sent| sent.insert(reader, ()))
                                    .await?
                            }
                        };
                    }
                    Ok(())
                };
                worker.run_until(stop.clone(), &send_all).await
            },
        );
        let mail = mail.await?;
        run.finish().await?;
        mail.check(|sent| match sent.len() {
            2 => Ok(()),
            count => Err(format!("the newsletter reached {count} of its 2 readers")),
        })
    };
    assert_caught(
        scenario,
        Mishap::Deploy,
        &["a deploy asked `worker` to stop"],
    );
}

#[test]
fn a_key_that_is_deleted_after_the_ack_lets_a_late_duplicate_through() {
    #[derive(Default)]
    struct Bank {
        has_key: bool,
        charges: usize,
    }

    let scenario = async |run: Run, code| {
        let bank = start(
            &run,
            &["order 42"],
            move |process, _, bank: Remote<Bank>| async move {
                let mut jobs = process.consume(&QueueConfig::new("jobs")).await?;
                while let Some(job) = jobs.next().await.transpose()? {
                    let charge = bank.call("bank/charge", |bank| {
                        bank.charges += usize::from(!std::mem::replace(&mut bank.has_key, true));
                    });
                    if charge.await.is_err() {
                        job.retry_after(10 * MINUTE).await?;
                        continue;
                    }
                    job.ack().await?;
                    if code == Faulty {
                        let _ = bank
                            .call("bank/delete-key", |bank| bank.has_key = false)
                            .await;
                    }
                }
                Ok(())
            },
        );
        let bank = bank.await?;
        run.finish().await?;
        bank.check(|bank| match bank.charges {
            1 => Ok(()),
            count => Err(format!("the card was charged {count} times")),
        })
    };
    assert_caught(
        scenario,
        Mishap::Echo,
        &["but the ack is lost", "charged 2 times"],
    );
}

#[test]
fn three_tries_at_a_publish_do_not_outlast_a_restart_of_the_broker() {
    let scenario = async |run: Run, code| {
        start(&run, &[], move |process, _, _: Remote<()>| async move {
            let event = Envelope::new("out", "order 42 was placed");
            for _ in 0..if code == Faulty { 3 } else { usize::MAX } {
                if process.publish(&event, None).await.is_ok() {
                    break;
                }
                runtime::sleep(SECOND).await;
            }
            Ok(())
        })
        .await?;
        run.finish_on(&["jobs"]).await?;
        match run.backend().pending("out") {
            0 => Err("the event was never published".into()),
            _ => Ok(()),
        }
    };
    let folded = "the connection to the broker was lost";
    assert_caught(
        scenario,
        Mishap::Outage,
        &["is down for longer than about 2s", folded],
    );
}

#[test]
fn a_refund_after_a_lost_connection_ships_the_order_for_free() {
    let scenario = async |run: Run, code| {
        let bank = start(
            &run,
            &[],
            move |process, _, bank: Remote<bool>| async move {
                let order = Envelope::new("out", "ship order 42");
                loop {
                    match process.publish(&order, None).await {
                        Ok(()) => return Ok(()),
                        Err(Error::Disconnected) if code == Faulty => {
                            let refund = bank.call("bank/refund", |refunded| *refunded = true);
                            return refund.await.map_err(Error::backend);
                        }
                        Err(_) => runtime::sleep(SECOND).await,
                    }
                }
            },
        );
        let bank = bank.await?;
        run.finish_on(&["jobs"]).await?;
        bank.check(
            |&is_refunded| match is_refunded == (run.backend().pending("out") == 0) {
                true => Ok(()),
                false => Err("the order was both refunded and shipped".into()),
            },
        )
    };
    assert_caught(
        scenario,
        Mishap::CutAfter,
        &["just after its 1st publish to `out` had worked"],
    );
}
