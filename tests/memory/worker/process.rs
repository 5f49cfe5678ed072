//! A process that its handlers and hooks can kill, and that is then started again.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::task::Poll;
use std::time::Duration;

use futures::FutureExt;
use futures::future::{LocalBoxFuture, poll_fn};
use membroker::{Backend, Connection, JobError, MemoryBackend, QueueConfig, Worker, runtime};

#[derive(Clone)]
pub struct Process {
    pub connection: Connection,
    is_dead: Arc<AtomicBool>,
}

impl Process {
    pub fn worker(&self, queue: &str) -> Worker {
        Worker::new(self.connection.clone(), QueueConfig::new(queue))
    }

    pub async fn die_after(self, delay: Duration) -> Result<(), JobError> {
        if !delay.is_zero() {
            runtime::sleep(delay).await;
        }
        self.is_dead.store(true, SeqCst);
        self.connection.close().await?;
        std::future::pending().await
    }
}

/// Restarts the workers that `start` makes until nothing is left, and gives the number of deaths.
pub async fn supervise<'a>(
    backend: &MemoryBackend,
    start: impl Fn(Process) -> Vec<LocalBoxFuture<'a, membroker::Result<()>>>,
) -> usize {
    for deaths in 0..100 {
        let process = Process {
            connection: backend.connect(),
            is_dead: Arc::default(),
        };
        let is_dead = || process.is_dead.load(SeqCst);
        let (mut workers, mut drained) = (start(process.clone()), backend.wait_drained().boxed());
        poll_fn(|cx| {
            for worker in &mut workers {
                let polled = worker.poll_unpin(cx);
                if is_dead() {
                    return Poll::Ready(());
                }
                assert!(polled.is_pending(), "a worker ended: {polled:?}");
            }
            drained.poll_unpin(cx).map(Result::unwrap)
        })
        .await;
        if !is_dead() {
            return deaths;
        }
    }
    panic!("the process keeps dying")
}
