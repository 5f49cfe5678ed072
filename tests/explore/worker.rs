use membroker::explore::{Explorer, Run};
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
        worker.run(move |job| {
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
fn a_worker_with_no_supervisor_passes_every_schedule_of_three_mishaps() {
    let explorer = Explorer::new().max_mishaps(3).max_runs(usize::MAX);
    let summary = check(explorer, async |run| charge_orders(run, 1).await).unwrap();
    println!("{summary}");
    assert!(summary.exhaustive);
}

#[test]
fn a_worker_with_several_jobs_passes_every_pair_on_paused_tokio() {
    let explorer = Explorer::new().max_runs(usize::MAX);
    let summary = check_on_paused_tokio(explorer, async |run| charge_orders(run, 3).await).unwrap();
    println!("{summary}");
    assert!(summary.exhaustive);
}
