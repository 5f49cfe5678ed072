//! A whole small service: typed jobs, logs, metrics, a health check, a redrive and a graceful stop.
//!
//! `cargo run --example service --features json,rabbitmq` uses the fake. With `AMQP_URL` set, it
//! uses that broker, and deletes its queue `example.receipts` at the end.

use std::collections::BTreeMap;
use std::error::Error;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use membroker::{
    Admin, Backend, Job, JobError, JobErrorKind, MemoryBackend, QueueConfig, RabbitMqBackend,
    Select, Worker, runtime,
};
use serde::{Deserialize, Serialize};
use tokio::sync::{Notify, oneshot};

const QUEUE: &str = "example.receipts";

#[derive(Serialize, Deserialize)]
struct Receipt {
    order: u32,
    email: String,
}

impl Job for Receipt {
    fn queue() -> QueueConfig {
        QueueConfig::new(QUEUE)
    }
}

/// Stands in for a mail provider. A real one would be given the order as an idempotency key.
#[derive(Default)]
struct Mailer {
    is_down: AtomicBool,
    sent: Notify,
}

impl Mailer {
    async fn send(&self, receipt: Receipt) -> Result<(), &'static str> {
        // The worker's span adds the job's queue, id and attempt to these lines.
        tracing::info!(receipt.order, "sending the receipt");
        if self.is_down.load(SeqCst) {
            return Err("the mail provider is down");
        }
        tracing::info!(to = receipt.email, "sent");
        self.sent.notify_one();
        Ok(())
    }
}

/// Stands in for a metrics library. It counts the handler's runs by their outcome.
#[derive(Default)]
struct Metrics(Mutex<BTreeMap<&'static str, u32>>);

impl Metrics {
    fn count(&self, outcome: Result<(), &JobError>) {
        let label = match outcome.map_err(JobError::kind) {
            Ok(()) => "succeeded",
            Err(JobErrorKind::TimedOut) => "timed out",
            Err(_) => "failed",
        };
        *self.0.lock().unwrap().entry(label).or_default() += 1;
    }
}

async fn work(
    broker: impl Backend,
    mailer: Arc<Mailer>,
    metrics: Arc<Metrics>,
    stop: impl Future<Output = ()>,
) -> membroker::Result<()> {
    let mailer = &*mailer;
    let handler = Receipt::handler(|receipt, _| async move { Ok(mailer.send(receipt).await?) });
    Worker::new(broker, Receipt::queue())
        .max_attempts(3)
        .backoff(|attempt| Duration::from_millis(50) * attempt)
        .timeout(Duration::from_secs(30))
        .on_outcome(move |_job, outcome, _took| metrics.count(outcome))
        // Kubernetes kills a pod 30 s after it has asked it to stop.
        .grace(Duration::from_secs(25))
        .run_until(stop, handler)
        .await
}

/// What `GET /health` would answer. It asks the broker, so it fails during an outage.
async fn health(broker: &impl Admin) -> Result<(), String> {
    match broker.depth(QUEUE).await {
        Err(error) => Err(error.to_string()),
        Ok(depth) if depth.dead_letters > 0 => Err(format!("dead letters: {}", depth.dead_letters)),
        Ok(_) => Ok(()),
    }
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let logs = tracing_subscriber::fmt().with_env_filter("service=info,membroker::worker=info");
    logs.init();
    let broker: Arc<dyn Admin> = match std::env::var("AMQP_URL") {
        Ok(url) => Arc::new(RabbitMqBackend::connect(&url).await?),
        Err(_) => Arc::new(MemoryBackend::builder().strict().build()),
    };
    broker.declare(&[Receipt::queue()]).await?;
    let (mailer, metrics) = (Arc::new(Mailer::default()), Arc::new(Metrics::default()));
    // In production, `tokio::signal` would be what stops it.
    let (stop, stopped) = oneshot::channel::<()>();
    let stopped = async { stopped.await.unwrap_or_default() };
    let worker = tokio::spawn(work(
        broker.clone(),
        mailer.clone(),
        metrics.clone(),
        stopped,
    ));

    mailer.is_down.store(true, SeqCst);
    let email = "ada@example.com".to_owned();
    Receipt { order: 42, email }.enqueue(&broker).await?;
    while health(&broker).await.is_ok() {
        runtime::sleep(Duration::from_millis(50)).await;
    }
    for (job, reason) in broker.list_dead_letters(QUEUE, 10).await? {
        println!("gave up on attempt {}: {reason}", job.attempt);
    }

    mailer.is_down.store(false, SeqCst);
    println!("redriven: {}", broker.redrive(QUEUE, Select::All).await?);
    mailer.sent.notified().await;
    println!("health: {:?}", health(&broker).await);

    drop(stop);
    worker.await??;
    println!("outcomes: {:?}", metrics.0.lock().unwrap());
    broker.delete_queue(QUEUE).await?;
    Ok(broker.close().await?)
}

#[tokio::test]
async fn the_health_check_fails_during_an_outage() -> Result<(), Box<dyn Error>> {
    let broker = MemoryBackend::new();
    health(&broker).await?;
    let _outage = broker.outage();
    assert!(health(&broker).await.is_err());
    Ok(())
}

#[tokio::test]
async fn no_mishap_loses_a_receipt() -> Result<(), Box<dyn Error>> {
    let scenario = async |run: membroker::explore::Run| {
        run.backend().declare(&[Receipt::queue()]).await?;
        let email = "ada@example.com".to_owned();
        Receipt { order: 42, email }.enqueue(run.backend()).await?;
        run.spawn("mailer", |process| {
            let stop = process.stopping();
            work(process, Arc::default(), Arc::default(), stop)
        });
        run.finish().await?;
        assert!(run.backend().stats(QUEUE).succeeded >= 1);
        Ok(())
    };
    membroker::explore::Explorer::thorough()
        .check(scenario)
        .await?;
    Ok(())
}
