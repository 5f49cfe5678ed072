//! Adapters, the timer task's life, and drops in awkward places.

use std::cell::RefCell;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::task::{Context, Wake, Waker};
use std::thread;
use std::time::{Duration, Instant};

use futures::future::BoxFuture;
use futures::{FutureExt, StreamExt};
use membroker::runtime::{Portable, Runtime};
use membroker::{Admin, Backend, Delivery, DeliveryStream, MemoryBackend};

use crate::support::*;

/// Keeps what is spawned, for the test to poll. Its sleeps never end.
#[derive(Clone, Default)]
struct Collector(Arc<Mutex<Vec<BoxFuture<'static, ()>>>>);

impl Runtime for Collector {
    fn now(&self) -> Instant {
        Instant::now()
    }

    fn sleep(&self, _: Duration) -> BoxFuture<'static, ()> {
        Box::pin(std::future::pending())
    }

    fn spawn(&self, task: BoxFuture<'static, ()>) {
        self.0.lock().unwrap().push(task);
    }
}

struct OnWake<F>(F);

impl<F: Fn() + Send + Sync + 'static> Wake for OnWake<F> {
    fn wake(self: Arc<Self>) {
        (self.0)();
    }
}

fn counting_waker() -> (Waker, Arc<AtomicUsize>) {
    let count = Arc::new(AtomicUsize::new(0));
    let counter = Arc::clone(&count);
    let on_wake = OnWake(move || _ = counter.fetch_add(1, SeqCst));
    (Arc::new(on_wake).into(), count)
}

#[test]
fn one_timer_task_starts_at_the_first_delay_and_ends_with_the_last_handle() {
    let tasks = Collector::default();
    let backend = MemoryBackend::builder().runtime(tasks.clone()).build();
    let (stream, delivery) = block_on(take_one(&backend));
    block_on(publish_after(&backend, "endless", Duration::MAX));
    assert_eq!(tasks.0.lock().unwrap().len(), 0);

    for hours in (1..100).rev() {
        block_on(publish_after(&backend, "a", hours * HOUR));
    }
    let mut task = tasks.0.lock().unwrap().pop().unwrap();
    assert_eq!(tasks.0.lock().unwrap().len(), 0);

    let (waker, wakes) = counting_waker();
    let mut cx = Context::from_waker(&waker);
    assert!(task.poll_unpin(&mut cx).is_pending());
    block_on(publish_after(&backend, "later than the alarm", DAY));
    drop((backend, stream));
    assert_eq!(wakes.load(SeqCst), 0);
    drop(delivery);
    assert_eq!(wakes.load(SeqCst), 1);
    assert!(task.poll_unpin(&mut cx).is_ready());
}

#[test]
fn a_manual_clock_starts_no_task_and_moves_only_when_told() {
    let tasks = Collector::default();
    let before = manual().runtime(tasks.clone());
    let after = MemoryBackend::builder()
        .runtime(tasks.clone())
        .manual_clock();
    for backend in [before.build(), after.build()] {
        block_on(publish_after(&backend, "a", MILLI));
        thread::sleep(3 * MILLI);
        assert_eq!(
            (backend.elapsed(), backend.pending("q")),
            (Duration::ZERO, 0)
        );
        backend.advance(MILLI);
        assert_eq!((backend.elapsed(), backend.pending("q")), (MILLI, 1));
    }
    assert_eq!(tasks.0.lock().unwrap().len(), 0);
}

#[test]
fn the_clock_starts_at_the_first_call_and_then_follows_real_time() {
    let backend = MemoryBackend::new();
    thread::sleep(2 * MILLI);
    assert_eq!(backend.elapsed(), Duration::ZERO);
    thread::sleep(2 * MILLI);
    assert!(backend.elapsed() >= 2 * MILLI);
}

fn runs_delays_and_survives_endless_ones(adapter: impl Runtime) {
    let backend = MemoryBackend::builder().runtime(adapter).build();
    block_on(async {
        let mut stream = consume(&backend, 1).await;
        for delay in [
            Duration::MAX,
            Duration::from_secs(u64::MAX / 2),
            29 * 365 * DAY,
        ] {
            publish_after(&backend, "far", delay).await;
            backend.defer(&job("far"), delay).await.unwrap();
            let start = Instant::now();
            publish_after(&backend, "near", 3 * MILLI).await;
            next(&mut stream).await.retry_after(delay).await.unwrap();
            assert!(start.elapsed() >= 3 * MILLI);
            publish(&backend, &["near"]).await;
            next(&mut stream).await.defer_for(delay).await.unwrap();
        }
    });
    assert_eq!(texts(backend.acked("q")), ["near"; 6]);
}

#[test]
fn each_adapter_runs_delays_and_survives_endless_ones() {
    runs_delays_and_survives_endless_ones(Portable);
    #[cfg(feature = "async-std")]
    runs_delays_and_survives_endless_ones(membroker::runtime::AsyncStd);
    #[cfg(feature = "tokio")]
    {
        let runtime = tokio::runtime::Runtime::new().unwrap();
        let adapter = membroker::runtime::Tokio::from(runtime.handle().clone());
        runs_delays_and_survives_endless_ones(adapter);
    }
}

#[test]
fn a_stream_and_a_delivery_can_be_dropped_by_a_thread_locals_destructor() {
    thread_local! {
        static KEPT: RefCell<Option<(DeliveryStream, Box<dyn Delivery>)>> = const { RefCell::new(None) };
    }
    // Destructors run in an order that depends on which thread-local was used first.
    for ours_first in [true, false] {
        let backend = MemoryBackend::new();
        let worker = backend.clone();
        let thread = thread::spawn(move || {
            if ours_first {
                KEPT.set(None);
            }
            KEPT.set(Some(paused_runtime().block_on(take_one(&worker))));
        });
        thread.join().unwrap();
        let stats = backend.stats("q");
        assert_eq!((stats.abandoned, stats.consumers), (1, 0));
    }
}

#[test]
fn a_waker_may_call_back_into_the_backend() {
    let backend = MemoryBackend::new();
    let mut stream = block_on(consume(&backend, 1));
    let seen = Arc::new(AtomicUsize::new(0));
    let (inner, record) = (backend.clone(), Arc::clone(&seen));
    let on_wake = OnWake(move || record.store(inner.stats("q").in_flight, SeqCst));
    let waker = Arc::new(on_wake).into();
    assert!(
        stream
            .poll_next_unpin(&mut Context::from_waker(&waker))
            .is_pending()
    );

    block_on(publish(&backend, &["a"]));
    assert_eq!(seen.load(SeqCst), 1);
}

#[test]
fn a_replaced_waker_may_own_a_delivery() {
    let backend = MemoryBackend::new();
    let (mut stream, delivery) = block_on(take_one(&backend));
    let waker = Arc::new(OnWake(move || _ = delivery.redelivered())).into();
    assert!(
        stream
            .poll_next_unpin(&mut Context::from_waker(&waker))
            .is_pending()
    );
    drop(waker);

    assert!(stream.next().now_or_never().is_none());
    assert_eq!(backend.stats("q").abandoned, 1);
}

#[test]
fn a_wait_is_woken_by_changes_and_not_by_inspection() {
    let backend = manual().wait_timeout(Duration::MAX).build();
    let (waker, wakes) = counting_waker();
    let mut wait = Box::pin(backend.wait_until(|backend| backend.pending("q") > 0));
    assert!(
        wait.poll_unpin(&mut Context::from_waker(&waker))
            .is_pending()
    );

    assert!(backend.history().is_empty());
    assert_eq!(wakes.load(SeqCst), 0);
    block_on(publish(&backend, &["a"]));
    assert_eq!(wakes.load(SeqCst), 1);
}

/// As an executor that has shut down does.
#[test]
fn a_waker_may_drop_the_timer_task_or_a_wait_and_may_then_panic() {
    for panics in [false, true] {
        let timer = Collector::default();
        let backend = MemoryBackend::builder().runtime(timer.clone()).build();
        block_on(publish_after(&backend, "late", DAY));
        timer.spawn(backend.wait_drained().map(drop).boxed());
        for mut task in std::mem::take(&mut *timer.0.lock().unwrap()) {
            let owner = Collector::default();
            let dropper = owner.clone();
            let waker = Waker::from(Arc::new(OnWake(move || {
                dropper.0.lock().unwrap().clear();
                assert!(!panics, "a faulty waker");
            })));
            assert!(
                task.poll_unpin(&mut Context::from_waker(&waker))
                    .is_pending()
            );
            owner.spawn(task);
        }

        block_on(backend.delete_queue("q")).unwrap();
        // Only the fallback's timer can wake this.
        let mut stream = block_on(consume(&backend, 1));
        block_on(publish_after(&backend, "soon", MILLI));
        assert_eq!(block_on(next(&mut stream)).envelope().payload, "soon");
    }
}

#[test]
fn a_waker_that_panics_costs_no_other_stream_its_wake_up_nor_the_backend_its_timer() {
    let backend = MemoryBackend::new();
    let mut streams = [(); 2].map(|()| block_on(consume(&backend, 1)));
    let waker = Arc::new(OnWake(|| panic!("a faulty waker"))).into();
    let mut cx = Context::from_waker(&waker);
    assert!(streams[0].poll_next_unpin(&mut cx).is_pending());

    block_on(async {
        for payload in ["a", "b", "c"] {
            publish_after(&backend, payload, 5 * MILLI).await;
        }
        next(&mut streams[1]).await.ack().await.unwrap();
        next(&mut streams[1])
            .await
            .retry_after(MILLI)
            .await
            .unwrap();
        assert_eq!(next(&mut streams[1]).await.envelope().attempt, 2);
    });
}
