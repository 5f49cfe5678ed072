//! One worker, unchanged, on the fake or on RabbitMQ.
//!
//! `cargo run --example either_broker --features rabbitmq` uses the fake. With `AMQP_URL` set, it
//! uses that broker, and leaves an empty queue `example.greetings` there.

use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use membroker::{Backend, Error, MemoryBackend, Producer, QueueConfig, RabbitMqBackend, Result};

/// Works until the backend is closed, and outlives a lost connection.
async fn worker(backend: &dyn Backend, queue: &QueueConfig) -> Result<()> {
    loop {
        match session(backend, queue).await {
            Err(Error::Disconnected) => tokio::time::sleep(Duration::from_secs(1)).await,
            Err(Error::ShutDown) => return Ok(()),
            outcome => return outcome,
        }
    }
}

async fn session(backend: &dyn Backend, queue: &QueueConfig) -> Result<()> {
    let mut jobs = backend.consume(queue).await?;
    while let Some(delivery) = jobs.next().await {
        let delivery = delivery?;
        let job = delivery.envelope().clone();
        println!(
            "attempt {}: {}",
            job.attempt,
            String::from_utf8_lossy(&job.payload)
        );
        if job.attempt == 1 {
            delivery.retry_after(Duration::from_millis(300)).await?;
            continue;
        }
        delivery.ack().await?;
        if job.payload == "goodbye" {
            backend.close().await?;
        }
    }
    Ok(())
}

#[tokio::main]
async fn main() -> Result<()> {
    let backend: Arc<dyn Backend> = match std::env::var("AMQP_URL") {
        Ok(url) => Arc::new(RabbitMqBackend::connect(&url).await?),
        Err(_) => Arc::new(MemoryBackend::builder().strict().build()),
    };
    let queue = QueueConfig::new("example.greetings");
    let greetings = Producer::new(Arc::clone(&backend), queue.clone()).await?;
    greetings.enqueue("hello").await?;
    greetings.enqueue("goodbye").await?;
    worker(&backend, &queue).await
}
