//! For library authors: a job runner of your own, generic over `Backend` and on any executor.
//!
//! Run it with `cargo run --example library --no-default-features`.

use std::error::Error;
use std::time::Duration;

use futures::TryStreamExt;
use membroker::explore::{Explorer, Run};
use membroker::{Backend, Delivery, Envelope, QueueConfig, runtime};

const BACKOFF: [Duration; 2] = [Duration::from_secs(60), Duration::from_secs(3_600)];

/// What the library offers. It returns when the backend is closed.
async fn run_jobs(
    backend: impl Backend,
    queue: QueueConfig,
    handler: fn(&Envelope) -> Result<(), String>,
) -> membroker::Result<()> {
    loop {
        let session = async {
            // The queue's prefetch is what limits the concurrency.
            let jobs = backend.consume(&queue).await?;
            jobs.try_for_each_concurrent(None, |job| settle(job, handler))
                .await
        };
        match session.await {
            // A job whose settle failed either comes again or is done, so it is safe to go on.
            Err(error) if error.is_transient() => runtime::sleep(Duration::from_secs(1)).await,
            Err(membroker::Error::ShutDown) => return Ok(()),
            outcome => return outcome,
        }
    }
}

async fn settle(
    job: Box<dyn Delivery>,
    handler: fn(&Envelope) -> Result<(), String>,
) -> membroker::Result<()> {
    let Err(reason) = handler(job.envelope()) else {
        return job.ack().await;
    };
    match BACKOFF.get(job.envelope().attempt.saturating_sub(1) as usize) {
        Some(&delay) => job.retry_after(delay).await,
        None => job.dead_letter(&reason).await,
    }
}

/// How its author tests it: under every crash, cut and refusal, and every pair of them.
async fn a_hopeless_job_ends_as_a_dead_letter(run: Run) -> Result<(), Box<dyn Error>> {
    let (backend, queue) = (run.backend(), || QueueConfig::new("reports"));
    backend.declare(&[queue()]).await?;
    backend
        .publish(&Envelope::new("reports", "weekly"), None)
        .await?;
    run.spawn("runner", move |process| {
        run_jobs(process, queue(), |_| Err("disk full".into()))
    });
    run.finish().await?;

    let (job, reason) = &backend.dead_letters("reports")[0];
    assert_eq!((job.attempt, reason.as_str()), (3, "disk full"));
    Ok(())
}

fn main() -> Result<(), Box<dyn Error>> {
    let search = Explorer::thorough().check(a_hopeless_job_ends_as_a_dead_letter);
    println!("{}", futures::executor::block_on(search)?);
    Ok(())
}
