//! `Admin` on the fake.

use futures::{FutureExt, StreamExt};
use membroker::{Admin, Backend, Envelope, Error, EventKind, MemoryBackend, Select};

use crate::support::*;

async fn dead_letter(backend: &MemoryBackend, jobs: &[Envelope]) {
    let mut stream = consume(backend, 1).await;
    for job in jobs {
        backend.publish(job, None).await.unwrap();
        next(&mut stream)
            .await
            .dead_letter(&text(job))
            .await
            .unwrap();
    }
}

#[tokio::test]
async fn a_redriven_job_starts_afresh_and_is_still_counted_as_dead_lettered() {
    let backend = manual().build();
    let fresh = job("a").with_priority(3).with_header("tenant", "7");
    let worn = fresh.next_attempt().next_deferral(3);
    dead_letter(
        &backend,
        &[worn.with_header("membroker-interruptions", "5")],
    )
    .await;

    assert_eq!(backend.redrive("q", Select::All).await.unwrap(), 1);
    assert_eq!(backend.peek("q"), [fresh]);
    assert_eq!(backend.dead_letters("q"), []);
    assert_eq!(backend.stats("q").dead_lettered, 1);
    assert_eq!(kinds(&backend).last(), Some(&EventKind::Redriven));
}

#[tokio::test]
async fn dead_letters_are_selected_by_age_or_by_id() {
    let backend = manual().history_limit(0).build();
    let [a, b, c, d] = ["a", "b", "c", "d"].map(job);
    dead_letter(&backend, &[a, b.clone(), c, b.clone(), d]).await;
    let reasons = async |limit| {
        let listed = backend.list_dead_letters("q", limit).await.unwrap();
        String::from_iter(listed.into_iter().map(|(_, reason)| reason))
    };
    assert_eq!(reasons(3).await, "abc");

    assert_eq!(backend.discard("q", Select::Id(b.id)).await.unwrap(), 2);
    assert_eq!(backend.redrive("q", Select::Oldest(2)).await.unwrap(), 2);
    assert_eq!(texts(backend.peek("q")), ["a", "c"]);
    let depth = backend.depth("q").await.unwrap();
    assert_eq!(
        (depth.pending, depth.dead_letters, depth.consumers),
        (2, 1, 0)
    );
    assert_eq!(backend.discard("q", Select::Oldest(9)).await.unwrap(), 1);
    assert_eq!(reasons(9).await, "");
}

#[tokio::test]
async fn deleting_a_queue_takes_all_of_it_and_ends_its_streams_and_waits() {
    let backend = manual().strict().build();
    declare(&backend, "q").await;
    dead_letter(&backend, &[job("dead")]).await;
    publish(&backend, &["held", "also held", "unread", "pending"]).await;
    publish_after(&backend, "delayed", HOUR).await;
    let mut stream = consume(&backend, 3).await;
    let (acked, retried) = (next(&mut stream).await, next(&mut stream).await);
    let mut wait = Box::pin(backend.wait_drained_on(&["q"]));
    assert!(futures::poll!(&mut wait).is_pending());

    backend.delete_queue("q").await.unwrap();
    in_time(wait).await.unwrap();
    assert!(backend.queue_names().is_empty());
    let purged = kinds(&backend)
        .into_iter()
        .filter(|&kind| kind == EventKind::Purged);
    assert_eq!(purged.count(), 5);

    declare(&backend, "q").await;
    assert!(matches!(stream.next().await, Some(Err(Error::UnknownQueue(name))) if name == "q"));
    assert!(stream.next().await.is_none());
    acked.ack().await.unwrap();
    assert!(matches!(
        retried.retry_after(SECOND).await,
        Err(Error::UnknownQueue(_))
    ));
    backend.advance(DAY);
    assert_eq!(backend.stats("q"), Default::default());
}

#[tokio::test]
async fn admin_calls_fail_as_other_calls_do() {
    let (lenient, strict) = (manual().build(), manual().strict().build());
    assert_eq!(lenient.depth("q").await.unwrap().pending, 0);
    assert!(lenient.queue_names().is_empty());
    assert!(matches!(lenient.purge("").await, Err(Error::Invalid(_))));

    let client = strict.connect();
    let error = || client.depth("q").now_or_never().unwrap().unwrap_err();
    assert!(matches!(error(), Error::UnknownQueue(_)));
    let _outage = strict.outage();
    assert!(matches!(error(), Error::Disconnected));
    client.close().await.unwrap();
    assert!(matches!(error(), Error::ShutDown));
}

/// A failed `debug_assert` is another such panic, and must fail its test rather than hang it.
#[test]
fn a_panic_under_the_lock_does_not_block_the_calls_after_it() {
    struct PanicsOnDrop;
    impl AsRef<[u8]> for PanicsOnDrop {
        fn as_ref(&self) -> &[u8] {
            b"a"
        }
    }
    impl Drop for PanicsOnDrop {
        fn drop(&mut self) {
            panic!("a faulty payload");
        }
    }

    let backend = MemoryBackend::builder().history_limit(0).build();
    let mut faulty = Envelope::new("other", "");
    faulty.payload = membroker::Bytes::from_owner(PanicsOnDrop);
    block_on(backend.publish(&faulty, None)).unwrap();
    drop(faulty);
    let panic = panic_text(|| block_on(backend.purge("other")));
    assert_eq!(panic, "a faulty payload");

    block_on(publish(&backend, &["b"]));
    assert_eq!(texts(backend.peek("q")), ["b"]);
}
