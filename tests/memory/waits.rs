use std::time::Duration;

use futures::{FutureExt, StreamExt};
use membroker::{Backend, DeliveryStream, Envelope, MemoryBackend, QueueConfig};

use crate::support::*;

/// Retries after 1, 2 and 4 hours, then succeeds.
async fn back_off(mut stream: DeliveryStream) {
    while let Some(Ok(job)) = stream.next().await {
        match job.envelope().attempt {
            attempt @ 1..=3 => job.retry_after(HOUR * (1 << (attempt - 1))).await.unwrap(),
            _ => job.ack().await.unwrap(),
        }
    }
}

async fn seven_hours_of_backoff<H>(
    backend: MemoryBackend,
    spawn: impl FnOnce(DeliveryStream) -> H,
) {
    let _worker = spawn(consume(&backend, 16).await);
    publish(&backend, &["a"]).await;
    backend.wait_drained().await.unwrap();
    assert_eq!(backend.succeeded("q")[0].attempt, 4);
    assert_eq!(backend.elapsed(), 7 * HOUR);
    backend.close().await.unwrap();
}

#[cfg(feature = "tokio")]
#[tokio::test(start_paused = true)]
async fn hours_of_backoff_drain_on_paused_tokio() {
    seven_hours_of_backoff(MemoryBackend::new(), |jobs| tokio::spawn(back_off(jobs))).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn hours_of_backoff_drain_on_multi_thread_tokio() {
    seven_hours_of_backoff(manual().build(), |jobs| tokio::spawn(back_off(jobs))).await;
}

#[async_std::test]
async fn hours_of_backoff_drain_on_async_std() {
    seven_hours_of_backoff(manual().build(), |jobs| {
        async_std::task::spawn(back_off(jobs))
    })
    .await;
}

#[test]
fn hours_of_backoff_drain_under_a_bare_block_on() {
    let backend = manual().build();
    let worker = back_off(block_on(consume(&backend, 16)));
    block_on(async { futures::join!(worker, seven_hours_of_backoff(backend, drop)) });
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn wait_idle_returns_only_when_a_follow_up_is_settled_too() {
    let backend = MemoryBackend::new();
    let mut first = consume(&backend, 1).await;
    let mut second = backend.consume(&QueueConfig::new("audit")).await.unwrap();
    let publisher = backend.clone();
    tokio::spawn(async move {
        while let Some(Ok(job)) = first.next().await {
            publisher
                .publish(&Envelope::new("audit", ""), None)
                .await
                .unwrap();
            job.ack().await.unwrap();
        }
    });
    tokio::spawn(async move {
        while let Some(Ok(job)) = second.next().await {
            job.ack().await.unwrap();
        }
    });
    for round in 1..=200 {
        publish(&backend, &["a"]).await;
        let wait = match round % 2 {
            0 => backend.wait_idle().boxed(),
            _ => backend.wait_idle_on(&["audit", "q"]).boxed(),
        };
        wait.await.unwrap();
        assert_eq!(backend.stats("audit").succeeded, round);
    }
}

#[tokio::test]
async fn wait_idle_leaves_scheduled_messages_and_the_clock_alone() {
    let backend = manual().build();
    tokio::spawn(back_off(consume(&backend, 1).await));
    publish(&backend, &["a"]).await;
    backend.wait_idle().await.unwrap();
    assert_eq!(
        (backend.stats("q").delayed, backend.elapsed()),
        (1, Duration::ZERO)
    );
}

#[tokio::test]
async fn a_wait_on_named_queues_ignores_unattended_others() {
    let backend = manual().build();
    backend
        .publish(&Envelope::new("audit", ""), None)
        .await
        .unwrap();
    backend
        .publish(&Envelope::new("audit", ""), Some(DAY))
        .await
        .unwrap();
    tokio::spawn(back_off(consume(&backend, 1).await));
    publish(&backend, &["a"]).await;

    backend.wait_idle_on(&["q", "unknown"]).await.unwrap();
    backend.wait_drained_on(&["q"]).await.unwrap();
    backend.wait_drained_on(&[]).await.unwrap();
    assert_eq!(backend.elapsed(), 7 * HOUR);
}

#[tokio::test]
async fn a_manual_clock_does_not_jump_while_any_queue_with_a_consumer_is_busy() {
    let backend = manual().build();
    let (stream, delivery) = take_one(&backend).await;
    backend
        .publish(&Envelope::new("other", ""), Some(HOUR))
        .await
        .unwrap();
    let clock_after_a_look = || {
        assert!(backend.wait_drained_on(&["other"]).now_or_never().is_none());
        backend.elapsed()
    };
    assert_eq!(clock_after_a_look(), Duration::ZERO);
    drop(stream);
    assert_eq!(clock_after_a_look(), HOUR);
    drop(delivery);
}

#[tokio::test]
async fn wait_drained_sits_out_a_delay_on_a_real_clock() {
    let backend = MemoryBackend::new();
    publish_after(&backend, "a", 10 * MILLI).await;
    backend.close().await.unwrap();
    let start = backend.history()[0].at;
    backend.wait_drained().await.unwrap();
    assert_eq!(backend.stats("q").dropped, 1);
    assert!(backend.elapsed() - start >= 10 * MILLI);
}

#[tokio::test]
async fn wait_until_hears_of_changes_that_are_not_about_messages() {
    let backend = manual().wait_timeout(Duration::MAX).build();
    let mut stream = None;
    let until = |condition: fn(&MemoryBackend) -> bool| in_time(backend.wait_until(condition));
    let outcomes = [
        futures::join!(
            until(|b| b.queue_config("q").is_some()),
            declare(&backend, "q")
        )
        .0,
        futures::join!(until(|b| b.stats("q").consumers == 1), async {
            stream = Some(consume(&backend, 1).await);
        })
        .0,
        futures::join!(until(|b| b.stats("q").consumers == 0), async {
            drop(stream)
        })
        .0,
        futures::join!(until(|b| b.elapsed() >= HOUR), async {
            backend.advance(HOUR)
        })
        .0,
        futures::join!(until(MemoryBackend::is_closed), backend.close()).0,
    ];
    assert!(outcomes.iter().all(Result::is_ok));
}

#[tokio::test(start_paused = true)]
async fn a_waits_time_out_is_real_time_and_no_tokio_timer() {
    let backend = MemoryBackend::builder().wait_timeout(20 * MILLI).build();
    publish(&backend, &["a"]).await;
    let (real, paused) = (std::time::Instant::now(), tokio::time::Instant::now());
    assert!(backend.wait_idle().await.is_err());
    assert!(real.elapsed() >= 20 * MILLI);
    assert_eq!(paused.elapsed(), Duration::ZERO);
}

#[tokio::test]
async fn an_endless_retry_ends_the_wait_long_before_its_time_out() {
    let backend = manual()
        .wait_timeout(Duration::MAX)
        .history_limit(100)
        .build();
    let mut stream = consume(&backend, 1).await;
    tokio::spawn(async move {
        while let Some(Ok(job)) = stream.next().await {
            // Even a new id does not hide that it is the same job.
            let again = Envelope::new("q", [b'x'; 32 * 1024]);
            job.retry(again, SECOND).await.unwrap();
        }
    });
    publish(&backend, &["a"]).await;

    let stuck = in_time(backend.wait_drained()).await.unwrap_err();
    assert_mentions(
        stuck,
        &["gave up early", "(xxxx", "on `q` has come back 10000 times"],
    );
    assert_eq!(backend.stats("q").acked, 10_000);
}

#[tokio::test]
async fn only_one_messages_comebacks_during_the_wait_count_against_it() {
    let backend = manual().history_limit(0).build();
    let (mut stream, mut delivery) = take_one(&backend).await;
    for _ in 0..10_000 {
        delivery.requeue().await.unwrap();
        delivery = next(&mut stream).await;
    }
    // One envelope, so one id, published as many jobs that each come back three times.
    let same = job("b");
    for _ in 0..4_000 {
        backend.publish(&same, None).await.unwrap();
    }
    let worker = async {
        delivery.requeue().await.unwrap();
        tokio::spawn(back_off(stream));
    };
    futures::join!(backend.wait_drained(), worker).0.unwrap();
    assert_eq!(backend.stats("q").succeeded, 4_001);
}
