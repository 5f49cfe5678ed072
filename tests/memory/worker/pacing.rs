//! Rate limits and throttling.

use std::cell::{Cell, RefCell};
use std::time::Duration;

use membroker::{Backend, Envelope, EventKind, JobError, MemoryBackend, runtime};

use super::{drain, in_paused, reasons, worker};
use crate::support::*;

/// Allows one call a second.
#[derive(Default)]
struct Api {
    calls: Cell<usize>,
    free_at: Cell<Duration>,
}

impl Api {
    async fn call(&self, backend: &MemoryBackend, latency: Duration) -> Result<(), JobError> {
        self.calls.set(self.calls.get() + 1);
        let is_free = self.free_at.get() <= backend.elapsed();
        if is_free {
            self.free_at.set(backend.elapsed() + SECOND);
        }
        runtime::sleep(latency).await;
        is_free.then_some(()).ok_or(JobError::throttled(SECOND))
    }
}

/// Consumers are cut off once they have had a job for a little over a minute.
fn with_ack_time_out(test: impl AsyncFnOnce(MemoryBackend)) {
    block_on(runtime::paused(async {
        let backend = MemoryBackend::builder().ack_timeout(65 * SECOND).build();
        test(backend.clone()).await;
        assert!(
            !kinds(&backend).contains(&EventKind::Requeued),
            "{backend:#?}"
        );
    }));
}

#[test]
fn webhooks_reach_a_limited_api_with_no_wasted_call_under_a_rate_limit() {
    for prefetch in [1, 16, 0] {
        with_ack_time_out(async |backend| {
            publish(&backend, &["hook"; 500]).await;
            let (api, worker) = (Api::default(), worker(&backend, prefetch));
            let handler = |_| api.call(&backend, 200 * MILLI);
            drain(&backend, worker.rate_limit(60, MINUTE), handler).await;
            assert_eq!((api.calls.get(), backend.stats("q").acked), (500, 500));
            assert_eq!(backend.elapsed(), 499 * SECOND + 200 * MILLI);
        });
    }
}

#[test]
fn webhooks_reach_a_limited_api_in_about_three_calls_each_when_throttled() {
    for (prefetch, latency) in [(16, Duration::ZERO), (16, 200 * MILLI), (100, 50 * MILLI)] {
        with_ack_time_out(async |backend| {
            for _ in 0..500 {
                let hook = job("hook").with_priority(3);
                backend.publish(&hook, None).await.unwrap();
            }
            let (api, worker) = (Api::default(), worker(&backend, prefetch));
            let strict = worker.max_attempts(1).max_deferrals(0);
            drain(&backend, strict, |_| api.call(&backend, latency)).await;
            assert!(api.calls.get() <= 1_600, "{:?}", api.calls);
            let sent = backend.succeeded("q");
            assert_eq!((sent.len(), reasons(&backend)), (500, vec![]));
            assert!(
                sent.iter()
                    .all(|job| job.priority == 3 && job.headers.is_empty())
            );
        });
    }
}

#[test]
fn a_throttled_worker_waits_then_starts_one_job_and_widens_as_they_succeed() {
    with_ack_time_out(async |backend| {
        publish(&backend, &["a"; 47]).await;
        let starts = RefCell::new(Vec::new());
        let handler = async |_: Envelope| {
            if backend.elapsed() < DAY {
                return Err(JobError::throttled(DAY));
            }
            starts
                .borrow_mut()
                .push((backend.elapsed() - DAY).as_secs());
            runtime::sleep(SECOND).await;
            Ok(())
        };
        drain(&backend, worker(&backend, 16), &handler).await;
        let at = |second| starts.borrow().iter().filter(|&&at| at == second).count();
        assert_eq!([0, 1, 2, 3, 4, 5].map(at), [1, 2, 4, 8, 16, 16]);
        assert!(backend.stats("q").acked < 2 * 47, "no job circles all day");
    });
}

#[test]
fn a_very_slow_rate_limit_leaves_its_jobs_in_the_broker_and_in_order() {
    with_ack_time_out(async |backend| {
        publish(&backend, &["a", "b", "c", "d"]).await;
        let worker = worker(&backend, 16).rate_limit(1, HOUR);
        drain(&backend, worker, async |_| Ok(())).await;
        assert_eq!(texts(backend.acked("q")), ["a", "b", "c", "d"]);
        assert_eq!(backend.elapsed(), 3 * HOUR);
    });
}

#[test]
fn slow_jobs_overlap_under_a_rate_limit_as_far_as_the_prefetch_allows() {
    for (per, prefetch, minutes) in [(10 * SECOND, 16, 61), (MINUTE, 16, 69), (MINUTE, 5, 124)] {
        in_paused(async |backend| {
            publish(&backend, &["a"; 10]).await;
            let handler = async |_| {
                runtime::sleep(HOUR).await;
                Ok(())
            };
            drain(
                &backend,
                worker(&backend, prefetch).rate_limit(1, per),
                handler,
            )
            .await;
            assert_eq!(backend.elapsed().as_secs() / 60, minutes);
        });
    }
}

#[cfg(feature = "tokio")]
#[test]
fn a_rate_above_the_timers_resolution_is_still_reached() {
    paused_runtime().block_on(async {
        let backend = MemoryBackend::new();
        publish(&backend, &["a"; 5_000]).await;
        let worker = worker(&backend, 16).rate_limit(5_000, SECOND);
        drain(&backend, worker, async |_| Ok(())).await;
        assert!((995..1_005).contains(&backend.elapsed().as_millis()));
    });
}

#[test]
fn a_rate_limit_of_nothing_panics() {
    for (jobs, per) in [(0, SECOND), (1, Duration::ZERO)] {
        let panic = panic_text(|| worker(&MemoryBackend::new(), 1).rate_limit(jobs, per));
        assert_mentions(panic, &["`rate_limit`", "neither may be 0"]);
    }
}

#[test]
fn the_longest_durations_overflow_nothing() {
    in_paused(async |backend| {
        publish(&backend, &["a"]).await;
        let worker = worker(&backend, 1).rate_limit(1, Duration::MAX);
        let handler = async |_| match backend.elapsed() < DAY {
            true => Err(JobError::throttled(Duration::MAX)),
            false => Ok(()),
        };
        drain(&backend, worker.grace(Duration::MAX), &handler).await;
        assert_eq!(backend.elapsed(), 365 * DAY);
    });
}
