//! Delays on a ladder that is intact.

use std::time::Duration;

use futures::future::join_all;
use membroker::{Backend, Error};

use crate::support::*;

#[tokio::test]
#[ignore = "needs RabbitMQ"]
async fn a_later_job_of_higher_priority_does_not_hold_back_an_earlier_one() {
    let backend = connect().await;
    let queue = Queue::undeclared();
    backend
        .declare(&[queue.config().with_max_priority(0)])
        .await
        .unwrap();
    let mut stream = backend.consume(&queue.config()).await.unwrap();
    let delay = Duration::from_millis(4_096);
    for priority in [0, 5, 255] {
        let job = queue.job("").with_priority(priority);
        backend.defer(&job, delay).await.unwrap();
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
    for priority in [0, 5, 255] {
        let delivery = next(&mut stream).await;
        assert_eq!(delivery.envelope().priority, priority);
        delivery.ack().await.unwrap();
    }
}

#[tokio::test]
#[ignore = "needs RabbitMQ"]
async fn a_queue_that_someone_has_made_anew_gets_its_delayed_jobs() {
    let backend = connect().await;
    let queue = Queue::declared(&backend).await;
    assert_delay_holds(&backend, &queue.0, 3).await;
    delete_queues_at(&url(), std::slice::from_ref(&queue.0)).await;
    make_queue(&other_client().await, &queue.0, &[]).await;
    assert_delay_holds(&backend, &queue.0, 3).await;
}

#[tokio::test]
#[ignore = "needs RabbitMQ"]
async fn the_largest_headers_that_a_delay_accepts_still_fit_a_frame_at_its_end() {
    let (backend, _proxy) = connect_through_proxy("frame_max=8192").await;
    let queue = Queue(format!("{:q<200}", Queue::undeclared().0));
    backend
        .declare(&[queue.config().replicated()])
        .await
        .unwrap();
    let mut stream = backend.consume(&queue.config()).await.unwrap();
    for size in (0..8_192).rev().step_by(32) {
        let job = queue.job("").with_header("h", "v".repeat(size));
        if backend
            .defer(&job, Duration::from_millis(1_023))
            .await
            .is_ok()
        {
            return assert_eq!(next(&mut stream).await.envelope(), &job);
        }
    }
    panic!("no size was accepted");
}

#[tokio::test]
#[ignore = "needs RabbitMQ"]
async fn overlapping_delays_each_learn_that_their_queue_is_gone_or_reach_the_one_made_anew() {
    let backend = connect().await;
    let queue = Queue::declared(&backend).await;
    let job = queue.job("");
    let defer_many = || join_all((0..50).map(|_| backend.defer(&job, Duration::from_millis(1))));
    for _ in 0..2 {
        assert!(defer_many().await.iter().all(Result::is_ok));
        queue.comes_to_rest(50).await;
        delete_queues_at(&url(), std::slice::from_ref(&queue.0)).await;
        for outcome in defer_many().await {
            assert!(
                matches!(outcome, Err(Error::UnknownQueue(_))),
                "{outcome:?}"
            );
        }
        make_queue(&other_client().await, &queue.0, &[]).await;
    }
}
