use std::time::Duration;

use futures::future::BoxFuture;
use membroker::{Admin, Backend, Delivery, Envelope, JobError, MemoryBackend, QueueConfig, Worker};

use super::{impatient, known_job, why_not_idle};
use crate::support::*;

#[tokio::test]
async fn a_consumer_that_does_not_poll_is_recognised() {
    let backend = impatient();
    let mut stream = consume(&backend, 2).await;
    publish(&backend, &["a", "b", "c", "d"]).await;
    let never = "Likely cause: 2 in flight on `q`, to a consumer that has never been polled.";
    assert_mentions(why_not_idle(&backend).await, &[never]);

    next(&mut stream).await.ack().await.unwrap();
    let no_longer =
        "Likely cause: 2 in flight on `q`, to a consumer that is no longer being polled.";
    assert_mentions(why_not_idle(&backend).await, &[no_longer]);
}

#[tokio::test]
async fn a_delivery_that_is_held_and_never_settled_is_recognised() {
    let backend = impatient();
    backend.publish(&known_job("q", "a"), None).await.unwrap();
    publish(&backend, &["b", "c", "d"]).await;
    let mut stream = consume(&backend, 0).await;
    backend.advance(HOUR);
    let _first = next(&mut stream).await;
    backend.advance(2 * SECOND);
    let cause = "Likely cause: abcd0001 #1 (a) on `q` was delivered 2s ago and never settled";
    assert_mentions(why_not_idle(&backend).await, &[&format!("{cause}.\n")]);

    let _others = [next(&mut stream).await, next(&mut stream).await];
    assert_mentions(
        why_not_idle(&backend).await,
        &[&format!("{cause}, with 2 others.\n")],
    );
}

#[tokio::test]
async fn a_retry_that_is_not_due_is_named_with_its_time() {
    let backend = MemoryBackend::builder().wait_timeout(5 * MILLI).build();
    backend.publish(&known_job("q", "a"), None).await.unwrap();
    let mut stream = consume(&backend, 1).await;
    next(&mut stream).await.retry_after(DAY).await.unwrap();
    let stuck = backend.wait_drained().await.unwrap_err();
    let cause = "Likely cause: the retry abcd0001 #2 (a) on `q` is due in 23h59m";
    assert_mentions(
        stuck,
        &["wait_drained gave up", cause, "use `manual_clock`"],
    );
}

#[tokio::test]
async fn other_delays_are_named_too() {
    let backend = impatient();
    backend
        .defer(&known_job("q", "a"), Duration::MAX)
        .await
        .unwrap();
    let stuck = backend.wait_drained().await.unwrap_err();
    assert_mentions(
        stuck,
        &[
            "the deferral abcd0001 #1 (a) on `q` is never due",
            "a  never due",
        ],
    );

    publish_after(&backend, "b", 2 * DAY).await;
    let stuck = backend.wait_until(|_| false).await.unwrap_err();
    assert!(!stuck.to_string().contains("all work has ended"));
    assert_mentions(
        stuck,
        &[
            "wait_until gave",
            "the delayed message",
            "due in 2d.",
            "A manual clock",
        ],
    );
}

#[tokio::test]
async fn a_wait_blames_only_what_holds_it_up() {
    for manual_clock in [true, false] {
        let builder = MemoryBackend::builder().wait_timeout(5 * MILLI);
        let backend = if manual_clock {
            builder.manual_clock()
        } else {
            builder
        }
        .build();
        let _held = take_one(&backend).await;
        for (queue, delay) in [
            ("awaited", Some(DAY)),
            ("idle", Some(DAY)),
            ("unread", None),
        ] {
            backend
                .publish(&Envelope::new(queue, ""), delay)
                .await
                .unwrap();
        }

        let text = backend
            .wait_drained_on(&["awaited"])
            .await
            .unwrap_err()
            .to_string();
        assert_mentions(
            &text,
            &["wait_drained_on(`awaited`) gave up", "on `awaited` is due"],
        );
        assert!(
            !text.contains("`unread`") && !text.contains("`idle`"),
            "{text}"
        );
        assert_eq!(text.contains("never settled"), manual_clock, "{text}");

        let text = backend
            .wait_idle_on(&["unread", "idle"])
            .await
            .unwrap_err()
            .to_string();
        assert!(
            text.contains("no consumer") && !text.contains("Also:"),
            "{text}"
        );
    }
}

#[tokio::test]
async fn a_closed_backend_is_recognised() {
    let backend = impatient();
    publish(&backend, &["a"]).await;
    backend.close().await.unwrap();
    let parts = [
        "Likely cause: the backend is closed",
        "\nAlso: 1 pending on `q`",
    ];
    assert_mentions(why_not_idle(&backend).await, &parts);
}

#[tokio::test]
async fn a_condition_that_stays_false_is_recognised_and_lost_jobs_are_counted() {
    let backend = impatient();
    drop(take_one(&backend).await);
    let stuck = backend
        .wait_until(|backend| backend.stats("q").acked > 0)
        .await
        .unwrap_err();
    assert_mentions(
        stuck,
        &[
            "has dropped 1 job unsettled",
            "the condition is still false",
            "dead  abandoned\n",
            "dropped unsettled",
        ],
    );
}

/// The report of a wait during which one job is retried `retries` times and then perhaps acked.
async fn report_after_retries(retries: usize, finish: bool) -> String {
    let backend = impatient();
    let (mut stream, mut delivery) = take_one(&backend).await;
    let mut wait = Box::pin(backend.wait_until(|_| false));
    assert!(futures::poll!(&mut wait).is_pending());
    for _ in 0..retries {
        delivery.retry_after(Duration::ZERO).await.unwrap();
        delivery = next(&mut stream).await;
    }
    if finish {
        delivery.ack().await.unwrap();
    }
    wait.await.unwrap_err().to_string()
}

#[tokio::test]
async fn a_slow_endless_retry_is_recognised_at_the_time_out() {
    let parts = [
        "#25 (a) on `q` has come back 25 times",
        "endless retry",
        "Latest 20 of 52 events:",
    ];
    assert_mentions(report_after_retries(25, false).await, &parts);
    assert!(!report_after_retries(24, false).await.contains("come back"));
    assert!(!report_after_retries(25, true).await.contains("come back"));
}

#[tokio::test]
async fn a_wait_that_runs_out_on_slow_work_says_how_much_was_done() {
    let backend = impatient();
    publish(&backend, &["a", "b", "c"]).await;
    let mut deliveries = ready(&mut consume(&backend, 0).await);
    let mut wait = Box::pin(backend.wait_idle());
    assert!(futures::poll!(&mut wait).is_pending());
    deliveries.remove(0).ack().await.unwrap();
    deliveries.remove(0).dead_letter("no").await.unwrap();

    let parts = [
        "in which 2 jobs ended.",
        "was delivered and never",
        "raise `wait_timeout`",
    ];
    assert_mentions(wait.await.unwrap_err(), &parts);
}

#[tokio::test]
async fn a_runaway_is_explained_by_the_way_it_comes_back() {
    type Handler = fn(Box<dyn Delivery>) -> BoxFuture<'static, membroker::Result<()>>;
    let handlers: [(Handler, &str); 4] = [
        (
            |job| job.defer_for(Duration::ZERO),
            "times.\nThat looks like endless deferral",
        ),
        (
            |job| job.requeue(),
            "times.\nIts handler requeues it without end",
        ),
        (
            |_| Box::pin(async { Ok(()) }),
            "times (dropped unsettled).\nA delivery is put back",
        ),
        (
            |job| job.retry(Envelope::new("typo", ""), SECOND),
            "times (queue `typo` has not been declared).\n",
        ),
    ];
    for (handle, explanation) in handlers {
        let backend = manual()
            .strict()
            .history_limit(0)
            .wait_timeout(Duration::MAX)
            .build();
        declare(&backend, "q").await;
        publish(&backend, &["a"]).await;
        let mut stream = consume(&backend, 1).await;
        let worker = tokio::spawn(async move {
            loop {
                let _ = handle(next(&mut stream).await).await;
            }
        });
        let text = in_time(why_not_idle(&backend)).await;
        worker.abort();
        assert_mentions(&text, &[explanation]);
        assert!(!text.contains("Also:"), "{text}");
    }
}

/// The report of a wait on a worker whose handler is `handler`.
async fn report_on_worker<F>(
    backend: &MemoryBackend,
    prefetch: u16,
    handler: impl Fn(Envelope) -> F,
) -> String
where
    F: Future<Output = Result<(), JobError>>,
{
    let config = QueueConfig::new("q").with_prefetch(prefetch);
    let work = Worker::new(backend.clone(), config).run(handler);
    let wait = async {
        // The worker goes first, so that no report is about how it starts.
        while backend.stats("q").in_flight + backend.stats("q").acked == 0 {
            tokio::task::yield_now().await;
        }
        backend.wait_drained().await.unwrap_err().to_string()
    };
    tokio::select! {
        biased;
        ended = work => panic!("the worker ended: {ended:?}"),
        report = in_time(wait) => report,
    }
}

#[tokio::test]
async fn a_throttling_is_named_though_a_manual_clock_has_jumped_past_it() {
    // A worker keeps its jobs through a short throttling, and gives them back for a long one.
    for (delay, said) in [(29 * SECOND, "29s"), (HOUR, "1h")] {
        let backend = impatient();
        publish(&backend, &["a"]).await;
        let text = report_on_worker(&backend, 1, async |_| Err(JobError::throttled(delay))).await;
        let cause = format!("Likely cause: a worker on `q` is throttled for {said}");
        assert_mentions(&text, &[&cause, "`advance` does not move"]);
        for untrue in ["not finished", "not started", "no consumer"] {
            assert!(!text.contains(untrue), "{text}");
        }
    }
}

#[cfg(feature = "tokio")]
#[tokio::test(start_paused = true)]
async fn a_throttling_that_is_over_is_not_blamed() {
    let backend = impatient();
    let (_stream, mut held) = take_one(&backend).await;
    held.note_failure(&JobError::throttled(HOUR));
    held.note_failure(&JobError::throttled(SECOND));
    tokio::time::advance(MINUTE).await;
    assert_mentions(
        format!("{backend:#?}"),
        &["throttled for 1h, with 59m to go"],
    );

    tokio::time::advance(HOUR).await;
    let text = why_not_idle(&backend).await;
    assert!(text.contains("never settled") && !text.contains("throttled"));
}

#[tokio::test]
async fn a_deleted_queue_takes_its_throttling_with_it() {
    let backend = impatient();
    let (_stream, mut held) = take_one(&backend).await;
    held.note_failure(&JobError::throttled(HOUR));
    backend.delete_queue("q").await.unwrap();
    publish(&backend, &["a"]).await;
    assert_mentions(why_not_idle(&backend).await, &["has no consumer"]);
}

#[tokio::test]
async fn a_job_that_waits_in_the_last_slot_for_a_job_of_its_own_queue_is_recognised() {
    let backend = impatient();
    publish(&backend, &["parent", "parent"]).await;
    let text = report_on_worker(&backend, 2, async |_| {
        backend.publish(&job("child"), None).await?;
        std::future::pending().await
    });
    let parts = [
        "has not finished, with 1 other.\n",
        "every slot is taken, so 2 pending cannot start",
        "waits for a job of its own queue",
    ];
    assert_mentions(text.await, &parts);
}

#[tokio::test]
async fn slots_are_not_blamed_while_no_job_waits_for_one_or_no_consumer_has_any() {
    let backend = impatient();
    let (stream, _held) = take_one(&backend).await;
    assert!(!why_not_idle(&backend).await.contains("slot"));
    publish(&backend, &["b"]).await;
    assert_mentions(why_not_idle(&backend).await, &["every slot is taken"]);
    drop(stream);
    assert!(!why_not_idle(&backend).await.contains("slot"));
}

#[cfg(feature = "tokio")]
#[tokio::test(start_paused = true)]
async fn a_blocking_task_that_stops_the_paused_clock_is_among_the_causes() {
    let (_keeps_it_alive, end) = std::sync::mpsc::channel::<()>();
    tokio::task::spawn_blocking(move || end.recv());
    let backend = MemoryBackend::builder().wait_timeout(50 * MILLI).build();
    backend.defer(&known_job("q", "a"), HOUR).await.unwrap();
    let stuck = backend.wait_drained().await.unwrap_err();
    assert_mentions(stuck, &["is due in 1h", "a `spawn_blocking` task"]);

    publish(&backend, &["b"]).await;
    let worker = Worker::new(backend.clone(), QueueConfig::new("q"));
    tokio::spawn(worker.run(async |_| {
        tokio::time::sleep(SECOND).await;
        Ok(())
    }));
    let stuck = why_not_idle(&backend).await;
    assert_mentions(stuck, &["has not finished", "a `spawn_blocking` task"]);
}
