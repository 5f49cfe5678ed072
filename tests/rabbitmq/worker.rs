//! `Worker` on RabbitMQ: crashes, deploys and alarms.

#[path = "../common/recovery.rs"]
mod recovery;

use std::process::Stdio;
use std::time::Duration;

use membroker::{Admin, Backend, Envelope, QueueConfig, RabbitMqBackend, Worker};

use self::recovery::*;
use crate::node::{Process, Scratch};
use crate::support::*;

const SLOW_JOBS: usize = 20;
const PATIENCE_FOR_ALL_RESTARTS: Duration = Duration::from_secs(300);

/// Leaves a file in `done` for each job that it finishes.
async fn work(queue: String, done: String) {
    let worker = Worker::new(connect().await, QueueConfig::new(queue).with_prefetch(8));
    let handle = |job: Envelope| {
        let receipt = format!("{done}/{}", payload(&job));
        async move {
            if payload(&job) == "poison" {
                std::process::abort();
            }
            tokio::time::sleep(Duration::from_millis(200)).await;
            Ok(std::fs::write(receipt, "")?)
        }
    };
    worker.run(handle).await.unwrap();
}

#[tokio::test]
#[ignore = "needs RabbitMQ"]
async fn a_job_that_aborts_its_process_is_the_only_dead_letter() {
    if let (Ok(queue), Ok(done)) = (std::env::var("WORK_QUEUE"), std::env::var("WORK_DONE")) {
        return work(queue, done).await;
    }
    let (backend, done, core_dumps) = (connect().await, Scratch::new(), Scratch::new());
    let queue = Queue::declared(&backend).await;
    let mut jobs = Vec::from_iter((0..SLOW_JOBS).map(|n| queue.job(&n.to_string())));
    jobs.insert(4, queue.job("poison"));
    for job in &jobs {
        backend.publish(job, None).await.unwrap();
    }

    let mut command = this_test_again();
    (command
        .env("WORK_QUEUE", &queue.0)
        .env("WORK_DONE", &done.0))
    .current_dir(&core_dumps.0)
    .stdout(Stdio::null());
    let (mut worker, mut aborts) = (Process(command.spawn().unwrap()), 0);
    let supervise = async {
        loop {
            let dead = backend.list_dead_letters(&queue.0, 99).await.unwrap();
            assert!(
                dead.iter().all(|(job, _)| payload(job) == "poison"),
                "{dead:?}"
            );
            if !dead.is_empty() && done.0.read_dir().unwrap().count() == SLOW_JOBS {
                return dead;
            }
            if let Some(status) = worker.0.try_wait().unwrap() {
                assert_eq!(status.code(), None, "it must end by the abort alone");
                aborts += 1;
                worker = Process(command.spawn().unwrap());
            }
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    };
    let dead = tokio::time::timeout(PATIENCE_FOR_ALL_RESTARTS, supervise).await;
    let [(job, reason)] = <[_; 1]>::try_from(dead.unwrap()).unwrap();
    println!("after {aborts} aborts: {reason}");
    assert_eq!((job.id, job.attempt), (jobs[4].id, 1));
    assert!((2..=6).contains(&aborts), "{aborts} aborts");
}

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

mod nodes {
    use super::*;
    use crate::node::Node;

    #[tokio::test]
    #[ignore = "starts RabbitMQ"]
    async fn a_worker_that_starts_after_a_crash_empties_its_queue_during_a_memory_alarm() {
        let node = Node::start("");
        let url = format!("{}?{IMPATIENT}", node.url());
        let config = QueueConfig::new("jobs").with_prefetch(100);
        let broker = RabbitMq { url, config };
        let client = broker.connect().await;
        client.declare(&[broker.config()]).await.unwrap();
        fill(&broker, numbered(500)).await;
        crash_with_running(&broker, 100).await;

        node.control(&["set_vm_memory_high_watermark", "0.000001"]);
        client.declare(&[QueueConfig::new("other")]).await.unwrap();
        let probe = Envelope::new("other", "");
        eventually(async || client.publish(&probe, None).await.is_err()).await;
        work_off(&broker, 500, Duration::from_millis(10)).await;
    }
}
