//! A worker that `upgrade.rs` builds against an earlier release. It is no module of these tests.

use std::time::Duration;

use membroker::{Envelope, QueueConfig, RabbitMqBackend, Result, Worker, runtime};

fn main() -> Result<()> {
    let uri = std::env::args().nth(1).unwrap();
    let handler = async |job: Envelope| {
        if job.payload == "poison" {
            std::process::exit(1);
        }
        runtime::sleep(Duration::from_millis(20)).await;
        if job.attempt == 1 {
            Err("old")?
        } else {
            Ok(())
        }
    };
    futures::executor::block_on(async {
        let backend = RabbitMqBackend::connect(&uri).await?;
        Worker::new(backend, QueueConfig::new("jobs"))
            .run(handler)
            .await
    })
}
