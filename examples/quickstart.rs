//! A webhook sender: a success, a retry with backoff, a rate limit, and a dead letter.
//!
//! Run it with `cargo run --example quickstart`. The clock is paused, so the delays take no time.
//! To watch the broker's events live, add `--features tracing` and set `RUST_LOG=membroker=debug`.

use std::error::Error;
use std::time::Duration;

use membroker::{Backend, Envelope, JobError, MemoryBackend, Producer, QueueConfig, Worker};

fn queue() -> QueueConfig {
    QueueConfig::new("webhooks").with_prefetch(1)
}

/// Stands in for the HTTP call, and gives its status.
fn post(job: &Envelope) -> u16 {
    match &job.payload[..] {
        b"/flaky" if job.attempt < 3 => 500,
        b"/broken" => 500,
        b"/limited" if job.deferrals == 0 => 429,
        _ => 200,
    }
}

/// Nothing here knows that the broker is a fake.
async fn send_webhooks(backend: impl Backend) -> membroker::Result<()> {
    let worker = Worker::new(backend, queue()).max_attempts(3);
    let handler = |job| async move {
        match post(&job) {
            200 => Ok(()),
            // The job is not at fault, so this spends no attempt, and it comes back first.
            429 => Err(JobError::defer(Duration::from_secs(30))),
            status => Err(format!("HTTP {status}").into()),
        }
    };
    worker.run(handler).await
}

#[tokio::main(flavor = "current_thread", start_paused = true)]
async fn main() -> Result<(), Box<dyn Error>> {
    tracing_subscriber::fmt::init();
    let backend = MemoryBackend::builder().strict().build();
    let webhooks = Producer::new(backend.clone(), queue()).await?;
    let worker = tokio::spawn(send_webhooks(backend.clone()));

    // A backlog, which comes due at the same moment as the rate limit ends.
    for path in ["/backlog/1", "/backlog/2"] {
        webhooks
            .enqueue_after(path, Duration::from_secs(30))
            .await?;
    }
    for path in ["/healthy", "/flaky", "/limited", "/broken"] {
        webhooks.enqueue(path).await?;
    }
    backend.wait_drained().await?;
    backend.close().await?;
    worker.await??;

    for event in backend.history() {
        println!("{event}");
    }
    println!("\nAfter {:?} on the broker's clock:", backend.elapsed());
    for job in backend.succeeded("webhooks") {
        let path = String::from_utf8_lossy(&job.payload);
        println!(
            "  sent  {path:10}  attempt {}, deferrals {}",
            job.attempt, job.deferrals
        );
    }
    for (job, reason) in backend.dead_letters("webhooks") {
        println!(
            "  dead  {:10}  {reason}",
            String::from_utf8_lossy(&job.payload)
        );
    }
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn no_mishap_loses_a_webhook() -> Result<(), Box<dyn Error>> {
    let scenario = async |run: membroker::explore::Run| {
        Producer::new(run.backend().clone(), queue())
            .await?
            .enqueue("/limited")
            .await?;
        run.spawn("sender", send_webhooks);
        run.finish().await?;
        assert!(run.backend().stats("webhooks").succeeded >= 1);
        Ok(())
    };
    membroker::explore::Explorer::thorough()
        .check(scenario)
        .await?;
    Ok(())
}
