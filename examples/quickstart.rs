//! A webhook sender: a success, a retry with backoff, a rate limit, and a dead letter.
//!
//! Run it with `cargo run --example quickstart`. The clock is manual, so the delays take no time.
//! To watch the broker's events live, add `--features tracing` and set `RUST_LOG=membroker=debug`.

use std::error::Error;
use std::time::Duration;

use futures::StreamExt;
use membroker::{Backend, DeliveryStream, Envelope, MemoryBackend, Producer, QueueConfig};

const MAX_ATTEMPTS: u32 = 3;

enum Response {
    Ok,
    ServerError,
    TooManyRequests { retry_after: Duration },
}

/// Stands in for the HTTP call.
fn post(job: &Envelope) -> Response {
    match &job.payload[..] {
        b"/flaky" if job.attempt < 3 => Response::ServerError,
        b"/broken" => Response::ServerError,
        b"/limited" if job.deferrals == 0 => Response::TooManyRequests {
            retry_after: Duration::from_secs(30),
        },
        _ => Response::Ok,
    }
}

/// The worker. Nothing in it knows that the broker is a fake.
async fn send_webhooks(mut jobs: DeliveryStream) -> membroker::Result<()> {
    while let Some(delivery) = jobs.next().await {
        let delivery = delivery?;
        let attempt = delivery.envelope().attempt;
        match post(delivery.envelope()) {
            Response::Ok => delivery.ack().await?,
            // The job is not at fault, so this spends no attempt, and it comes back first.
            Response::TooManyRequests { retry_after } => delivery.defer_for(retry_after).await?,
            Response::ServerError if attempt < MAX_ATTEMPTS => {
                delivery
                    .retry_after(Duration::from_secs(1 << attempt))
                    .await?;
            }
            Response::ServerError => delivery.dead_letter("HTTP 500 on every attempt").await?,
        }
    }
    Ok(())
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn Error>> {
    tracing_subscriber::fmt::init();
    let backend = MemoryBackend::builder().manual_clock().build();
    let queue = QueueConfig::new("webhooks").with_prefetch(1);
    let webhooks = Producer::new(backend.clone(), queue.clone()).await?;
    let worker = tokio::spawn(send_webhooks(backend.consume(&queue).await?));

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
