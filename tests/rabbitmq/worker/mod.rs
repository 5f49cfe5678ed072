//! `Worker` on RabbitMQ: crashes, deploys and alarms.

mod aborts;
mod connection;
mod long;
mod nodes;
#[path = "../../common/recovery.rs"]
mod recovery;

use membroker::{QueueConfig, RabbitMqBackend};

use self::recovery::*;
use crate::support::*;

struct RabbitMq {
    url: String,
    config: QueueConfig,
}

impl Broker for RabbitMq {
    type Client = RabbitMqBackend;

    async fn connect(&self) -> RabbitMqBackend {
        RabbitMqBackend::connect(&self.url).await.unwrap()
    }

    fn config(&self) -> QueueConfig {
        self.config.clone()
    }
}

async fn on_a_new_queue(test: impl AsyncFnOnce(&RabbitMq)) {
    let queue = Queue::declared(&connect().await).await;
    let (url, config) = (url(), queue.config().with_prefetch(0));
    test(&RabbitMq { url, config }).await;
}

#[tokio::test]
#[ignore = "needs RabbitMQ"]
async fn a_thousand_jobs_run_side_by_side_again_after_one_crash_and_after_two() {
    on_a_new_queue(async |broker| {
        fill(broker, numbered(1_000)).await;
        for _ in 0..3 {
            crash_with_running(broker, 1_000).await;
        }
    })
    .await;
}

#[tokio::test]
#[ignore = "needs RabbitMQ"]
async fn a_poison_job_among_hundreds_is_the_only_dead_letter_with_one_worker_or_three() {
    for workers in [1, 3] {
        on_a_new_queue(async |broker| poison_is_the_only_dead_letter(broker, 300, workers).await)
            .await;
    }
}

#[tokio::test]
#[ignore = "needs RabbitMQ"]
async fn deploys_with_a_grace_period_cost_a_job_nothing() {
    on_a_new_queue(async |broker| deploys_cost_nothing(broker, 8, 7).await).await;
}
