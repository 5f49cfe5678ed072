//! Quick tests, repeated as often as a service would.

use crate::node::Node;
use crate::nodes::health::assert_health_checks_are_quiet;
use crate::nodes::slow_disk::{STOPS, Stopping};

#[tokio::test]
#[ignore = "starts RabbitMQ"]
async fn a_day_of_health_checks_every_ten_seconds_puts_no_error_in_either_log() {
    assert_health_checks_are_quiet(86_400 / 10).await;
}

/// Only a release build acks faster than a healthy disk stores.
#[tokio::test]
#[ignore = "starts RabbitMQ"]
async fn no_acked_job_comes_back_after_any_of_many_clean_stops() {
    let node = Node::start("");
    let mut comebacks = Vec::new();
    for how in STOPS.repeat(24) {
        comebacks.push(Stopping::new(&node, how).await.comebacks(&node).await);
    }
    assert!(comebacks.iter().all(|&jobs| jobs == 0), "{comebacks:?}");
}
