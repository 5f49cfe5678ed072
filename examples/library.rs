//! For library authors: a job runner that is generic over `Backend` and names no executor.
//!
//! Run it with `cargo run --example library --no-default-features`.

use std::error::Error;
use std::time::Duration;

use futures::TryStreamExt;
use futures::future::join;
use membroker::{Backend, Envelope, MemoryBackend, QueueConfig};

/// What the library offers. It returns when the backend is closed.
async fn run_jobs(
    backend: &impl Backend,
    queue: &QueueConfig,
    backoff: &[Duration],
    handler: impl AsyncFn(&Envelope) -> Result<(), String>,
) -> membroker::Result<()> {
    let jobs = backend.consume(queue).await?;
    // The queue's prefetch is what limits the concurrency.
    jobs.try_for_each_concurrent(None, async |delivery| {
        let Err(reason) = handler(delivery.envelope()).await else {
            return delivery.ack().await;
        };
        match backoff.get(delivery.envelope().attempt.saturating_sub(1) as usize) {
            Some(&delay) => delivery.retry_after(delay).await,
            None => delivery.dead_letter(&reason).await,
        }
    })
    .await
}

/// How its author tests it.
fn main() -> Result<(), Box<dyn Error>> {
    futures::executor::block_on(async {
        let backend = MemoryBackend::builder().strict().manual_clock().build();
        let queue = QueueConfig::new("reports");
        backend.declare(std::slice::from_ref(&queue)).await?;
        backend
            .publish(&Envelope::new("reports", "weekly"), None)
            .await?;

        let backoff = [60, 3_600].map(Duration::from_secs);
        let runner = run_jobs(
            &backend,
            &queue,
            &backoff,
            async |_| Err("disk full".into()),
        );
        let drain_and_close = async {
            let drained = backend.wait_drained().await;
            backend.close().await?;
            Ok::<_, Box<dyn Error>>(drained?)
        };
        let (ran, drained) = join(runner, drain_and_close).await;
        ran?;
        drained?;

        assert_eq!(backend.elapsed(), backoff.iter().sum());
        assert_eq!(backend.dead_letters("reports")[0].1, "disk full");
        println!("{backend:#?}");
        Ok(())
    })
}
