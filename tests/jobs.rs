//! Typed jobs.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use futures::executor::block_on;
use membroker::{
    Backend, Envelope, Error, Job, MemoryBackend, QueueConfig, Result, Uuid, Worker, runtime,
};
use serde::{Deserialize, Serialize};

#[derive(Debug, PartialEq, Serialize, Deserialize)]
enum Email {
    Welcome { user: u32 },
    Digest,
}

impl Job for Email {
    fn queue() -> QueueConfig {
        QueueConfig::new("emails")
    }
}

fn backend() -> MemoryBackend {
    MemoryBackend::builder().manual_clock().build()
}

fn publish_raw(backend: &MemoryBackend, payload: &str) {
    block_on(backend.publish(&Envelope::new("emails", payload), None)).unwrap();
}

#[test]
fn a_job_is_its_json_and_nothing_more() {
    let backend = backend();
    let id = block_on(Email::Welcome { user: 7 }.enqueue(&backend)).unwrap();
    let expected = Envelope::new("emails", r#"{"Welcome":{"user":7}}"#).with_id(id);
    assert_eq!(backend.peek("emails"), [expected]);
}

#[test]
fn enqueued_lists_every_kind_in_order_whether_delayed_or_not() {
    let (backend, hour) = (backend(), Duration::from_secs(3600));
    let id = block_on(Email::Digest.enqueue_after(&backend, hour)).unwrap();
    publish_raw(&backend, r#"{"Welcome":{"user":7}}"#);

    let expected = [Email::Digest, Email::Welcome { user: 7 }];
    assert_eq!(backend.enqueued::<Email>(), expected);
    let digest = &backend.scheduled("emails")[0];
    assert_eq!((digest.envelope.id, digest.due_in), (id, hour));
}

#[test]
#[should_panic = "a job on `emails` is not a `jobs::Email`: payload codec failed: expected value \
                  at line 1 column 1\n  payload: <xml/>\\n"]
fn enqueued_panics_on_another_payload_and_shows_it() {
    let backend = backend();
    publish_raw(&backend, "<xml/>\n");
    backend.enqueued::<Email>();
}

#[test]
fn enqueueing_declares_nothing() {
    let backend = MemoryBackend::builder().strict().build();
    let refused = block_on(Email::Digest.enqueue(&backend));
    assert!(matches!(refused, Err(Error::UnknownQueue(name)) if name == "emails"));
}

#[test]
fn an_overridden_envelope_is_what_gets_sent() {
    #[derive(Serialize, Deserialize)]
    struct Urgent;
    impl Job for Urgent {
        fn queue() -> QueueConfig {
            Email::queue()
        }
        fn envelope(&self) -> Result<Envelope> {
            Ok(Envelope::json(Self::queue().name, self)?.with_priority(9))
        }
    }
    let backend = backend();
    block_on(Urgent.enqueue(&backend)).unwrap();
    assert_eq!(backend.peek("emails")[0].priority, 9);
}

#[test]
fn a_value_with_no_json_form_is_refused() {
    #[derive(Serialize, Deserialize)]
    struct Grid(BTreeMap<[u8; 2], u8>);
    impl Job for Grid {
        fn queue() -> QueueConfig {
            QueueConfig::new("grids")
        }
    }
    let backend = backend();
    let refused = block_on(Grid([([0, 0], 1)].into()).enqueue(&backend));
    assert!(matches!(refused, Err(Error::Codec(_))));
    assert_eq!(backend.history(), []);
}

#[test]
fn an_enqueue_that_is_cancelled_sends_nothing() {
    let backend = backend();
    // Enough calls to meet the backend's occasional yield.
    let finished = (0..1_000).filter_map(|_| Email::Digest.enqueue(&backend).now_or_never());
    let finished = finished.count();
    assert!(finished < 1_000);
    assert_eq!(backend.pending("emails"), finished);
}

#[test]
fn a_payload_that_does_not_decode_is_a_dead_letter_at_once() {
    let backend = backend();
    publish_raw(&backend, r#"{"Welcome":{}}"#);
    let id = block_on(Email::Digest.enqueue(&backend)).unwrap();

    // A handler need not be `Send`.
    let handled = RefCell::new(Vec::new());
    let handler = Email::handler(async |email, envelope| {
        handled.borrow_mut().push((email, envelope.id));
        Ok(())
    });
    let drained = backend.wait_drained().map(Result::unwrap);
    block_on(Worker::new(backend.clone(), Email::queue()).run_until(drained, handler)).unwrap();

    assert_eq!(*handled.borrow(), [(Email::Digest, id)]);
    let (dead, reason) = &backend.dead_letters("emails")[0];
    assert_eq!(dead.attempt, 1);
    assert!(reason.contains("missing field `user`"), "{reason}");
}

#[test]
fn typed_jobs_can_be_sent_and_handled_in_spawned_tasks() {
    fn send(job: impl Job, backend: Arc<dyn Backend>) -> runtime::Task<Result<Uuid>> {
        runtime::spawn(async move { job.enqueue(&*backend).await })
    }
    block_on(runtime::paused(async {
        let backend = MemoryBackend::new();
        let handler = Email::handler(async |_, envelope| match envelope.attempt {
            1 => Err("busy".into()),
            _ => Ok(()),
        });
        runtime::spawn(Worker::new(backend.clone(), Email::queue()).run(handler));
        let sent = send(Email::Digest, Arc::new(backend.clone()));
        sent.await.unwrap();
        backend.wait_drained().await.unwrap();
        assert_eq!(backend.succeeded("emails")[0].attempt, 2);
    }));
}

#[test]
fn a_number_with_a_fraction_arrives_as_it_was_sent() {
    for sent in (0..1_000).map(|n| f64::from(n) / 7.0) {
        let arrived: f64 = Envelope::json("sums", &sent).unwrap().decode().unwrap();
        assert_eq!(arrived, sent);
    }
}
