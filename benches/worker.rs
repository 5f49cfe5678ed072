//! The cost of a job through `Worker`, beside a bare loop. Both include publishing it.

mod support;

use std::cell::Cell;
use std::time::Duration;

use futures::{FutureExt, StreamExt};
use membroker::{Backend, Envelope, MemoryBackend, QueueConfig, Worker};
use support::{one_thread, time, workload};
use tokio::sync::oneshot;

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

async fn worker(backend: &MemoryBackend, count: usize) {
    let (handled, (stop, stopped)) = (Cell::new(0), oneshot::channel::<()>());
    let stop = Cell::new(Some(stop));
    let handler = |_| {
        if handled.replace(handled.get() + 1) == count - 1 {
            stop.take();
        }
        async { Ok(()) }
    };
    let worker = Worker::new(backend.clone(), QueueConfig::new("jobs"));
    worker.run_until(stopped.map(drop), handler).await.unwrap();
}
