//! Work that goes on while a test looks at the pages.

use std::thread::{self, JoinHandle};
use std::time::Duration;

use futures::executor::block_on;
use futures::future::{AbortHandle, abortable, join};
use membroker::{Backend, Envelope, MemoryBackend, QueueConfig, Worker, runtime};

/// Runs a future on a thread of its own, until it is dropped.
pub struct Background {
    abort: AbortHandle,
    thread: Option<JoinHandle<()>>,
}

impl Background {
    pub fn run(work: impl Future + Send + 'static) -> Self {
        let (work, abort) = abortable(work);
        let thread = Some(thread::spawn(|| drop(block_on(work))));
        Self { abort, thread }
    }

    /// Jobs keep arriving on the queue.
    pub fn arrivals(backend: &MemoryBackend, queue: &'static str) -> Self {
        Self::run(arrive(backend.clone(), queue))
    }

    /// Jobs keep arriving on the queue `healthy`, and succeed.
    pub fn traffic(backend: &MemoryBackend) -> Self {
        let worker = Worker::new(backend.clone(), QueueConfig::new("healthy"));
        let work = worker.run(async |_| Ok(()));
        Self::run(join(work, arrive(backend.clone(), "healthy")))
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        self.abort.abort();
        let ended = self.thread.take().unwrap().join();
        assert!(ended.is_ok() || thread::panicking());
    }
}

async fn arrive(backend: MemoryBackend, queue: &str) {
    // No search is meant to find these, so their ids are not left to chance.
    for number in 0.. {
        let job = Envelope::new(queue, "-").with_id(membroker::Uuid::from_u128(u128::MAX - number));
        let _refused_in_an_outage = backend.publish(&job, None).await;
        runtime::sleep(Duration::from_millis(20)).await;
    }
}
