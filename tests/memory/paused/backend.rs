//! A backend inside `paused`.

use std::sync::Arc;
use std::time::Duration;

use membroker::runtime::{Portable, Runtime, paused, sleep, spawn, timeout};
use membroker::{Backend, Envelope, MemoryBackend};

use super::{Log, on_each_executor};
use crate::support::*;

fn start_ticker(log: Log) {
    spawn(async move {
        loop {
            sleep(MINUTE).await;
            log.add("tick");
        }
    });
}

/// The handler takes less time with each attempt, and the third is within its time-out.
async fn back_off_beside_a_ticker() -> Vec<(Duration, String)> {
    let (backend, log) = (MemoryBackend::new(), Log::new());
    let (mut jobs, theirs) = (consume(&backend, 1).await, log.clone());
    start_ticker(log.clone());
    spawn(async move {
        loop {
            let job = next(&mut jobs).await;
            let attempt = job.envelope().attempt;
            theirs.add(attempt);
            let settle = match timeout(30 * SECOND, sleep(70 * SECOND / attempt)).await {
                Ok(()) => job.ack(),
                Err(_) => job.retry_after(HOUR * attempt),
            };
            settle.await.unwrap();
        }
    });
    publish(&backend, &["a"]).await;
    backend.wait_drained().await.unwrap();
    assert_eq!(backend.elapsed(), 3 * HOUR + MINUTE + 70 * SECOND / 3);
    log.lines()
}

#[test]
fn time_outs_backoff_and_a_ticker_give_the_same_times_and_order_in_every_run() {
    let mut runs = on_each_executor(back_off_beside_a_ticker);
    let on_async_std = || async_std::task::block_on(paused(back_off_beside_a_ticker()));
    runs.extend((0..300).map(|_| on_async_std()));
    let attempts = runs[0].iter().filter(|(_, what)| what != "tick");
    let times = Vec::from_iter(attempts.map(|(at, _)| at.as_secs()));
    assert_eq!(times, [0, 3_630, 10_860]);
    assert!(runs.iter().all(|run| *run == runs[0]));
}

#[test]
fn the_clock_does_not_jump_between_an_ack_and_its_follow_up() {
    on_each_executor(|| async {
        let backend = MemoryBackend::new();
        publish_after(&backend, "later", HOUR).await;
        let ((_jobs, job), handle) = (take_one(&backend).await, backend.clone());
        spawn(async move {
            job.ack().await.unwrap();
            for _ in 0..300 {
                handle
                    .publish(&Envelope::new("next", ""), None)
                    .await
                    .unwrap();
            }
        });
        backend
            .wait_until(|b| b.pending("next") == 300)
            .await
            .unwrap();
        assert_eq!(backend.elapsed(), Duration::ZERO);
    });
}

#[test]
fn a_wait_beside_a_ticker_still_gives_up() {
    on_each_executor(|| async {
        let backend = MemoryBackend::builder().wait_timeout(16 * MILLI).build();
        start_ticker(Log::new());
        publish(&backend, &["a"]).await;
        assert_mentions(
            backend.wait_idle().await.unwrap_err(),
            &["which has no consumer"],
        );
    });
}

#[test]
fn a_delay_keeps_its_remaining_time_from_one_paused_runtime_to_the_next() {
    let backend = MemoryBackend::new();
    block_on(paused(async {
        publish_after(&backend, "a", HOUR).await;
        sleep(MINUTE).await;
    }));
    block_on(paused(async {
        let log = Log::new();
        next(&mut consume(&backend, 1).await).await;
        log.add("");
        assert_eq!(log.lines()[0].0, HOUR - MINUTE);
    }));
}

async fn advice(backend: membroker::MemoryBackendBuilder, delay: Option<Duration>) -> String {
    let backend = backend.wait_timeout(5 * MILLI).build();
    backend.publish(&job("a"), delay).await.unwrap();
    let _held = ready(&mut consume(&backend, 1).await);
    let stuck = membroker::runtime::hold(backend.wait_until(|_| false)).await;
    stuck.unwrap_err().to_string()
}

#[test]
fn a_report_suggests_it_on_a_real_clock_and_never_where_it_is_in_use() {
    let real: Arc<dyn Runtime> = Arc::new(Portable);
    let on_real_time = || MemoryBackend::builder().runtime(real.clone());
    for delay in [None, Some(HOUR)] {
        assert_mentions(
            block_on(advice(on_real_time(), delay)),
            &["`runtime::paused`"],
        );
        for builder in [MemoryBackend::builder(), manual(), on_real_time()] {
            let text = block_on(paused(advice(builder, delay)));
            assert!(!text.contains("paused"), "{text}");
        }
    }
}
