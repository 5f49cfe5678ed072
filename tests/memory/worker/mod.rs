//! `Worker` on a strict backend, in paused time. It meets the explorer in `tests/explore`.

mod broker_crashes;
mod failures;
mod hooks;
mod interruptions;
mod lifecycle;
mod neighbours;
mod observing;
mod outcomes;
mod pacing;
mod process;
mod quirky;
mod recovery;
mod stopping;
mod unruly;

use membroker::{Envelope, EventKind, JobError, MemoryBackend, QueueConfig, Worker, runtime};

use crate::support::*;

fn in_paused<T>(test: impl AsyncFnOnce(MemoryBackend) -> T) -> T {
    block_on(runtime::paused(async {
        let backend = MemoryBackend::builder().strict().survive_panics().build();
        declare(&backend, "q").await;
        test(backend).await
    }))
}

fn worker(backend: &MemoryBackend, prefetch: u16) -> Worker {
    Worker::new(
        backend.connect(),
        QueueConfig::new("q").with_prefetch(prefetch),
    )
}

/// Works until nothing is left.
async fn drain<F>(backend: &MemoryBackend, worker: Worker, handler: impl Fn(Envelope) -> F)
where
    F: Future<Output = Result<(), JobError>>,
{
    let drained = async { backend.wait_drained().await.unwrap() };
    worker.run_until(drained, handler).await.unwrap();
}

/// A handler that succeeds after `length`.
async fn take(length: std::time::Duration) -> Result<(), JobError> {
    runtime::sleep(length).await;
    Ok(())
}

/// A job that has been interrupted `count` times.
fn interrupted(job: Envelope, count: u32) -> Envelope {
    job.with_header("membroker-interruptions", count.to_string())
}

async fn publish_numbered(backend: &MemoryBackend, count: usize) {
    for number in 0..count {
        publish(backend, &[&number.to_string()]).await;
    }
}

fn reasons(backend: &MemoryBackend) -> Vec<String> {
    let dead = backend.dead_letters("q").into_iter();
    dead.map(|(job, reason)| format!("{}: {reason}", text(&job)))
        .collect()
}

fn retry_delays(backend: &MemoryBackend) -> Vec<std::time::Duration> {
    let retries = backend
        .history()
        .into_iter()
        .filter(|e| e.kind == EventKind::Retried);
    retries.filter_map(|event| event.delay).collect()
}
