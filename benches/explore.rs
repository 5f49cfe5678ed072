//! The cost of one run of the explorer, on three stages with one job, and of a whole search.

mod support;

use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures::StreamExt;
use membroker::explore::{Explorer, Process, Run, try_effect};
use membroker::{Backend, Envelope, QueueConfig, Worker};
use support::{one_thread, time, workload};

const STAGES: [&str; 3] = ["orders", "charges", "emails"];

fn main() {
    support::main(&[
        workload("on runtime::paused", 10_000, |runs| search(runs, false)),
        workload("on paused tokio", 10_000, |runs| search(runs, true)),
        workload("a whole search", 1, |_| thorough_search()),
    ]);
}

fn search(runs: usize, is_paused: bool) -> Duration {
    let explorer = Explorer::thorough().max_mishaps(3).max_runs(runs);
    time(&one_thread(is_paused), async {
        assert_eq!(explorer.check(pipeline).await.unwrap().runs, runs);
    })
}

/// One worker, one job and one `try_effect`.
fn thorough_search() -> Duration {
    let search = Explorer::thorough().check(async |run| {
        run.backend().declare(&[QueueConfig::new("orders")]).await?;
        run.backend()
            .publish(&Envelope::new("orders", "42"), None)
            .await?;
        run.spawn("billing", |process| {
            let charge =
                async |_| Ok(try_effect("charge", async { std::io::Result::Ok(()) }).await?);
            Worker::new(process, QueueConfig::new("orders")).run(charge)
        });
        run.finish().await?;
        assert_eq!(run.backend().stats("orders").dead_lettered, 0);
        Ok(())
    });
    time(&one_thread(true), async {
        assert!(search.await.unwrap().exhaustive)
    })
}

async fn pipeline(run: Run) -> Result<(), Box<dyn std::error::Error>> {
    run.backend().declare(&STAGES.map(QueueConfig::new)).await?;
    run.backend()
        .publish(&Envelope::new(STAGES[0], "42"), None)
        .await?;
    let done = Arc::new(Mutex::new([false; 3]));
    for (number, name) in STAGES.into_iter().enumerate() {
        let done = Arc::clone(&done);
        run.supervise(name, move |process| {
            stage(process, number, Arc::clone(&done))
        });
    }
    run.finish().await?;
    assert_eq!(*done.lock().unwrap(), [true; 3]);
    Ok(())
}

async fn stage(
    process: Process,
    number: usize,
    done: Arc<Mutex<[bool; 3]>>,
) -> membroker::Result<()> {
    let mut jobs = process.consume(&QueueConfig::new(STAGES[number])).await?;
    while let Some(job) = jobs.next().await {
        let job = job?;
        process.step("work").await;
        done.lock().unwrap()[number] = true;
        if let Some(&next) = STAGES.get(number + 1) {
            let follow_up = Envelope::new(next, "42").with_id(job.envelope().derive_id(next));
            process.publish(&follow_up, None).await?;
        }
        job.ack().await?;
    }
    Ok(())
}
