//! `Admin`, where the differential test cannot reach: failures, cancellations and quorum queues.

use std::collections::BTreeSet;

use futures::StreamExt;
use membroker::{Admin, Backend, Error, RabbitMqBackend, Select, Uuid};

use crate::support::*;

async fn classic_and_replicated(backend: &RabbitMqBackend) -> [Queue; 2] {
    [
        Queue::declared(backend).await,
        Queue::replicated(backend).await,
    ]
}

async fn listed(backend: &RabbitMqBackend, queue: &Queue, limit: usize) -> String {
    let letters = backend.list_dead_letters(&queue.0, limit).await.unwrap();
    Vec::from_iter(letters.iter().map(|(job, _)| payload(job))).join(" ")
}

#[tokio::test]
#[ignore = "needs RabbitMQ"]
async fn dead_letters_stay_oldest_first_whatever_part_of_them_is_read() {
    let backend = connect().await;
    for queue in classic_and_replicated(&backend).await {
        let ids = queue.fill_dead_letters(&backend, 250).await;
        let all = Vec::from_iter((0..250).map(|n| n.to_string()));
        for limit in [3, 2, 70, 0, 999, 1, 999] {
            assert_eq!(
                listed(&backend, &queue, limit).await,
                all[..limit.min(250)].join(" ")
            );
            assert_eq!(backend.depth(&queue.0).await.unwrap().dead_letters, 250);
        }
        assert_eq!(
            backend.discard(&queue.0, Select::Id(ids[3])).await.unwrap(),
            1
        );
        assert_eq!(
            backend.redrive(&queue.0, Select::Oldest(2)).await.unwrap(),
            2
        );
        assert_eq!(listed(&backend, &queue, 3).await, "2 4 5");
        assert_eq!(backend.purge(&queue.0).await.unwrap(), 2);
        assert_eq!(backend.discard(&queue.0, Select::All).await.unwrap(), 247);
        assert_eq!(backend.depth(&queue.0).await.unwrap(), Default::default());
    }
}

#[tokio::test]
#[ignore = "needs RabbitMQ"]
async fn a_read_just_after_a_cancelled_one_finds_every_letter() {
    let backend = connect().await;
    for queue in classic_and_replicated(&backend).await {
        queue.fill_dead_letters(&backend, 30).await;
        let all = listed(&backend, &queue, 30).await;
        for micros in (0..20).map(|n| n * n * 50) {
            let limit = std::time::Duration::from_micros(micros);
            let _ = async_std::future::timeout(limit, backend.dead_letters(&queue.0)).await;
            assert_eq!(backend.depth(&queue.0).await.unwrap().dead_letters, 30);
            assert_eq!(listed(&backend, &queue, 99).await, all);
        }
    }
}

#[tokio::test]
#[ignore = "needs RabbitMQ"]
async fn cutting_or_cancelling_a_redrive_loses_nothing() {
    let ((backend, proxy), observer) = (connect_through_proxy("").await, connect().await);
    for queue in classic_and_replicated(&backend).await {
        let mut missing =
            BTreeSet::<Uuid>::from_iter(queue.fill_dead_letters(&observer, 450).await);
        let mut interrupted = 0;
        let left = async || observer.depth(&queue.0).await.unwrap().dead_letters;
        for round in 0.. {
            // The count falls with each letter taken, so this stops it at ever later points.
            let Some(stop_at) = left().await.checked_sub(1 + round * 25) else {
                break;
            };
            let is_there = async { while left().await > stop_at {} };
            let mut redrive = backend.redrive(&queue.0, Select::All);
            tokio::select! {
                _ = &mut redrive => {}
                () = is_there => {
                    interrupted += 1;
                    if round % 2 == 0 {
                        proxy.cut();
                        let _ = redrive.await;
                    }
                }
            }
        }
        assert!(interrupted >= 2);
        // The broker puts back what a cut connection held in its own time.
        let mut stream = observer.consume(&queue.config()).await.unwrap();
        eventually(async || {
            observer.redrive(&queue.0, Select::All).await.unwrap();
            let wait = std::time::Duration::from_millis(200);
            while let Ok(Some(job)) = tokio::time::timeout(wait, stream.next()).await {
                let job = job.unwrap();
                missing.remove(&job.envelope().id);
                job.ack().await.unwrap();
            }
            missing.is_empty()
        })
        .await;
    }
}

#[tokio::test]
#[ignore = "needs RabbitMQ"]
async fn a_redrive_into_a_full_queue_fails_and_keeps_the_letters() {
    let (backend, queue) = (connect().await, Queue::undeclared());
    let one = lapin::types::AMQPValue::LongInt(1);
    let arguments = [
        ("x-max-length", one),
        ("x-overflow", text("reject-publish")),
    ];
    make_queue(&other_client().await, &queue.0, &arguments).await;
    queue.fill_dead_letters(&backend, 3).await;
    let outcome = backend.redrive(&queue.0, Select::All).await;
    assert!(matches!(outcome, Err(Error::Backend(_))), "{outcome:?}");
    assert_eq!(listed(&backend, &queue, 9).await, "0 1 2");
}

#[tokio::test]
#[ignore = "needs RabbitMQ"]
async fn deleting_a_queue_takes_its_dead_letters_and_ends_streams_that_have_unread_jobs() {
    let backend = connect().await;
    for queue in classic_and_replicated(&backend).await {
        queue.fill_dead_letters(&backend, 1).await;
        backend.publish(&queue.job("b"), None).await.unwrap();
        let (mut stream, held) = queue.take_one(&backend).await;
        backend.delete_queue(&queue.0).await.unwrap();
        held.ack().await.unwrap();
        assert!(matches!(
            stream.next().await,
            Some(Err(Error::UnknownQueue(_)))
        ));
        assert!(stream.next().await.is_none());
        assert!(matches!(
            backend.delete_queue(&queue.0).await,
            Err(Error::UnknownQueue(_))
        ));
        backend.declare(&[queue.config()]).await.unwrap();
        assert_eq!(backend.depth(&queue.0).await.unwrap(), Default::default());
    }
}

#[tokio::test]
#[ignore = "needs RabbitMQ"]
async fn depth_answers_in_the_middle_of_a_scan_and_counts_the_letters_that_it_holds() {
    const LETTERS: usize = 3_000;
    let (backend, observer) = (connect().await, connect().await);
    let queue = Queue::declared(&backend).await;
    queue.fill_dead_letters(&backend, 1).await;
    let (other, name) = (other_client().await, format!("membroker.dead.{}", queue.0));
    for _ in 1..LETTERS {
        let (options, properties) = Default::default();
        let send = other.basic_publish("".into(), name.as_str().into(), options, b"", properties);
        send.await.unwrap();
    }
    let count =
        async |backend: &RabbitMqBackend| backend.depth(&queue.0).await.unwrap().dead_letters;
    eventually(async || count(&observer).await == LETTERS).await;

    let meanwhile = async {
        // Beyond the first, which the scan puts back to learn the queue's type.
        while count(&observer).await > LETTERS - 2 {}
        assert_eq!(count(&backend).await, LETTERS);
        assert!(count(&observer).await < LETTERS, "the scan is over");
    };
    let scan = backend.discard(&queue.0, Select::Id(Uuid::nil()));
    let (discarded, ()) = futures::join!(scan, in_time(meanwhile));
    assert_eq!(discarded.unwrap(), 0);
}
