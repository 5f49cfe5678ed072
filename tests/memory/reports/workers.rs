//! What a report says of a `Worker`, which tells the fake what it does with its jobs.

use std::future::pending;
use std::time::Duration;

use membroker::{Backend, JobError, MemoryBackend, QueueConfig, Worker};
use tokio::time::sleep;

use super::{impatient, known_job, why_not_idle};
use crate::support::*;

fn worker(backend: &MemoryBackend, prefetch: u16) -> Worker {
    let config = QueueConfig::new("q").with_prefetch(prefetch);
    Worker::new(backend.clone(), config)
}

/// The worker then stands still, so that a report finds it as it was.
async fn work_for(time: Duration, work: &mut (impl Future + Unpin)) {
    tokio::select! {
        _ = work => panic!("the worker ended"),
        () = sleep(time) => {}
    }
}

#[tokio::test(start_paused = true)]
async fn jobs_that_wait_for_a_rate_limit_are_not_said_to_hang() {
    for (period, cause) in [
        (
            SECOND,
            "a worker on `q` holds 2 jobs that it has not started",
        ),
        (
            HOUR,
            "2 pending on `q`, whose worker has unsubscribed for now",
        ),
    ] {
        let backend = impatient();
        publish(&backend, &["a", "b", "c"]).await;
        let worker = worker(&backend, 4).rate_limit(1, period);
        let mut work = Box::pin(worker.run(async |_| Ok(())));
        work_for(period / 2, &mut work).await;
        let text = why_not_idle(&backend).await;
        assert_mentions(&text, &[&format!("Likely cause: {cause}"), "`rate_limit`"]);
        assert!(!text.contains("Also:"), "{text}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_handler_is_timed_from_its_start_and_not_from_its_delivery() {
    let backend = MemoryBackend::new();
    publish(&backend, &["quick", "hangs"]).await;
    let worker = worker(&backend, 2).rate_limit(1, 5 * SECOND);
    let mut work = Box::pin(worker.run(async |job| match job.payload == "hangs" {
        true => pending().await,
        false => Ok(()),
    }));
    work_for(8 * SECOND, &mut work).await;
    let cause = "(hangs) on `q` was started 3s ago and has not finished.";
    assert_mentions(format!("{backend:#?}"), &[cause]);
}

#[tokio::test(start_paused = true)]
async fn a_handler_that_hangs_through_an_outage_is_named_until_it_is_dropped() {
    // A worker may hand a long run the job's next delivery, and make a short one again.
    for before in [SECOND, MINUTE] {
        let backend = MemoryBackend::new();
        backend.publish(&known_job("q", "a"), None).await.unwrap();
        publish(&backend, &["b"]).await;
        let mut work = Box::pin(worker(&backend, 1).run(|_| pending()));
        work_for(before, &mut work).await;
        drop(backend.outage());
        work_for(MINUTE + 20 * SECOND - before, &mut work).await;
        let text = format!("{backend:#?}");
        assert_mentions(&text, &["abcd0001 #1 (a) on `q` was started 1m20s ago"]);
        assert!(!text.contains("(b) on"), "{text}");

        drop(work);
        assert!(!format!("{backend:#?}").contains("was started"));
    }
}

#[tokio::test(start_paused = true)]
async fn a_throttling_ends_with_its_own_worker() {
    let backend = MemoryBackend::new();
    let mut workers = Vec::new();
    for delay in [HOUR, 2 * HOUR] {
        publish(&backend, &["a"]).await;
        let throttle = move |_| async move { Err(JobError::throttled(delay)) };
        let mut work = Box::pin(worker(&backend, 1).run(throttle));
        work_for(MINUTE, &mut work).await;
        workers.push(work);
    }
    for cause in ["throttled for 2h, with", "throttled for 1h, with"] {
        assert_mentions(format!("{backend:#?}"), &[cause]);
        workers.pop();
    }
    publish(&backend, &["b"]).await;
    let text = format!("{backend:#?}");
    assert!(text.contains("no consumer") && !text.contains("is throttled"));
}

#[tokio::test(start_paused = true)]
async fn jobs_that_all_fail_are_blamed_with_both_ends_of_their_error() {
    let backend = impatient();
    publish(&backend, &["a", "b", "c"]).await;
    let chain = format!("no\ninvoice: {}disk full", "it failed: ".repeat(1_000));
    let mut work = Box::pin(worker(&backend, 1).run(async |_| Err(chain.clone().into())));
    work_for(SECOND, &mut work).await;
    let stuck = backend.wait_until(|_| false).await.unwrap_err();
    let cause = "Likely cause: none of the last 3 attempts on `q` has succeeded. \
                 The latest was retried: no\\ninvoice: it failed";
    assert_mentions(stuck, &[cause, "it failed: disk full.\n"]);
}
