use futures::StreamExt;
use membroker::{Backend, Error, EventKind, MemoryBackend, QueueConfig};

use crate::support::*;

on_every_executor! {
    async fn close_ends_the_stream_puts_back_the_unread_and_still_records_an_ack() {
        let backend = MemoryBackend::new();
        publish(&backend, &["a", "b", "c"]).await;
        let mut stream = consume(&backend, 5).await;
        let taken = next(&mut stream).await;
        assert!(!backend.is_closed());

        backend.close().await.unwrap();
        backend.close().await.unwrap();
        assert!(backend.is_closed());
        assert!(stream.next().await.is_none());
        assert!(stream.next().await.is_none());
        assert_eq!(texts(backend.peek("q")), ["b", "c"]);
        taken.ack().await.unwrap();
        assert_eq!(texts(backend.acked("q")), ["a"]);
    }

    async fn close_wakes_a_waiting_consumer() {
        let backend = MemoryBackend::new();
        let mut stream = consume(&backend, 1).await;
        let (item, closed) = futures::join!(stream.next(), backend.close());
        assert!(item.is_none() && closed.is_ok());
    }

    async fn after_close_new_work_is_refused_and_a_refused_settle_is_abandoned() {
        let backend = MemoryBackend::new();
        publish(&backend, &["a", "b", "c", "d"]).await;
        let mut taken = ready(&mut consume(&backend, 0).await);
        backend.close().await.unwrap();

        for outcome in [
            backend.declare(&[QueueConfig::new("q")]).await,
            backend.publish(&job("x"), None).await,
            backend.defer(&job("x"), SECOND).await,
            taken.remove(0).retry_after(SECOND).await,
            taken.remove(0).defer_for(SECOND).await,
            taken.remove(0).dead_letter("late").await,
        ] {
            assert!(matches!(outcome, Err(Error::ShutDown)), "{outcome:?}");
        }
        taken.remove(0).requeue().await.unwrap();
        assert_eq!(texts(backend.abandoned("q")), ["a", "b", "c"]);
        assert_eq!(texts(backend.peek("q")), ["d"]);
        assert!(consume(&backend, 1).await.next().await.is_none());
    }

    async fn a_delay_that_ends_after_close_drops_its_message_then() {
        let backend = MemoryBackend::new();
        backend.defer(&job("a"), HOUR).await.unwrap();
        backend.close().await.unwrap();
        assert_eq!(backend.deferred("q"), 1);

        backend.advance(HOUR);
        let stats = backend.stats("q");
        assert_eq!((stats.deferred, stats.pending, stats.dropped), (0, 0, 1));
        assert_eq!(kinds(&backend), [EventKind::Held, EventKind::Dropped]);
    }
}
