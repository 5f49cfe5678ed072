//! `Worker` on a strict backend, in paused time. It meets the explorer in `tests/explore`.

mod failures;
mod interruptions;
mod lifecycle;
mod outcomes;
mod pacing;
mod quirky;
mod recovery;

use membroker::{Envelope, EventKind, JobError, MemoryBackend, QueueConfig, Worker, runtime};

use crate::support::*;

fn in_paused<T>(test: impl AsyncFnOnce(MemoryBackend) -> T) -> T {
    block_on(runtime::paused(async {
        let backend = MemoryBackend::builder().strict().build();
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
