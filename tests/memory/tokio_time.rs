//! Tokio's virtual time, and how a backend finds and changes runtimes.

use std::thread;
use std::time::Duration;

use membroker::runtime::{Portable, Runtime, Tokio};
use membroker::{Backend, MemoryBackend};
use tokio::runtime::Builder;
use tokio::time::{Instant, advance, timeout};

use crate::support::*;

#[tokio::test(start_paused = true)]
async fn the_line_after_advance_sees_what_came_due() {
    let backend = MemoryBackend::new();
    backend.defer(&job("a"), 30 * SECOND).await.unwrap();
    advance(30 * SECOND - MILLI).await;
    assert_eq!((backend.pending("q"), backend.deferred("q")), (0, 1));
    advance(MILLI).await;
    assert_eq!((backend.pending("q"), backend.deferred("q")), (1, 0));
}

#[tokio::test(start_paused = true)]
async fn one_long_advance_delivers_in_the_same_order_as_short_ones() {
    for steps in [1, 2] {
        let backend = MemoryBackend::new();
        let mut stream = consume(&backend, 1).await;
        let high = job("high").with_priority(9);
        backend.publish(&high, Some(20 * SECOND)).await.unwrap();
        publish_after(&backend, "low", 10 * SECOND).await;
        for _ in 0..steps {
            advance(30 * SECOND / steps).await;
        }
        assert_eq!(marks(&ready(&mut stream)), ["low"]);
        assert_eq!(backend.history()[2].at, 10 * SECOND);
    }
}

#[tokio::test(start_paused = true)]
async fn messages_with_one_deadline_are_all_released_before_any_is_dispatched() {
    let backend = MemoryBackend::new();
    let mut stream = consume(&backend, 1).await;
    publish_after(&backend, "low", SECOND).await;
    let high = job("high").with_priority(9);
    backend.publish(&high, Some(SECOND)).await.unwrap();
    assert_eq!(marks(&[in_time(next(&mut stream)).await]), ["high"]);
}

/// The virtual time that a fresh paused runtime takes to get a delivery.
fn wait_in_a_paused_runtime(backend: &MemoryBackend, delay: Option<Duration>) -> Duration {
    paused_runtime().block_on(in_time(async {
        let start = Instant::now();
        if let Some(delay) = delay {
            publish_after(backend, "a", delay).await;
        }
        next(&mut consume(backend, 1).await).await;
        start.elapsed()
    }))
}

#[test]
fn a_backend_made_outside_any_runtime_adopts_the_one_that_calls_it() {
    let backend = MemoryBackend::new();
    assert_eq!(wait_in_a_paused_runtime(&backend, Some(HOUR)), HOUR);
    assert_eq!(backend.history().last().unwrap().at, HOUR);
}

#[test]
fn a_delay_that_began_in_real_time_moves_to_a_paused_runtime() {
    let backend = MemoryBackend::new();
    block_on(publish_after(&backend, "a", HOUR));
    let waited = wait_in_a_paused_runtime(&backend, None);
    assert!(waited <= HOUR && waited > HOUR / 2, "{waited:?}");
}

#[test]
fn a_delay_keeps_its_remaining_time_when_its_paused_runtime_is_dropped() {
    let backend = MemoryBackend::new();
    paused_runtime().block_on(async {
        publish_after(&backend, "a", 100 * SECOND).await;
        advance(40 * SECOND).await;
    });
    // Real time that must not count.
    thread::sleep(5 * MILLI);
    assert_eq!(wait_in_a_paused_runtime(&backend, None), 60 * SECOND);
}

#[test]
fn real_time_counts_between_two_runtimes_unless_both_are_paused() {
    let real = || Builder::new_current_thread().enable_time().build().unwrap();
    for (first, second) in [
        (real(), real()),
        (paused_runtime(), real()),
        (real(), paused_runtime()),
    ] {
        let backend = MemoryBackend::new();
        first.block_on(publish_after(&backend, "a", HOUR));
        drop(first);
        thread::sleep(20 * MILLI);
        let due_in = second.block_on(async { backend.scheduled("q")[0].due_in });
        assert!(due_in <= HOUR - 20 * MILLI, "{due_in:?}");
    }
}

#[test]
fn a_runtime_with_no_delay_outstanding_gives_way_to_the_next() {
    let backend = MemoryBackend::new();
    let first = paused_runtime();
    first.block_on(async {
        publish_after(&backend, "a", SECOND).await;
        next(&mut consume(&backend, 1).await).await;
        publish_after(&backend, "endless", Duration::MAX).await;
    });
    assert_eq!(wait_in_a_paused_runtime(&backend, Some(HOUR)), HOUR);
    assert_eq!(backend.history().last().unwrap().at, HOUR + SECOND);

    first.block_on(tokio::task::yield_now());
    assert_eq!(first.metrics().num_alive_tasks(), 0, "its timer task ends");
}

#[tokio::test(start_paused = true)]
async fn other_threads_and_runtimes_see_the_paused_time() {
    let backend = MemoryBackend::new();
    let start = Instant::now();
    publish_after(&backend, "a", 5 * MILLI).await;
    thread::sleep(30 * MILLI);

    let other = backend.clone();
    let seen = thread::spawn(move || {
        let runtime = tokio::runtime::Runtime::new().unwrap();
        [
            other.pending("q"),
            runtime.block_on(async { other.pending("q") }),
        ]
    });
    assert_eq!(seen.join().unwrap(), [0, 0]);
    in_time(next(&mut consume(&backend, 1).await)).await;
    assert_eq!(start.elapsed(), 5 * MILLI);

    advance(HOUR).await;
    let elapsed = thread::spawn(move || backend.elapsed()).join().unwrap();
    assert_eq!(elapsed, HOUR + 5 * MILLI);
}

#[test]
fn a_runtime_without_a_time_driver_still_gets_its_delays() {
    let runtime = Builder::new_current_thread().build().unwrap();
    runtime.block_on(in_time(async {
        let backend = MemoryBackend::new();
        let mut stream = consume(&backend, 1).await;
        publish_after(&backend, "a", 20 * MILLI).await;
        next(&mut stream)
            .await
            .retry_after(20 * MILLI)
            .await
            .unwrap();
        assert_eq!(next(&mut stream).await.envelope().attempt, 2);
    }));
}

#[test]
fn a_runtime_that_failed_the_timer_is_not_given_it_again() {
    let runtime = Builder::new_current_thread().build().unwrap();
    runtime.block_on(in_time(async {
        let backend = MemoryBackend::new();
        publish_after(&backend, "a", HOUR).await;
        while runtime.metrics().num_alive_tasks() > 0 {
            tokio::task::yield_now().await;
        }
        publish_after(&backend, "b", HOUR).await;
        assert_eq!(runtime.metrics().num_alive_tasks(), 0);
    }));
}

#[test]
fn delays_end_in_real_time_once_the_runtime_is_gone() {
    for delay_comes_first in [true, false] {
        for choose in [true, false] {
            let runtime = paused_runtime();
            let adapter = Tokio::from(runtime.handle().clone());
            let builder = MemoryBackend::builder();
            let backend = if choose {
                builder.runtime(adapter)
            } else {
                builder
            }
            .build();
            let mut stream = runtime.block_on(consume(&backend, 1));

            let runtime = delay_comes_first.then_some(runtime);
            block_on(publish_after(&backend, "a", 5 * MILLI));
            drop(runtime);
            assert_eq!(marks(&[block_on(next(&mut stream))]), ["a"]);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_chosen_adapter_is_kept_whichever_runtime_calls() {
    let portable = MemoryBackend::builder().runtime(Portable).build();
    let tokio = MemoryBackend::builder().runtime(Tokio::current()).build();
    for backend in [&portable, &tokio] {
        publish_after(backend, "a", HOUR).await;
    }
    advance(HOUR).await;
    assert_eq!((portable.pending("q"), tokio.pending("q")), (0, 1));
}

#[test]
fn the_tokio_adapter_follows_its_runtime_from_outside_it() {
    let runtime = paused_runtime();
    let adapter = Tokio::from(runtime.handle().clone());
    let start = adapter.now();
    runtime.block_on(adapter.sleep(HOUR));
    assert_eq!(adapter.now() - start, HOUR);
    let from_another = paused_runtime().block_on(async { adapter.now() });
    assert_eq!(from_another - start, HOUR);
}

/// Paused tokio jumps to its next timer, if there is one, while this waits.
async fn await_a_thread() {
    futures_timer::Delay::new(10 * MILLI).await;
}

#[tokio::test(start_paused = true)]
async fn advance_on_the_backend_cancels_its_tokio_timer() {
    let (backend, start) = (MemoryBackend::new(), Instant::now());
    publish_after(&backend, "a", HOUR).await;
    tokio::task::yield_now().await;
    backend.advance(HOUR);
    await_a_thread().await;
    assert_eq!((backend.pending("q"), start.elapsed()), (1, Duration::ZERO));
}

#[tokio::test(start_paused = true)]
async fn an_endless_delay_gets_no_timer_for_paused_tokio_to_jump_to() {
    let (backend, start) = (MemoryBackend::new(), Instant::now());
    publish_after(&backend, "a", Duration::MAX).await;
    await_a_thread().await;
    assert_eq!(start.elapsed(), Duration::ZERO);
}

#[tokio::test]
async fn a_time_out_fires_on_one_thread_while_a_worker_always_finds_work() {
    for requeue in [false, true] {
        let backend = MemoryBackend::builder().history_limit(0).build();
        publish(&backend, &["a"]).await;
        let mut stream = consume(&backend, 1).await;
        let spin = async {
            loop {
                let delivery = next(&mut stream).await;
                let settle = if requeue {
                    delivery.requeue()
                } else {
                    delivery.retry_after(Duration::ZERO)
                };
                settle.await.unwrap();
            }
        };
        assert!(timeout(100 * MILLI, spin).await.is_err());
    }
}
