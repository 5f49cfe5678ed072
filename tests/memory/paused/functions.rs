//! Which runtime `now`, `sleep`, `timeout` and `spawn` follow.

use std::future::pending;
use std::time::{Duration, Instant};

use futures::FutureExt;
use membroker::runtime::{hold, now, paused, sleep, spawn, timeout};

use crate::support::*;

async fn work_in_production() {
    let start = Instant::now();
    let task = spawn(hold(sleep(5 * MILLI)).map(|()| 7));
    assert_eq!(timeout(Duration::MAX, task).await, Ok(7));
    assert!(start.elapsed() >= 5 * MILLI);

    let error = timeout(MILLI, pending::<()>()).await.unwrap_err();
    assert_eq!(error.to_string(), "timed out after 1ms");
    let panicked = spawn(async { std::panic::resume_unwind(Box::new(7)) });
    let panic: Result<(), _> = std::panic::AssertUnwindSafe(panicked).catch_unwind().await;
    assert_eq!(panic.unwrap_err().downcast_ref(), Some(&7));
}

#[test]
fn outside_paused_they_use_real_time_on_each_executor() {
    block_on(work_in_production());
    async_std::task::block_on(in_time(work_in_production()));
    tokio::runtime::Runtime::new()
        .unwrap()
        .block_on(in_time(work_in_production()));
}

#[test]
fn a_deadline_is_fixed_by_the_call_and_not_by_the_first_poll() {
    block_on(paused(async {
        let (start, early) = (now(), timeout(HOUR, pending::<()>()));
        sleep(DAY).await;
        assert!(early.await.is_err());
        assert_eq!(now() - start, DAY);
    }));
}

#[test]
fn a_sleep_that_is_handed_to_paused_runs_on_its_clock() {
    assert!(block_on(paused(timeout(HOUR, sleep(DAY)))).is_err());
}

#[cfg(feature = "tokio")]
#[test]
fn the_innermost_runtime_is_followed() {
    paused_runtime().block_on(async {
        let start = now();
        paused(async { sleep(DAY).await }).await;
        spawn(sleep(HOUR)).await;
        assert_eq!(now() - start, HOUR);
    });
    block_on(paused(async {
        let start = now();
        paused_runtime().block_on(async { sleep(DAY).await });
        paused(async { sleep(DAY).await }).await;
        assert_eq!(now(), start);
    }));
}
