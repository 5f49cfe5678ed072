use membroker::{Backend, Envelope, MemoryBackend, QueueConfig, QueueStats};

use crate::support::*;

on_every_executor! {
    async fn declaring_again_disturbs_no_message_or_consumer() {
        let backend = MemoryBackend::new();
        declare(&backend, "q").await;
        let mut stream = consume(&backend, 1).await;
        publish(&backend, &["a", "b"]).await;
        let before = backend.stats("q");

        declare(&backend, "q").await;
        assert_eq!(backend.stats("q"), before);
        assert_eq!(marks(&ready(&mut stream)), ["a"]);
    }

    async fn clones_share_one_state_and_separate_backends_share_nothing() {
        let (backend, other) = (MemoryBackend::new(), MemoryBackend::default());
        publish(&backend.clone(), &["a"]).await;
        assert_eq!((backend.pending("q"), other.pending("q")), (1, 0));
    }

    async fn using_a_queue_creates_it_and_inspecting_one_does_not() {
        let backend = MemoryBackend::new();
        backend.publish(&Envelope::new("plain", ""), None).await.unwrap();
        backend.publish(&Envelope::new("delayed", ""), Some(HOUR)).await.unwrap();
        backend.defer(&Envelope::new("held", ""), HOUR).await.unwrap();
        drop(consume(&backend, 1).await);

        assert_eq!(backend.stats("unknown"), QueueStats::default());
        assert!(backend.acked("unknown").is_empty());
        assert_eq!(backend.queue_names(), ["delayed", "held", "plain", "q"]);
    }

    async fn a_queue_has_no_config_until_its_first_declare_which_then_stands() {
        let backend = MemoryBackend::new();
        publish(&backend, &["a"]).await;
        assert_eq!(backend.queue_config("q"), None);

        let first = QueueConfig::new("q").with_prefetch(3);
        let second = QueueConfig::new("q").with_max_priority(1);
        backend.declare(&[first.clone(), second]).await.unwrap();
        declare(&backend, "q").await;
        assert_eq!(backend.queue_config("q"), Some(first));
    }

    async fn an_envelope_arrives_as_it_was_sent_and_its_payload_is_not_copied() {
        let backend = MemoryBackend::new();
        let sent = Envelope::new("q", Vec::from_iter(0..=255))
            .with_header("CC", "x")
            .with_header("\0\n日本", "")
            .next_attempt()
            .next_deferral(200);
        backend.publish(&sent, None).await.unwrap();

        let delivery = next(&mut consume(&backend, 1).await).await;
        assert_eq!(delivery.envelope(), &sent);
        assert_eq!(delivery.envelope().payload.as_ptr(), sent.payload.as_ptr());
    }

    async fn all_256_priorities_are_distinct_and_ties_keep_publish_order() {
        let backend = MemoryBackend::new();
        for round in ["first", "second"] {
            for step in 0..=255u8 {
                let envelope = job(round).with_priority(step.wrapping_mul(37));
                backend.publish(&envelope, None).await.unwrap();
            }
        }
        let delivered: Vec<_> = (ready(&mut consume(&backend, 0).await).iter())
            .map(|delivery| (delivery.envelope().priority, text(delivery.envelope())))
            .collect();
        let expected: Vec<_> = (0..=255u8)
            .rev()
            .flat_map(|priority| ["first", "second"].map(|round| (priority, round.to_owned())))
            .collect();
        assert_eq!(delivered, expected);
    }
}
