//! The cost of a job through `Worker`, beside a bare loop. Both include publishing it.

mod support;

use std::time::Duration;

use futures::StreamExt;
use membroker::{Backend, Envelope, MemoryBackend, QueueConfig, Worker};
use support::{one_thread, time, workload};

fn main() {
    support::main(&[
        workload("bare loop", 100_000, |count| measure(count, bare_loop)),
        workload("worker", 100_000, |count| measure(count, worker)),
    ]);
}

fn measure(count: usize, work: impl AsyncFnOnce(&MemoryBackend, usize)) -> Duration {
    let jobs = Vec::from_iter((0..count).map(|_| Envelope::new("jobs", [0; 64])));
    time(&one_thread(false), async {
        let backend = MemoryBackend::new();
        for job in &jobs {
            backend.publish(job, None).await.unwrap();
        }
        work(&backend, count).await;
        assert_eq!(backend.stats("jobs").succeeded, count);
    })
}

async fn bare_loop(backend: &MemoryBackend, count: usize) {
    let jobs = backend.consume(&QueueConfig::new("jobs")).await.unwrap();
    let mut jobs = jobs.take(count);
    while let Some(job) = jobs.next().await {
        job.unwrap().ack().await.unwrap();
    }
}

async fn worker(backend: &MemoryBackend, _: usize) {
    let worker = Worker::new(backend.clone(), QueueConfig::new("jobs"));
    let idle = async { backend.wait_idle().await.unwrap() };
    worker.run_until(idle, async |_| Ok(())).await.unwrap();
}
