//! One worker, unchanged, on the fake or on RabbitMQ.
//!
//! `cargo run --example either_broker --features rabbitmq` uses the fake. With `AMQP_URL` set, it
//! uses that broker, and leaves an empty queue `example.greetings` there.

use std::sync::Arc;

use membroker::{
    Backend, Envelope, MemoryBackend, Producer, QueueConfig, RabbitMqBackend, Result, Worker,
};
use tokio::sync::Notify;

fn queue() -> QueueConfig {
    QueueConfig::new("example.greetings")
}

/// Fails the first attempt at each greeting, and stops after a goodbye.
async fn greet(backend: impl Backend) -> Result<()> {
    let goodbye = &Notify::new();
    let handler = |job: Envelope| async move {
        if job.attempt == 1 {
            return Err("not listening yet".into());
        }
        println!(
            "attempt {}: {}",
            job.attempt,
            String::from_utf8_lossy(&job.payload)
        );
        if job.payload == "goodbye" {
            goodbye.notify_one();
        }
        Ok(())
    };
    let worker = Worker::new(backend, queue()).backoff(|_| std::time::Duration::from_millis(300));
    worker.run_until(goodbye.notified(), handler).await
}

#[tokio::main]
async fn main() -> Result<()> {
    let backend: Arc<dyn Backend> = match std::env::var("AMQP_URL") {
        Ok(url) => Arc::new(RabbitMqBackend::connect(&url).await?),
        Err(_) => Arc::new(MemoryBackend::builder().strict().build()),
    };
    let greetings = Producer::new(Arc::clone(&backend), queue()).await?;
    greetings.enqueue("hello").await?;
    greetings.enqueue("goodbye").await?;
    greet(Arc::clone(&backend)).await?;
    backend.close().await
}

#[tokio::test]
async fn no_mishap_loses_a_greeting() -> Result<(), Box<dyn std::error::Error>> {
    let scenario = async |run: membroker::explore::Run| {
        Producer::new(run.backend().clone(), queue())
            .await?
            .enqueue("hello")
            .await?;
        run.spawn("greeter", greet);
        run.finish().await?;
        assert!(run.backend().stats(&queue().name).succeeded >= 1);
        Ok(())
    };
    membroker::explore::Explorer::thorough()
        .check(scenario)
        .await?;
    Ok(())
}
