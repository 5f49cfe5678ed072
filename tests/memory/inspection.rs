use std::time::Duration;

use membroker::EventKind::*;
use membroker::{Backend, MemoryBackend};

use crate::support::*;

/// Takes one job through every settle.
async fn eventful_run(backend: &MemoryBackend) {
    let mut stream = consume(backend, 1).await;
    publish_after(backend, "a", SECOND).await;
    backend.advance(2 * SECOND);
    next(&mut stream).await.requeue().await.unwrap();
    next(&mut stream).await.retry_after(HOUR).await.unwrap();
    backend.advance(HOUR);
    next(&mut stream)
        .await
        .defer_for(Duration::ZERO)
        .await
        .unwrap();
    next(&mut stream)
        .await
        .dead_letter("gave up")
        .await
        .unwrap();
    backend.defer(&job("b"), Duration::ZERO).await.unwrap();
    next(&mut stream).await.ack().await.unwrap();
    publish(backend, &["c"]).await;
    drop(next(&mut stream).await);
}

#[tokio::test]
async fn history_has_each_event_with_its_time_original_envelope_delay_and_reason() {
    let backend = manual().build();
    eventful_run(&backend).await;
    let history = backend.history();
    let events: Vec<_> = (history.iter().filter(|event| event.kind != Delivered))
        .map(|e| {
            (
                e.at.as_secs(),
                e.kind,
                e.envelope.attempt,
                e.delay,
                e.reason.as_deref(),
            )
        })
        .collect();
    assert_eq!(
        events,
        [
            (0, Published, 1, Some(SECOND), None),
            (1, Released, 1, None, None),
            (2, Requeued, 1, None, None),
            (2, Retried, 1, Some(HOUR), None),
            (3602, Released, 2, None, None),
            (3602, Deferred, 2, Some(Duration::ZERO), None),
            (3602, DeadLettered, 2, None, Some("gave up")),
            (3602, Held, 1, Some(Duration::ZERO), None),
            (3602, Succeeded, 1, None, None),
            (3602, Published, 1, None, None),
            (3602, Abandoned, 1, None, Some("dropped unsettled")),
        ]
    );
    assert_eq!(history.len(), events.len() + 6);
    assert_eq!(texts(backend.published("q")), ["a", "b", "c"]);
}

#[tokio::test]
async fn the_same_calls_on_a_manual_clock_give_the_same_history() {
    let mut histories = Vec::new();
    for _ in 0..2 {
        let backend = manual().build();
        eventful_run(&backend).await;
        let mut history = backend.history();
        history
            .iter_mut()
            .for_each(|event| event.envelope.id = Default::default());
        histories.push(history);
    }
    assert_eq!(histories[0], histories[1]);
}

#[tokio::test]
async fn scheduled_lists_the_time_left_soonest_first() {
    let backend = manual().build();
    publish_after(&backend, "late", HOUR).await;
    backend.defer(&job("held"), 5 * SECOND).await.unwrap();
    publish_after(&backend, "tie", 5 * SECOND).await;
    backend.advance(SECOND);

    let scheduled: Vec<_> = (backend.scheduled("q").iter())
        .map(|entry| {
            (
                text(&entry.envelope),
                entry.due_in.as_secs(),
                entry.deferred,
            )
        })
        .collect();
    let expected = [("held", 4, true), ("tie", 4, false), ("late", 3599, false)];
    assert_eq!(
        scheduled,
        expected.map(|(text, due, held)| (text.to_owned(), due, held))
    );
}

#[tokio::test]
async fn a_history_limit_keeps_the_latest_entries_exact_counts_and_every_dead_letter() {
    for limit in [0, 2] {
        let backend = manual().history_limit(limit).build();
        let mut stream = consume(&backend, 1).await;
        for payload in ["1", "2", "3"] {
            publish(&backend, &[payload; 3]).await;
            next(&mut stream).await.dead_letter("no").await.unwrap();
            drop(next(&mut stream).await);
            next(&mut stream).await.ack().await.unwrap();
        }

        for list in [
            backend.acked("q"),
            backend.succeeded("q"),
            backend.abandoned("q"),
        ] {
            assert_eq!(texts(list), ["2", "3"][2 - limit..]);
        }
        assert_eq!(texts(backend.published("q")), ["3", "3"][2 - limit..]);
        assert_eq!(kinds(&backend), [Delivered, Succeeded][2 - limit..]);
        let stats = backend.stats("q");
        assert_eq!((stats.acked, stats.succeeded, stats.abandoned), (3, 3, 3));
        assert_eq!(backend.dead_letters("q").len(), 3);
    }
}
