//! Rate limits and throttling.

use std::cell::{Cell, RefCell};
use std::time::Duration;

use membroker::{Backend, Envelope, EventKind, JobError, MemoryBackend, runtime};

use super::{drain, in_paused, publish_numbered, reasons, take, worker};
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
fn slow_jobs_under_a_rate_limit_start_in_order_and_none_is_sent_back() {
    let settings = [(6, 4), (6, 5), (6, 16), (1, 3), (60, 40), (25, 16)];
    let quick_jobs = [&[][..], &[0], &[3, 20, 21, 50]];
    for ((per_minute, prefetch), quick) in
        settings.iter().flat_map(|&it| quick_jobs.map(|q| (it, q)))
    {
        in_paused(async |backend| {
            publish_numbered(&backend, 100).await;
            let starts = RefCell::new(Vec::new());
            let handler = |job| {
                let number: u32 = text(&job).parse().unwrap();
                starts.borrow_mut().push(number);
                take(if quick.contains(&number) {
                    SECOND
                } else {
                    5 * MINUTE
                })
            };
            let worker = worker(&backend, prefetch).rate_limit(per_minute, MINUTE);
            drain(&backend, worker, handler).await;
            let case = format!("{per_minute} a minute, prefetch {prefetch}, quick {quick:?}");
            assert_eq!(backend.stats("q").acked, 100, "{case}");
            assert_eq!(starts.take(), Vec::from_iter(0..100), "{case}");
        });
    }
}

#[test]
fn an_urgent_job_under_a_rate_limit_starts_next_or_one_later() {
    for (interval, length) in [
        (10 * MILLI, Duration::ZERO),
        (SECOND, Duration::ZERO),
        (SECOND, 5 * SECOND),
        (10 * SECOND, SECOND),
        (HOUR, SECOND),
    ] {
        in_paused(async |backend| {
            publish(&backend, &["a"; 60]).await;
            let (urgent, delay) = (job("urgent").with_priority(9), interval * 41 / 2);
            backend.publish(&urgent, Some(delay)).await.unwrap();
            let starts = RefCell::new(Vec::new());
            let handler = |job| {
                starts.borrow_mut().push(text(&job));
                take(length)
            };
            let worker = worker(&backend, 16).rate_limit(1, interval);
            drain(&backend, worker, handler).await;
            let place = starts.take().iter().position(|job| job == "urgent");
            assert!(matches!(place, Some(21 | 22)), "{interval:?}: {place:?}");
        });
    }
}

#[test]
fn a_stream_of_urgent_jobs_does_not_keep_those_that_it_overtakes_waiting_too_long() {
    with_ack_time_out(async |backend| {
        publish(&backend, &["a"; 16]).await;
        for _ in 0..200 {
            let urgent = job("urgent").with_priority(9);
            backend.publish(&urgent, Some(MILLI)).await.unwrap();
        }
        let worker = worker(&backend, 16).rate_limit(1, SECOND);
        drain(&backend, worker, async |_| Ok(())).await;
        assert_eq!(backend.stats("q").acked, 216);
    });
}

#[test]
fn starts_that_are_made_up_for_after_a_lull_never_overfill_a_window() {
    for lull in [2, 5, 9, 10, 11] {
        in_paused(async |backend| {
            publish(&backend, &["a"]).await;
            for _ in 0..3_000 {
                publish_after(&backend, "a", lull * MILLI).await;
            }
            let starts = RefCell::new(Vec::new());
            let handler = async |_| {
                starts.borrow_mut().push(backend.elapsed());
                Ok(())
            };
            let worker = worker(&backend, 16).rate_limit(1_000, SECOND);
            drain(&backend, worker, &handler).await;
            let starts = starts.take();
            let shortest = starts.windows(1_001).map(|some| some[1_000] - some[0]);
            assert_eq!(shortest.min(), Some(SECOND), "after {lull} ms");
        });
    }
}

#[test]
fn a_throttling_of_no_time_is_a_short_pause() {
    for delay in [Duration::ZERO, Duration::from_nanos(1)] {
        in_paused(async |backend| {
            publish(&backend, &["a"]).await;
            let calls = Cell::new(0);
            let handler = async |_| match calls.replace(calls.get() + 1) {
                0..10 => Err(JobError::throttled(delay)),
                _ => Ok(()),
            };
            drain(&backend, worker(&backend, 16), &handler).await;
            assert_eq!(backend.elapsed(), SECOND);
        });
    }
}

#[test]
fn a_worker_widens_after_a_throttling_even_if_no_job_ends() {
    in_paused(async |backend| {
        publish(&backend, &["a"; 5]).await;
        let starts = RefCell::new(Vec::new());
        let handler = async |_| {
            if backend.elapsed().is_zero() {
                return Err(JobError::throttled(SECOND));
            }
            starts.borrow_mut().push(backend.elapsed().as_secs());
            take(DAY).await
        };
        drain(&backend, worker(&backend, 16), &handler).await;
        assert_eq!(starts.take(), [1, 11, 21, 31, 41]);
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
