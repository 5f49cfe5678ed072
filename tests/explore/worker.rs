use membroker::explore::{Explorer, Mishap, Run};
use membroker::{Backend, Envelope, JobError, QueueConfig, Worker};

use crate::support::*;

/// Each job is deferred once, may meet a failing gateway, and must then be charged.
async fn charge_orders(run: Run, orders: usize) -> Outcome {
    let db = set_up(&run, &["orders"]).await?;
    for order in 1..orders {
        run.backend()
            .publish(&Envelope::new("orders", order.to_string()), None)
            .await?;
    }
    let theirs = db.clone();
    run.spawn("billing", move |process| {
        let (db, worker) = (
            theirs.clone(),
            Worker::new(process.clone(), QueueConfig::new("orders")),
        );
        worker
            .grace(25 * SECOND)
            .run_until(process.stopping(), move |job| {
                let (db, process) = (db.clone(), process.clone());
                async move {
                    if job.deferrals == 0 {
                        return Err(JobError::defer(SECOND));
                    }
                    if process.fails("gateway") {
                        return Err("the gateway is down".into());
                    }
                    db.write_once(&process, "charge", job.id).await;
                    Ok(())
                }
            })
    });
    run.finish().await?;
    assert_eq!(run.backend().dead_letters("orders"), []);
    assert_eq!(db.count("charge"), orders);
    Ok(())
}

#[test]
#[ignore = "a long search, which .ci/long-searches runs"]
fn a_worker_with_no_supervisor_passes_every_schedule_of_three_mishaps() {
    let explorer = brief().max_mishaps(3).max_runs(usize::MAX);
    let summary = check(explorer, async |run| charge_orders(run, 1).await).unwrap();
    println!("{summary}");
    assert!(summary.exhaustive);
}

#[test]
#[ignore = "a long search, which .ci/long-searches runs"]
fn a_worker_with_several_jobs_passes_every_pair_on_paused_tokio() {
    let explorer = brief().max_runs(usize::MAX);
    let summary = check_on_paused_tokio(explorer, async |run| charge_orders(run, 3).await).unwrap();
    println!("{summary}");
    assert!(summary.exhaustive);
}

#[test]
fn a_worker_passes_a_thorough_search() {
    let explorer = Explorer::thorough().max_runs(usize::MAX);
    let summary = check(explorer, async |run| charge_orders(run, 1).await).unwrap();
    println!("{summary}");
    assert!(summary.exhaustive);
    let explorer = Explorer::thorough()
        .max_mishaps(3)
        .max_runs(twin_runs().max(1_500));
    check_on_paused_tokio(explorer, async |run| charge_orders(run, 3).await).unwrap();
}

#[test]
fn a_worker_finishes_an_interrupted_job_before_a_block_ends() {
    use Mishap::*;
    let others = [
        Refused,
        Unconfirmed,
        HalfDone,
        Cut,
        Stall,
        CutAfter,
        Slow,
        Outage,
        Echo,
    ];
    let explorer = others
        .into_iter()
        .fold(Explorer::thorough(), Explorer::without);
    let mut blocks = 0;
    let summary = check(explorer.max_mishaps(3), async |run| {
        set_up(&run, &["orders"]).await?;
        run.spawn("billing", |process| {
            Worker::new(process, QueueConfig::new("orders")).run(async |_| Ok(()))
        });
        run.backend().wait_drained().await?;
        // A block lasts a minute, and a third interruption costs up to 15 s.
        assert!(run.backend().elapsed() < 20 * SECOND);
        let history = run.backend().history();
        blocks += usize::from(
            history
                .iter()
                .any(|it| it.kind == membroker::EventKind::Faulted),
        );
        Ok(())
    });
    assert!(summary.unwrap().exhaustive && blocks > 0);
}

/// The first job is throttled once, the second can never work, and the third is ordinary.
async fn paced_orders(run: Run) -> Outcome {
    let db = set_up(&run, &["orders"]).await?;
    for payload in ["broken", "ordinary"] {
        run.backend()
            .publish(&Envelope::new("orders", payload), None)
            .await?;
    }
    let theirs = db.clone();
    run.spawn("billing", move |process| {
        let (db, for_hook, in_hook) = (theirs.clone(), theirs.clone(), process.clone());
        let worker = Worker::new(process.clone(), QueueConfig::new("orders"))
            .rate_limit(1, 2 * SECOND)
            .grace(25 * SECOND)
            .on_dead_letter(move |job, _| {
                let (db, process) = (for_hook.clone(), in_hook.clone());
                async move {
                    db.write_once(&process, "alert", format!("alert {}", job.id))
                        .await;
                    Ok(())
                }
            });
        worker.run_until(process.stopping(), move |job| {
            let (db, process) = (db.clone(), process.clone());
            async move {
                if job.payload == "broken" {
                    return Err(JobError::permanent("no such card"));
                }
                if db.insert("has been throttled") {
                    return Err(JobError::throttled(30 * SECOND));
                }
                db.write_once(&process, "charge", job.id).await;
                Ok(())
            }
        })
    });
    run.finish().await?;
    let dead_letters = run.backend().dead_letters("orders");
    assert!(
        !dead_letters.is_empty() && dead_letters.iter().all(|(job, _)| job.payload == "broken")
    );
    assert_eq!(["charge", "alert"].map(|it| db.count(it)), [2, 1]);
    Ok(())
}

#[test]
fn a_worker_with_a_rate_limit_throttling_and_a_hook_passes_a_thorough_search() {
    let explorer = Explorer::thorough().max_runs(twin_runs().max(1_000));
    check(explorer, paced_orders).unwrap();
}

#[test]
#[ignore = "a long search, which .ci/long-searches runs"]
fn a_worker_with_a_rate_limit_throttling_and_a_hook_passes_every_pair() {
    let summary = check(Explorer::thorough().max_runs(usize::MAX), paced_orders).unwrap();
    println!("{summary}");
    assert!(summary.exhaustive);
}
