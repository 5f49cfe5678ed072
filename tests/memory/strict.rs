use membroker::{Backend, Envelope, Error, MemoryBackend, QueueConfig};

use crate::support::*;

async fn strict() -> MemoryBackend {
    let backend = manual().strict().build();
    declare(&backend, "q").await;
    backend
}

#[tokio::test]
async fn an_undeclared_queue_is_an_error_that_names_it() {
    let backend = strict().await;
    let (mut stream, delivery) = take_one(&backend).await;
    let stray = Envelope::new("webhoks", "");
    for outcome in [
        backend.publish(&stray, None).await,
        backend.publish(&stray, Some(HOUR)).await,
        backend.defer(&stray, HOUR).await,
        backend
            .consume(&QueueConfig::new("webhoks"))
            .await
            .map(drop),
        delivery.retry(stray.clone(), HOUR).await,
    ] {
        let error = outcome.unwrap_err();
        assert!(matches!(&error, Error::UnknownQueue(name) if name == "webhoks"));
        assert_eq!(error.to_string(), "queue `webhoks` has not been declared");
    }
    assert_eq!(backend.queue_names(), ["q"]);
    assert_eq!(marks(&ready(&mut stream)), ["a*"]);
}

#[tokio::test]
async fn inspecting_an_undeclared_queue_panics_and_lists_the_known_ones() {
    let backend = manual().strict().build();
    assert_mentions(
        panic_text(|| backend.pending("webhoks")),
        &["no queue has been declared"],
    );

    declare(&backend, "webhooks").await;
    let inspections: [fn(&MemoryBackend, &str); 6] = [
        |backend, name| _ = backend.deferred(name),
        |backend, name| _ = backend.acked(name),
        |backend, name| _ = backend.dead_letters(name),
        |backend, name| _ = backend.scheduled(name),
        |backend, name| _ = backend.wait_idle_on(&[name]),
        |backend, name| _ = backend.wait_drained_on(&["webhooks", name]),
    ];
    for inspect in inspections {
        let text = panic_text(|| inspect(&backend, "webhoks"));
        assert_mentions(
            text,
            &["queue `webhoks` has not", "Declared queues: `webhooks`."],
        );
    }
    assert_eq!(backend.queue_config("webhoks"), None);
    assert_eq!(backend.pending("webhooks"), 0);
}

#[tokio::test]
async fn among_many_queues_the_panic_lists_the_most_alike_first() {
    let backend = manual().strict().build();
    for number in 0..12 {
        declare(&backend, &format!("audit-{number}")).await;
    }
    for name in ["weather", "notebooks", "webhooks"] {
        declare(&backend, name).await;
    }
    let text = panic_text(|| backend.pending("webhoks"));
    assert_mentions(
        text,
        &[
            "queues: `webhooks`, `notebooks`, `weather`, `audit-0`",
            ", and 3 more.",
        ],
    );
}

#[tokio::test]
async fn a_delivery_that_is_dropped_unsettled_is_put_back() {
    let backend = strict().await;
    let (mut stream, delivery) = take_one(&backend).await;
    drop(delivery);
    assert_eq!(marks(&ready(&mut stream)), ["a*"]);
    assert!(backend.abandoned("q").is_empty());
}

#[tokio::test]
async fn the_next_worker_gets_an_aborted_workers_jobs_in_order() {
    let backend = MemoryBackend::builder().requeue_on_drop().build();
    publish(&backend, &["1", "2", "3", "4", "5"]).await;
    let mut stream = consume(&backend, 16).await;
    let worker = tokio::spawn(async move {
        let _taken = [
            next(&mut stream).await,
            next(&mut stream).await,
            next(&mut stream).await,
        ];
        std::future::pending::<()>().await;
    });
    backend
        .wait_until(|backend| backend.history().len() >= 8)
        .await
        .unwrap();
    worker.abort();
    assert!(worker.await.unwrap_err().is_cancelled());

    assert_eq!(
        marks(&ready(&mut consume(&backend, 16).await)),
        ["1*", "2*", "3*", "4*", "5*"]
    );
}

#[tokio::test]
async fn a_priority_above_the_maximum_sorts_as_the_maximum_and_keeps_its_value() {
    for (backend, order) in [
        (strict().await, [10, 255, 11, 9]),
        (manual().build(), [255, 11, 10, 9]),
    ] {
        declare(&backend, "q").await;
        for priority in [9, 10, 255, 11] {
            backend
                .publish(&job("").with_priority(priority), None)
                .await
                .unwrap();
        }
        let priorities: Vec<_> = backend.peek("q").iter().map(|e| e.priority).collect();
        assert_eq!(priorities, order);
    }
}

#[tokio::test]
async fn another_max_priority_is_refused_and_another_prefetch_is_not() {
    let backend = strict().await;
    let config = |name: &str, max| QueueConfig::new(name).with_max_priority(max);
    let error = backend
        .declare(&[config("new", 1), config("q", 3)])
        .await
        .unwrap_err();
    assert_mentions(
        error,
        &["invalid input", "`q` has max_priority 10", "with 3"],
    );
    let twice = backend.declare(&[config("new", 1), config("new", 2)]).await;
    assert!(matches!(twice, Err(Error::Invalid(_))));
    assert_eq!(backend.queue_names(), ["q"]);

    backend
        .declare(&[QueueConfig::new("q").with_prefetch(1)])
        .await
        .unwrap();
}

#[tokio::test]
async fn a_delay_of_over_365_days_is_refused() {
    let backend = strict().await;
    publish_after(&backend, "longest", 365 * DAY).await;
    let error = backend
        .defer(&job(""), 365 * DAY + MILLI)
        .await
        .unwrap_err();
    assert_mentions(error, &["invalid input", "365d0.001s", "365 days"]);

    let (mut stream, delivery) = take_one(&backend).await;
    assert!(matches!(
        delivery.retry_after(366 * DAY).await,
        Err(Error::Invalid(_))
    ));
    assert_eq!(marks(&ready(&mut stream)), ["a*"]);
}

#[tokio::test]
async fn after_close_consume_and_ack_are_refused_and_the_message_is_put_back() {
    let backend = strict().await;
    let (_stream, delivery) = take_one(&backend).await;
    backend.close().await.unwrap();
    assert!(matches!(
        backend.consume(&QueueConfig::new("q")).await,
        Err(Error::ShutDown)
    ));
    assert!(matches!(delivery.ack().await, Err(Error::ShutDown)));
    assert_eq!((backend.pending("q"), backend.stats("q").acked), (1, 0));
}

#[tokio::test]
async fn a_replicated_queue_has_no_priorities_and_cannot_change_its_kind() {
    let (strict, lenient) = (manual().strict().build(), manual().build());
    let plain = |name| QueueConfig::new(name).with_max_priority(0);
    let first = [plain("plain"), plain("q").replicated()];
    let refused = [
        (plain("plain").replicated(), "is not replicated"),
        (plain("q"), "`q` is replicated, and"),
        (
            plain("new").replicated().with_max_priority(3),
            "must be 0, but is 3",
        ),
    ];
    strict.declare(&first).await.unwrap();
    lenient.declare(&first).await.unwrap();
    for (config, why) in refused {
        let config = [config];
        let error = strict.declare(&config).await.unwrap_err();
        assert!(matches!(error, Error::Invalid(_)));
        assert_mentions(error, &[why]);
        lenient.declare(&config).await.unwrap();
    }

    publish(&strict, &["first"]).await;
    let urgent = job("second").with_priority(9);
    strict.publish(&urgent, None).await.unwrap();
    assert_eq!(texts(strict.peek("q")), ["first", "second"]);
}
