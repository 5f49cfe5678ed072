//! A retry in real time on async-std.
//!
//! Run it with `cargo run --example async_std --no-default-features --features async-std`.

use std::error::Error;
use std::time::Duration;

use futures::StreamExt;
use membroker::{Backend, DeliveryStream, MemoryBackend, Producer, QueueConfig};

async fn resize_images(mut jobs: DeliveryStream) -> membroker::Result<()> {
    while let Some(delivery) = jobs.next().await {
        let delivery = delivery?;
        match delivery.envelope().attempt {
            1 => delivery.retry_after(Duration::from_millis(200)).await?,
            _ => delivery.ack().await?,
        }
    }
    Ok(())
}

#[async_std::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let backend = MemoryBackend::new();
    let queue = QueueConfig::new("images");
    let images = Producer::new(backend.clone(), queue.clone()).await?;
    let worker = async_std::task::spawn(resize_images(backend.consume(&queue).await?));

    images.enqueue("cat.png").await?;
    backend.wait_drained().await?;
    backend.close().await?;
    worker.await?;
    println!("{backend:#?}");
    Ok(())
}
