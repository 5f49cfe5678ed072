//! A handler with a time-out, and an hour of backoff, in no real time on async-std.
//!
//! Run it with `cargo run --example async_std --no-default-features --features async-std`.

use std::error::Error;
use std::time::Duration;

use membroker::{
    Backend, Envelope, JobError, MemoryBackend, Producer, QueueConfig, Worker, runtime,
};

const MINUTE: Duration = Duration::from_secs(60);

/// `runtime::sleep` and `runtime::timeout` are async-std's in production, and paused in a test.
async fn resize(image: Envelope) -> Result<(), JobError> {
    let download = runtime::sleep(if image.attempt == 1 {
        10 * MINUTE
    } else {
        MINUTE
    });
    runtime::timeout(5 * MINUTE, download).await?;
    Ok(())
}

async fn resize_images(backend: impl Backend) -> membroker::Result<()> {
    let worker = Worker::new(backend, QueueConfig::new("images"));
    worker.backoff(|_| 60 * MINUTE).run(resize).await
}

async fn upload_a_cat(backend: &MemoryBackend) -> membroker::Result<()> {
    let images = Producer::new(backend.clone(), QueueConfig::new("images")).await?;
    images.enqueue("cat.png").await.map(drop)
}

#[async_std::main]
async fn main() -> Result<(), Box<dyn Error>> {
    runtime::paused(async {
        let backend = MemoryBackend::builder().strict().build();
        runtime::spawn(resize_images(backend.clone()));
        upload_a_cat(&backend).await?;
        backend.wait_drained().await?;

        assert_eq!(backend.elapsed(), (5 + 60 + 1) * MINUTE);
        println!("{backend:#?}");
        Ok(())
    })
    .await
}

#[async_std::test]
async fn no_mishap_loses_an_image() -> Result<(), Box<dyn Error>> {
    let scenario = async |run: membroker::explore::Run| {
        upload_a_cat(run.backend()).await?;
        run.spawn("resizer", resize_images);
        run.finish().await?;
        assert!(run.backend().stats("images").succeeded >= 1);
        Ok(())
    };
    membroker::explore::Explorer::thorough()
        .check(scenario)
        .await?;
    Ok(())
}
