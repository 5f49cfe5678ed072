use membroker::{Backend, MemoryBackend, QueueConfig};

use crate::support::*;

on_every_executor! {
    async fn a_consumer_is_given_its_prefetch_without_polling() {
        for (prefetch, pending) in [(1, 4), (3, 2), (0, 0)] {
            let backend = MemoryBackend::new();
            backend.declare(&[QueueConfig::new("q").with_prefetch(2)]).await.unwrap();
            publish(&backend, &["a"; 5]).await;
            let mut stream = consume(&backend, prefetch).await;
            assert_eq!(backend.pending("q"), pending);
            assert_eq!(backend.stats("q").in_flight, 5 - pending);
            assert_eq!(ready(&mut stream).len(), 5 - pending);
        }
    }

    async fn however_a_delivery_ends_its_slot_is_free_again() {
        let backend = MemoryBackend::new();
        publish(&backend, &["a", "b", "c", "d", "e", "f"]).await;
        let mut stream = consume(&backend, 1).await;
        let mut only = || {
            let mut deliveries = ready(&mut stream);
            assert_eq!(deliveries.len(), 1);
            deliveries.remove(0)
        };
        only().ack().await.unwrap();
        only().retry_after(HOUR).await.unwrap();
        only().defer_for(HOUR).await.unwrap();
        only().dead_letter("no").await.unwrap();
        drop(only());
        only().requeue().await.unwrap();
        assert_eq!(marks(&[only()]), ["f*"]);
    }

    async fn consumers_take_turns_while_they_have_room() {
        let backend = MemoryBackend::new();
        let mut streams = Vec::new();
        for prefetch in [1, 3, 5] {
            streams.push(consume(&backend, prefetch).await);
        }
        publish(&backend, &["0", "1", "2", "3", "4", "5", "6", "7", "8"]).await;
        let shares: Vec<_> = streams.iter_mut().map(|s| marks(&ready(s)).join(" ")).collect();
        assert_eq!(shares, ["0", "1 3 5", "2 4 6 7 8"]);
    }

    async fn a_consumer_that_regains_room_goes_last() {
        let backend = MemoryBackend::new();
        let (mut first, delivery) = take_one(&backend).await;
        let mut second = consume(&backend, 1).await;
        delivery.ack().await.unwrap();
        let mut third = consume(&backend, 1).await;

        publish(&backend, &["1", "2", "3"]).await;
        let shares = [&mut second, &mut first, &mut third].map(|s| marks(&ready(s)).join(" "));
        assert_eq!(shares, ["1", "2", "3"]);
    }

    async fn messages_that_are_put_back_regain_their_places_in_any_order() {
        let backend = MemoryBackend::new();
        publish(&backend, &["a", "b", "c", "d"]).await;
        let mut taken = ready(&mut consume(&backend, 3).await);
        for index in [1, 1, 0] {
            taken.remove(index).requeue().await.unwrap();
        }
        assert_eq!(marks(&ready(&mut consume(&backend, 0).await)), ["a*", "b*", "c*", "d"]);
    }

    async fn dropping_a_stream_puts_its_unread_messages_back_behind_higher_priorities() {
        let backend = MemoryBackend::new();
        let unread = consume(&backend, 1).await;
        publish(&backend, &["1", "2"]).await;
        backend.publish(&job("3").with_priority(9), None).await.unwrap();
        drop(unread);
        assert_eq!(marks(&ready(&mut consume(&backend, 0).await)), ["3", "1*", "2"]);
    }

    async fn a_delivery_can_be_settled_after_its_stream_is_dropped() {
        let backend = MemoryBackend::new();
        publish(&backend, &["a", "b"]).await;
        let mut stream = consume(&backend, 5).await;
        let mut other = consume(&backend, 5).await;
        let delivery = next(&mut stream).await;
        drop(stream);

        assert_eq!(marks(&ready(&mut other)), ["b*"]);
        delivery.ack().await.unwrap();
        assert_eq!(texts(backend.acked("q")), ["a"]);
    }

    async fn a_publish_wakes_a_waiting_consumer() {
        let backend = MemoryBackend::new();
        let mut stream = consume(&backend, 1).await;
        let (delivery, ()) = futures::join!(next(&mut stream), publish(&backend, &["a"]));
        assert_eq!(marks(&[delivery]), ["a"]);
    }
}
