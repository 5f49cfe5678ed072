//! A program that `upgrade.rs` builds against each earlier release. It is no module of these tests.

use std::time::Duration;

use futures::StreamExt;
use membroker::{Backend, Envelope, QueueConfig, RabbitMqBackend, Result};

async fn run(uri: &str, command: &str) -> Result<()> {
    let (backend, queue) = (
        RabbitMqBackend::connect(uri).await?,
        QueueConfig::new("jobs"),
    );
    backend.declare(std::slice::from_ref(&queue)).await?;
    match command {
        "send" => {
            let job = Envelope::new("jobs", "old").with_priority(3);
            let job = job.with_header("x-trace", "t").with_header("tenant", "7");
            backend.defer(&job, Duration::from_millis(1_500)).await?;
            println!("{job:?}");
        }
        "list" => println!("{:?}", backend.dead_letters("jobs").await?),
        settle => {
            let delivery = backend.consume(&queue).await?.next().await.unwrap()?;
            println!("{:?}", delivery.envelope());
            match settle {
                "retry" => delivery.retry_after(Duration::from_millis(300)).await?,
                _ => delivery.dead_letter("old reason").await?,
            }
        }
    }
    backend.close().await
}

fn main() -> Result<()> {
    let arguments = Vec::from_iter(std::env::args());
    futures::executor::block_on(run(&arguments[1], &arguments[2]))
}
