//! `Worker` on a strict backend, in paused time. It meets the explorer in `tests/explore`.

mod broker_crashes;
mod failures;
mod fleet;
mod hooks;
mod interruptions;
mod lifecycle;
mod long_runs;
mod observing;
mod outcomes;
mod pacing;
mod process;
mod quirky;
mod recovery;
mod stopping;
mod trouble;
mod unruly;

use std::future::poll_fn;
use std::pin::pin;
use std::task::Poll;

use membroker::{
    Envelope, EventKind, JobError, MemoryBackend, MemoryBackendBuilder, QueueConfig, Worker,
    runtime,
};

use crate::support::*;

fn in_paused<T>(test: impl AsyncFnOnce(MemoryBackend) -> T) -> T {
    in_paused_on(MemoryBackend::builder(), test)
}

/// For handlers and hooks that panic on purpose.
fn in_paused_with_panics(test: impl AsyncFnOnce(MemoryBackend)) {
    in_paused_on(MemoryBackend::builder().survive_panics(), test);
}

fn in_paused_on<T>(builder: MemoryBackendBuilder, test: impl AsyncFnOnce(MemoryBackend) -> T) -> T {
    block_on(runtime::paused(async {
        let backend = builder.strict().build();
        declare(&backend, "q").await;
        test(backend).await
    }))
}

/// Drops `work` after that many polls, and says whether it had ended.
async fn ends_within(mut polls: usize, work: impl Future) -> bool {
    let mut work = pin!(work);
    poll_fn(|cx| {
        polls -= 1;
        match work.as_mut().poll(cx) {
            Poll::Pending if polls > 0 => Poll::Pending,
            polled => Poll::Ready(polled.is_ready()),
        }
    })
    .await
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
