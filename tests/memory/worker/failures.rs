//! What a worker tells of a failure, and to whom.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures::FutureExt;
use futures::future::{join_all, try_join_all};
use membroker::{
    Envelope, EventKind, Fault, JobError, JobErrorKind, MemoryBackend, MemoryBackendBuilder, Op,
    QueueConfig, Worker, runtime,
};

use super::quirky::{Quirk, Quirky};
use super::{drain, in_paused, in_paused_with_panics, reasons, retry_delays, worker};
use crate::support::*;

async fn fail_once(job: Envelope) -> Result<(), JobError> {
    match job.attempt {
        1 => Err("no such table".into()),
        _ => Ok(()),
    }
}

#[test]
fn the_history_and_the_timeline_say_why_a_job_went_round() {
    in_paused(async |backend| {
        publish(&backend, &["a"]).await;
        drop(consume(&backend, 1).await);
        drain(&backend, worker(&backend, 1), fail_once).await;
        let retries = backend.history().into_iter();
        let retries = retries.filter(|event| event.kind == EventKind::Retried);
        assert_eq!(
            Vec::from_iter(retries.map(|event| event.reason.unwrap())),
            ["sent round to count interruption 1", "no such table"]
        );
        assert_mentions(format!("{backend:#?}"), &["after 1s: no such table"]);
    });
}

#[test]
fn each_error_knows_its_kind() {
    assert_eq!(JobError::defer(HOUR).kind(), JobErrorKind::Deferred(HOUR));
    assert_eq!(
        JobError::throttled(DAY).kind(),
        JobErrorKind::Throttled(DAY)
    );
    assert_eq!(JobError::throttled(DAY).to_string(), "throttled for 1d");
}

#[test]
fn workers_that_fail_together_retry_apart_and_alike_in_every_run() {
    let delays = || {
        in_paused(async |backend| {
            publish(&backend, &["a"; 20]).await;
            let slow = async |job| {
                runtime::sleep(SECOND).await;
                fail_once(job).await
            };
            join_all((0..20).map(|_| drain(&backend, worker(&backend, 1), slow))).await;
            retry_delays(&backend)
        })
    };
    assert_eq!(BTreeSet::from_iter(delays()).len(), 20);
    assert_eq!(delays(), delays());
}

async fn delays_of_twenty_wrapped_workers(backend: MemoryBackend) -> Vec<Duration> {
    publish(&backend, &["a"; 20]).await;
    let has_retried = || backend.wait_until(|backend| backend.stats("q").acked >= 20);
    let started = AtomicUsize::new(0);
    let work = |_| {
        let (connection, quirk) = (backend.connect(), Quirk::None);
        let queue = QueueConfig::new("q").with_prefetch(1);
        let worker = Worker::new(Quirky { connection, quirk }, queue);
        worker.run_until(has_retried().map(Result::unwrap), |job| async {
            // No job ends until all have begun, so each worker fails exactly one.
            started.fetch_add(1, Ordering::SeqCst);
            while started.load(Ordering::SeqCst) < 20 {
                runtime::sleep(MILLI).await;
            }
            fail_once(job).await
        })
    };
    try_join_all((0..20).map(work)).await.unwrap();
    retry_delays(&backend)
}

#[test]
fn workers_on_a_type_that_wraps_a_backend_retry_apart_and_alike_in_every_run() {
    let delays = || in_paused(delays_of_twenty_wrapped_workers);
    assert_eq!(BTreeSet::from_iter(delays()).len(), 20);
    assert_eq!(delays(), delays());
}

#[cfg(feature = "tokio")]
#[test]
fn so_do_they_on_paused_tokio() {
    let delays =
        || paused_runtime().block_on(delays_of_twenty_wrapped_workers(MemoryBackend::new()));
    assert_eq!(BTreeSet::from_iter(delays()).len(), 20);
    assert_eq!(delays(), delays());
}

#[test]
fn on_a_real_clock_wrapped_workers_differ_from_run_to_run_unless_the_fakes_clock_is_manual() {
    // Each on a thread that has seen no other clock.
    let delays = |builder: fn() -> MemoryBackendBuilder| {
        let run = move || block_on(delays_of_twenty_wrapped_workers(builder().build()));
        BTreeSet::from_iter(std::thread::spawn(run).join().unwrap())
    };
    assert_ne!(
        delays(MemoryBackend::builder),
        delays(MemoryBackend::builder)
    );
    assert_eq!(delays(manual), delays(manual));
}

#[test]
fn a_backoff_that_panics_gives_the_default_delay() {
    in_paused_with_panics(async |backend| {
        publish(&backend, &["a"]).await;
        let worker = worker(&backend, 1).backoff(|_| Duration::MAX + SECOND);
        drain(&backend, worker, fail_once).await;
        assert_eq!(retry_delays(&backend), [SECOND]);
        let reasons = backend.history().into_iter().filter_map(|it| it.reason);
        assert_eq!(Vec::from_iter(reasons), ["no such table"]);
    });
}

#[test]
fn the_dead_letter_hook_runs_before_each_try_to_store_one() {
    in_paused(async |backend| {
        publish(&backend, &["a"]).await;
        backend.inject(Fault::on(Op::DeadLetter));
        let (seen, broker) = (Arc::new(Mutex::new(Vec::new())), backend.clone());
        let theirs = Arc::clone(&seen);
        let worker = worker(&backend, 1).on_dead_letter(move |job, reason| {
            let stored = broker.stats("q").dead_lettered;
            (theirs.lock().unwrap()).push(format!("{}, {reason}, {stored}", text(&job)));
            async { Ok(()) }
        });
        drain(&backend, worker.max_attempts(1), fail_once).await;
        assert_eq!(*seen.lock().unwrap(), ["a, no such table, 0"; 2]);
        assert_eq!(reasons(&backend), ["a: no such table"]);
    });
}

#[test]
fn a_dead_letter_hook_that_fails_is_added_to_the_reason_however_long_that_is() {
    in_paused_with_panics(async |backend| {
        publish(&backend, &["error", "panic", "hang"]).await;
        let worker = worker(&backend, 1).on_dead_letter(async |job, _| match &*text(&job) {
            "error" => Err("no pager".into()),
            "panic" => panic!("no index"),
            _ => std::future::pending().await,
        });
        let handler = async |_| Err(JobError::permanent("x".repeat(9_000)));
        drain(&backend, worker.timeout(HOUR), handler).await;
        let endings = ["no pager", "it panicked: no index", "it timed out after 1h"];
        let dead = backend.dead_letters("q");
        assert_eq!(dead.len(), 3);
        for ((_, reason), ending) in dead.iter().zip(endings) {
            let ending = format!("x; `on_dead_letter` failed too: {ending}");
            assert!(
                reason.ends_with(&ending) && reason.len() <= 4_096,
                "{reason}"
            );
        }
    });
}

#[test]
fn the_first_panic_ends_every_wait_running_or_later() {
    block_on(runtime::paused(async {
        let backend = MemoryBackend::new();
        publish(&backend, &["a"]).await;
        let elsewhere = runtime::spawn(backend.wait_until(|_| false));
        runtime::spawn(worker(&backend, 1).run(async |job| {
            runtime::sleep(HOUR).await;
            assert_eq!(job.attempt, 0, "left\nand right");
            Ok(())
        }));
        let stuck = backend.wait_drained().await.unwrap_err();
        assert_eq!(backend.elapsed(), HOUR);
        let later = backend.wait_idle_on(&["other"]).await.unwrap_err();
        for stuck in [stuck, elsewhere.await.unwrap_err(), later] {
            assert_mentions(
                stuck,
                &["a handler has panicked", "(a) on `q`", "\n  and right"],
            );
        }
    }));
}
