use std::time::Duration;

use membroker::{Backend, MemoryBackend};

use crate::support::*;

on_every_executor! {
    async fn a_delay_wakes_the_consumer_no_sooner_than_asked_and_blocks_no_other() {
        let backend = MemoryBackend::new();
        let mut stream = consume(&backend, 1).await;
        publish_after(&backend, "long", HOUR).await;
        let start = backend.elapsed();
        publish_after(&backend, "short", 10 * MILLI).await;

        assert_eq!(marks(&[next(&mut stream).await]), ["short"]);
        assert!(backend.elapsed() - start >= 10 * MILLI);
        assert_eq!(backend.stats("q").delayed, 1);
    }

    async fn released_messages_are_ordered_like_plain_ones() {
        let backend = MemoryBackend::new();
        publish_after(&backend, "delayed 0", HOUR).await;
        backend.defer(&job("held 5").with_priority(5), HOUR).await.unwrap();
        backend.publish(&job("delayed 9").with_priority(9), Some(HOUR)).await.unwrap();
        backend.publish(&job("plain 5").with_priority(5), None).await.unwrap();
        publish(&backend, &["plain 0"]).await;

        backend.advance(HOUR);
        assert_eq!(
            texts(backend.peek("q")),
            ["delayed 9", "plain 5", "held 5", "plain 0", "delayed 0"]
        );
    }

    async fn equal_delays_keep_publish_order() {
        let backend = MemoryBackend::new();
        let mut stream = consume(&backend, 0).await;
        for number in 0..1_000 {
            publish_after(&backend, &number.to_string(), 5 * MILLI).await;
        }
        for number in 0..1_000 {
            assert_eq!(text(next(&mut stream).await.envelope()), number.to_string());
        }
    }

    async fn advance_brings_a_sleeping_timer_forward() {
        let backend = MemoryBackend::new();
        let mut stream = consume(&backend, 2).await;
        publish_after(&backend, "soon", MILLI).await;
        publish_after(&backend, "late", HOUR).await;
        next(&mut stream).await;

        backend.advance(HOUR - 20 * MILLI);
        assert_eq!(marks(&[next(&mut stream).await]), ["late"]);
    }

    async fn a_huge_delay_never_ends_and_other_jobs_flow() {
        let backend = MemoryBackend::new();
        let mut stream = consume(&backend, 1).await;
        for delay in [Duration::MAX, Duration::from_secs(u64::MAX / 2), 30 * 365 * DAY] {
            publish_after(&backend, "never", delay).await;
            backend.defer(&job("never"), delay).await.unwrap();
            publish(&backend, &["a", "b"]).await;
            next(&mut stream).await.retry_after(delay).await.unwrap();
            next(&mut stream).await.defer_for(delay).await.unwrap();
        }
        backend.advance(Duration::MAX);
        publish_after(&backend, "flows", MILLI).await;
        assert_eq!(marks(&[next(&mut stream).await]), ["flows"]);

        let due: Vec<_> = backend.scheduled("q").iter().map(|s| s.due_in).collect();
        assert_eq!(due, [Duration::MAX; 12]);
    }

    async fn a_delay_just_short_of_30_years_does_end() {
        let backend = MemoryBackend::new();
        publish_after(&backend, "a", 30 * 365 * DAY - SECOND).await;
        backend.advance(30 * 365 * DAY);
        assert_eq!(backend.pending("q"), 1);
    }
}
