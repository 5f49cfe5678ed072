//! The plain types, `Producer`, and the traits' shape.

use std::error::Error as _;
use std::fmt::Debug;
use std::sync::Arc;

use futures::StreamExt;
use membroker::*;

use crate::support::*;

#[test]
fn public_types_cross_threads_and_are_debug() {
    fn shareable<T: Debug + Send + Sync + 'static>() {}
    fn spawnable<T: Send + 'static>(_: T) {}
    shareable::<(Envelope, QueueConfig, Error, Producer, Box<dyn Delivery>)>();
    shareable::<(Arc<dyn Backend>, Arc<dyn Admin>)>();
    shareable::<(
        MemoryBackend,
        MemoryBackendBuilder,
        Stuck,
        Outage,
        Connection,
        Depth,
        Select,
    )>();
    shareable::<(
        Worker,
        JobError,
        runtime::Task<()>,
        runtime::TimedOut,
        runtime::Portable,
    )>();
    shareable::<(
        Event,
        EventKind,
        QueueStats,
        Scheduled,
        Fault,
        Op,
        InjectedFault,
    )>();

    let backend = MemoryBackend::new();
    spawnable((backend.wait_idle(), backend.wait_idle_on(&["q"])));
    spawnable((backend.wait_drained(), backend.wait_drained_on(&["q"])));
    spawnable(backend.wait_until(MemoryBackend::is_closed));
}

#[test]
fn a_new_envelope_is_a_first_attempt_with_an_id_of_its_own() {
    let envelope = job("a");
    assert_eq!(
        (envelope.attempt, envelope.deferrals, envelope.priority),
        (1, 0, 0)
    );
    assert_ne!(envelope.id, job("a").id);
}

#[test]
fn ids_are_version_4_and_each_of_their_other_bits_varies() {
    let ids = std::collections::BTreeSet::from_iter((0..10_000).map(|_| job("").id));
    assert_eq!(ids.len(), 10_000);
    assert!(ids.iter().all(|id| id.get_version_num() == 4));
    let times_set = |bit: u32| ids.iter().filter(|id| id.as_u128() >> bit & 1 == 1).count();
    let balanced = (0..128).filter(|&bit| (4_500..5_500).contains(&times_set(bit)));
    assert_eq!(balanced.count(), 122);
}

#[test]
fn a_derived_id_is_version_5_with_the_jobs_id_as_its_namespace() {
    // The example in the appendix of RFC 9562.
    let parent = job("a").with_id(Uuid::NAMESPACE_DNS);
    let derived = parent.derive_id("www.example.com");
    assert_eq!(derived.to_string(), "2ed6657d-e927-568b-95e1-2665a8aea6a2");
    assert_ne!(parent.derive_id("other"), derived);
}

#[test]
fn only_a_lost_connection_and_a_backends_own_error_are_transient() {
    let errors = [
        Error::Disconnected,
        Error::backend("disk full"),
        Error::ShutDown,
        Error::UnknownQueue("q".into()),
        Error::Invalid("too long".into()),
        Error::Codec("not JSON".into()),
    ];
    let transient = errors.map(|error| error.is_transient());
    assert_eq!(transient, [true, true, false, false, false, false]);
}

#[test]
fn a_builder_shows_its_settings() {
    assert_mentions(
        format!("{:?}", manual().strict()),
        &["Manual", "strict: true", "10s"],
    );
}

#[test]
fn with_payload_does_not_copy() {
    let payload = vec![7; 100];
    let address = payload.as_ptr();
    assert_eq!(job("").with_payload(payload).payload.as_ptr(), address);
}

#[test]
fn attempts_and_deferrals_saturate() {
    let mut envelope = job("a");
    (envelope.attempt, envelope.deferrals) = (u32::MAX, u32::MAX);
    assert_eq!(envelope.next_attempt().next_deferral(0), envelope);
}

#[tokio::test]
async fn a_producer_declares_its_queue_and_returns_each_jobs_id() {
    let backend = manual().strict().build();
    let config = QueueConfig::new("q").with_prefetch(3);
    let producer = Producer::new(backend.clone(), config.clone())
        .await
        .unwrap();
    assert_eq!(backend.queue_config("q"), Some(config));
    assert_mentions(format!("{producer:?}"), &["Producer", "\"q\""]);

    let now = producer.enqueue("now").await.unwrap();
    let later = producer.enqueue_after(b"later", SECOND).await.unwrap();
    let ahead = producer.clone().defer(vec![1], SECOND).await.unwrap();
    assert_eq!((backend.pending("q"), backend.deferred("q")), (1, 1));
    backend.advance(SECOND);
    let order: Vec<_> = backend
        .peek("q")
        .iter()
        .map(|e| (e.id, e.priority))
        .collect();
    assert_eq!(order, [(ahead, 255), (now, 0), (later, 0)]);
}

#[tokio::test]
async fn a_backend_works_behind_box_and_arc() {
    let backend = manual().strict().build();
    let boxed: Box<dyn Backend> = Box::new(backend.clone());
    let shared: Arc<dyn Backend> = Arc::new(boxed);
    let shared = Arc::new(shared);
    let queue = QueueConfig::new("q");

    shared.declare(std::slice::from_ref(&queue)).await.unwrap();
    shared.publish(&job("a"), None).await.unwrap();
    shared.defer(&job("b"), HOUR).await.unwrap();
    let delivery = shared
        .consume(&queue)
        .await
        .unwrap()
        .next()
        .await
        .unwrap()
        .unwrap();
    assert_mentions(format!("{delivery:?}"), &["b\"a\"", "redelivered: false"]);
    shared.close().await.unwrap();
    assert!(backend.is_closed() && backend.deferred("q") == 1);
}

#[test]
fn a_backend_error_shows_and_keeps_its_source() {
    let error = Error::backend(std::io::Error::other("disk full"));
    assert_mentions(&error, &["disk full"]);
    assert!(error.source().unwrap().is::<std::io::Error>());
}

#[cfg(feature = "json")]
#[test]
fn json_round_trips_and_failures_are_codec_errors() {
    let envelope = Envelope::json("q", &("to", 7)).unwrap();
    assert_eq!(envelope.decode::<(&str, u8)>().unwrap(), ("to", 7));
    assert!(matches!(envelope.decode::<bool>(), Err(Error::Codec(_))));

    let keys_are_not_text = std::collections::BTreeMap::from([((1, 2), 3)]);
    assert!(matches!(
        Envelope::json("q", &keys_are_not_text),
        Err(Error::Codec(_))
    ));
}
