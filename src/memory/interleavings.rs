//! Shuttle runs each of these under many schedules. In the library's unit tests the backend's lock
//! is shuttle's, so tasks can change places at every lock and unlock.

use std::cell::Cell;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use futures::StreamExt;
use futures::future::BoxFuture;
use shuttle::future::{block_on, spawn};

use super::timing::{Locator, Timing};
use crate::runtime::Runtime;
use crate::runtime::ambient::{Reading, RuntimeId};
use crate::support::sync::interleave;
use crate::{
    Backend, Envelope, Error, EventKind, MemoryBackend, MemoryBackendBuilder, QueueConfig,
};

const MINUTE: Duration = Duration::from_secs(60);

/// A sleep of up to an hour ends when it is next scheduled, and moves the clock. A longer one never
/// ends, so a timer that fails to re-arm shows as a deadlock.
struct Scheduled(Arc<Mutex<Instant>>);

impl Runtime for Scheduled {
    fn now(&self) -> Instant {
        *self.0.lock().unwrap()
    }

    fn sleep(&self, duration: Duration) -> BoxFuture<'static, ()> {
        if duration > 60 * MINUTE {
            return Box::pin(std::future::pending());
        }
        let (clock, end) = (Arc::clone(&self.0), self.now() + duration);
        Box::pin(async move {
            shuttle::future::yield_now().await;
            *clock.lock().unwrap() = end;
        })
    }

    fn spawn(&self, task: BoxFuture<'static, ()>) {
        // On a thread, which shuttle requires to finish: the task must end with its backend.
        shuttle::thread::spawn(|| block_on(task));
    }
}

impl Scheduled {
    fn new() -> Self {
        Self(Arc::new(Mutex::new(Instant::now())))
    }
}

/// A runtime that has shut down: its clock stands still, and it drops what is spawned on it.
struct Dead(Instant);

impl Runtime for Dead {
    fn now(&self) -> Instant {
        self.0
    }

    fn sleep(&self, _: Duration) -> BoxFuture<'static, ()> {
        Box::pin(std::future::pending())
    }

    fn spawn(&self, task: BoxFuture<'static, ()>) {
        shuttle::thread::spawn(|| drop(task));
    }
}

shuttle::thread_local! {
    /// Which of the `Runtimes` the task is in.
    static CURRENT: Cell<usize> = Cell::new(0);
}

/// The first is the fallback.
struct Runtimes(Vec<Arc<dyn Runtime>>);

impl Locator for Runtimes {
    fn read(&self) -> Reading {
        let runtime = match CURRENT.with(Cell::get) {
            0 => RuntimeId::Fallback,
            index => RuntimeId::Own(index as u64),
        };
        let now = self.adapter().now();
        Reading { runtime, now }
    }

    fn adapter(&self) -> Arc<dyn Runtime> {
        Arc::clone(&self.0[CURRENT.with(Cell::get)])
    }

    fn fallback(&self) -> Arc<dyn Runtime> {
        Arc::clone(&self.0[0])
    }
}

fn builder() -> MemoryBackendBuilder {
    let builder = MemoryBackend::builder()
        .runtime(Scheduled::new())
        .requeue_on_drop();
    builder.wait_timeout(Duration::MAX)
}

async fn publish(backend: MemoryBackend, delay: Option<Duration>) {
    let job = Envelope::new("q", "");
    backend.publish(&job, delay).await.unwrap();
}

/// Retries each job once, reconnects when it must, and returns when the backend is closed.
async fn work(backend: MemoryBackend) {
    let queue = QueueConfig::new("q").with_prefetch(1);
    while !backend.is_closed() {
        let Ok(mut jobs) = backend.consume(&queue).await else {
            shuttle::future::yield_now().await;
            continue;
        };
        while let Some(Ok(job)) = jobs.next().await {
            let outcome = match job.envelope().attempt {
                1 => job.retry_after(MINUTE).await,
                _ => job.ack().await,
            };
            assert!(matches!(outcome, Ok(()) | Err(Error::Disconnected)));
        }
    }
}

async fn drain_two_jobs(backend: MemoryBackend, disturb: fn(&MemoryBackend)) {
    let workers = [(); 2].map(|()| spawn(work(backend.clone())));
    publish(backend.clone(), None).await;
    publish(backend.clone(), Some(MINUTE)).await;
    let disturbed = backend.clone();
    let disturbance = spawn(async move { disturb(&disturbed) });

    backend.wait_drained().await.unwrap();
    assert_eq!(backend.stats("q").succeeded, 2);
    disturbance.await.unwrap();
    backend.close().await.unwrap();
    for worker in workers {
        worker.await.unwrap();
    }
}

#[test]
fn an_earlier_deadline_always_re_arms_the_timer() {
    interleave(|| async {
        let backend = builder().build();
        let mut jobs = backend.consume(&QueueConfig::new("q")).await.unwrap();
        let late = spawn(publish(backend.clone(), Some(600 * MINUTE)));
        let early = spawn(publish(backend.clone(), Some(MINUTE)));
        jobs.next().await.unwrap().unwrap().ack().await.unwrap();
        late.await.unwrap();
        early.await.unwrap();
        assert_eq!(backend.stats("q").delayed, 1);
    });
}

#[test]
fn advance_always_re_arms_the_timer() {
    interleave(|| async {
        let backend = builder().build();
        publish(backend.clone(), Some(600 * MINUTE)).await;
        let other = backend.clone();
        let advance = spawn(async move { other.advance(599 * MINUTE) });
        backend.wait_until(|b| b.pending("q") == 1).await.unwrap();
        advance.await.unwrap();
    });
}

#[test]
fn a_drain_ends_with_every_job_done_whenever_the_connection_is_cut() {
    interleave(|| drain_two_jobs(builder().build(), |backend| drop(backend.outage())));
}

#[test]
fn a_drain_on_a_manual_clock_ends_with_every_job_done_whenever_a_stream_is_dropped() {
    interleave(|| {
        drain_two_jobs(builder().manual_clock().build(), |backend| {
            drop(block_on(backend.consume(&QueueConfig::new("q"))));
        })
    });
}

#[test]
fn every_delay_ends_and_none_early_however_the_runtime_changes() {
    interleave(|| async {
        let mut builder = builder();
        builder.timing = Timing::Chosen(Arc::new(Runtimes(vec![
            Arc::new(Scheduled::new()),
            Arc::new(Scheduled::new()),
            Arc::new(Dead(Instant::now())),
        ])));
        let backend = builder.build();
        let publishers = [0, 1, 2].map(|runtime| {
            let backend = backend.clone();
            spawn(async move {
                CURRENT.with(|current| current.set(runtime));
                publish(backend, Some(MINUTE)).await;
            })
        });
        for publisher in publishers {
            publisher.await.unwrap();
        }
        backend.wait_until(|b| b.pending("q") == 3).await.unwrap();

        let history = backend.history();
        let times = |kind| history.iter().filter(move |e| e.kind == kind).map(|e| e.at);
        let due = times(EventKind::Published).map(|at| at + MINUTE);
        assert!(due.eq(times(EventKind::Released)), "{backend:#?}");
    });
}

#[test]
fn close_always_wakes_a_waiting_stream() {
    interleave(|| async {
        let backend = builder().build();
        let mut jobs = backend.consume(&QueueConfig::new("q")).await.unwrap();
        let closer = spawn(async move { backend.close().await.unwrap() });
        assert!(jobs.next().await.is_none());
        closer.await.unwrap();
    });
}
