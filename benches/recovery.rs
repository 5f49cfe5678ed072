//! How long a worker on RabbitMQ takes to get over a crash, beside the same work afresh.
//!
//! It uses the broker at `AMQP_URL`, or else at 127.0.0.1:5672.

#[path = "../tests/common/recovery.rs"]
#[expect(dead_code, reason = "the tests use the rest")]
mod recovery;

use std::time::{Duration, Instant};

use membroker::{Admin, Backend, QueueConfig, RabbitMqBackend, Uuid};
use recovery::*;

const JOBS: usize = 5_000;
const JOB_LENGTH: Duration = Duration::from_millis(500);

struct RabbitMq(QueueConfig);

impl Broker for RabbitMq {
    type Client = RabbitMqBackend;

    async fn connect(&self) -> RabbitMqBackend {
        let url = std::env::var("AMQP_URL").unwrap_or_else(|_| "amqp://127.0.0.1:5672".into());
        RabbitMqBackend::connect(&url).await.unwrap()
    }

    fn config(&self) -> QueueConfig {
        self.0.clone()
    }
}

/// Times `work` on a queue of its own, after `prepare`.
async fn measure(name: &str, prepare: impl AsyncFn(&RabbitMq), work: impl AsyncFn(&RabbitMq)) {
    let config = QueueConfig::new(format!("bench.{}", Uuid::new_v4())).with_prefetch(0);
    let broker = RabbitMq(config);
    let admin = broker.connect().await;
    admin.declare(&[broker.config()]).await.unwrap();
    prepare(&broker).await;
    let start = Instant::now();
    work(&broker).await;
    println!("{name:44} {:>6.2} s", start.elapsed().as_secs_f64());
    admin.delete_queue(&broker.0.name).await.unwrap();
}

#[tokio::main]
async fn main() {
    let publish = async |broker: &RabbitMq| fill(broker, numbered(JOBS)).await;
    let work = async |broker: &RabbitMq| work_off(broker, JOBS, JOB_LENGTH).await;
    let afresh = async |broker: &RabbitMq| {
        publish(broker).await;
        work(broker).await;
    };
    measure("publish and work afresh", async |_| (), afresh).await;
    for crashes in [1, 2] {
        let crash = async |broker: &RabbitMq| {
            publish(broker).await;
            for _ in 0..crashes {
                crash_with_running(broker, JOBS).await;
            }
        };
        measure(&format!("work after {crashes} crashes"), crash, work).await;
    }
}
