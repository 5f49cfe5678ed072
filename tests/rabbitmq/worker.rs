//! `Worker` in a real process, which a job aborts.

use std::process::Stdio;
use std::time::Duration;

use membroker::{Admin, Backend, Envelope, QueueConfig, Worker};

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
    assert!((2..10).contains(&aborts));
}
