use std::time::Duration;

use membroker::{Backend, Envelope, Error, MemoryBackend};

use crate::support::*;

on_every_executor! {
    async fn a_retry_sends_next_as_given_and_acks_the_original() {
        let backend = MemoryBackend::new();
        let (_stream, delivery) = take_one(&backend).await;
        let (original, successor) = (delivery.envelope().clone(), Envelope::new("other", "b"));
        delivery.retry(successor.clone(), Duration::ZERO).await.unwrap();
        assert_eq!(backend.acked("q"), [original]);
        assert_eq!(backend.peek("other"), [successor]);
    }

    async fn retry_after_spends_an_attempt_and_defer_for_does_not() {
        let backend = MemoryBackend::new();
        let (mut stream, delivery) = take_one(&backend).await;
        let id = delivery.envelope().id;
        delivery.retry_after(2 * MILLI).await.unwrap();
        next(&mut stream).await.defer_for(2 * MILLI).await.unwrap();

        let last = next(&mut stream).await;
        let Envelope { attempt, deferrals, priority, .. } = *last.envelope();
        assert_eq!((last.envelope().id, attempt, deferrals, priority), (id, 2, 1, 255));
        assert!(!last.redelivered());
    }

    async fn acked_lists_acks_retries_and_deferrals_in_order_but_no_dead_letters() {
        let backend = MemoryBackend::new();
        publish(&backend, &["ack", "dead", "defer", "retry"]).await;
        let mut deliveries = ready(&mut consume(&backend, 0).await);
        deliveries.pop().unwrap().retry_after(HOUR).await.unwrap();
        deliveries.pop().unwrap().defer_for(HOUR).await.unwrap();
        let dead = deliveries.pop().unwrap();
        let envelope = dead.envelope().clone();
        dead.dead_letter("bad\naddress").await.unwrap();
        deliveries.pop().unwrap().ack().await.unwrap();

        assert_eq!(texts(backend.acked("q")), ["retry", "defer", "ack"]);
        assert_eq!(texts(backend.succeeded("q")), ["ack"]);
        assert_eq!(backend.dead_letters("q"), [(envelope, "bad\naddress".to_owned())]);
    }

    async fn a_retry_or_deferral_with_an_invalid_next_puts_the_original_back() {
        let backend = MemoryBackend::new();
        let (mut stream, delivery) = take_one(&backend).await;
        let outcome = delivery.retry(Envelope::new("", "b"), SECOND).await;
        assert!(matches!(outcome, Err(Error::Invalid(_))));
        let outcome = next(&mut stream).await.defer(Envelope::new("", "b"), SECOND).await;
        assert!(matches!(outcome, Err(Error::Invalid(_))));

        assert!(backend.acked("q").is_empty());
        assert_eq!(marks(&ready(&mut stream)), ["a*"]);
    }

    async fn a_delivery_that_is_dropped_unsettled_is_abandoned() {
        let backend = MemoryBackend::new();
        publish(&backend, &["dropped", "never awaited"]).await;
        let mut stream = consume(&backend, 1).await;
        drop(next(&mut stream).await);
        drop(next(&mut stream).await.ack());

        assert_eq!(texts(backend.abandoned("q")), ["dropped", "never awaited"]);
        assert!(ready(&mut stream).is_empty());
        assert!(backend.acked("q").is_empty());
    }

    async fn deferred_counts_holds_alone() {
        let backend = MemoryBackend::new();
        publish(&backend, &["a", "b"]).await;
        let mut deliveries = ready(&mut consume(&backend, 0).await);
        deliveries.pop().unwrap().retry_after(HOUR).await.unwrap();
        publish_after(&backend, "delayed", HOUR).await;
        backend.defer(&job("no hold"), Duration::ZERO).await.unwrap();
        assert_eq!((backend.deferred("q"), backend.pending("q")), (0, 1));

        deliveries.pop().unwrap().defer_for(HOUR).await.unwrap();
        backend.defer(&job("held"), HOUR).await.unwrap();
        assert_eq!((backend.deferred("q"), backend.stats("q").delayed), (2, 2));
        backend.advance(HOUR);
        assert_eq!((backend.deferred("q"), backend.pending("q")), (0, 5));
    }
}
