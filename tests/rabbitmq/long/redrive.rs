use std::cell::Cell;
use std::time::{Duration, Instant};

use futures::{StreamExt, TryStreamExt};
use membroker::{Admin, Backend, Envelope, QueueConfig, Select};

use super::heap_bytes;
use crate::node::Node;
use crate::support::eventually;

const LETTERS: usize = 100_000;
const PAYLOAD_BYTES: usize = 1_000;

#[tokio::test]
#[ignore = "starts RabbitMQ"]
async fn redriving_all_takes_bounded_memory_and_ends_though_each_job_fails_again_at_once() {
    let node = Node::start("");
    let (backend, queue) = (
        node.connect().await,
        QueueConfig::new("jobs").with_prefetch(64),
    );
    backend.declare(std::slice::from_ref(&queue)).await.unwrap();
    let failures = Cell::new(0);
    let jobs = backend.consume(&queue).await.unwrap();
    let fail_each = jobs.try_for_each_concurrent(None, async |job| {
        job.dead_letter("no").await?;
        failures.set(failures.get() + 1);
        Ok(())
    });
    let have_failed = async |count| {
        while failures.get() < count {
            let before = failures.get();
            eventually(async || failures.get() > before).await;
        }
    };

    let check = async {
        let job = Envelope::new("jobs", [0; PAYLOAD_BYTES]);
        let publish = async |_| backend.publish(&job, None).await.unwrap();
        futures::stream::iter(0..LETTERS)
            .for_each_concurrent(32, publish)
            .await;
        have_failed(LETTERS).await;

        let (start, before) = (Instant::now(), heap_bytes());
        let (mut redrive, mut peak) = (backend.redrive("jobs", Select::All), before);
        let redriven = loop {
            match tokio::time::timeout(Duration::from_millis(5), &mut redrive).await {
                Ok(redriven) => break redriven.unwrap(),
                Err(_) => peak = peak.max(heap_bytes()),
            }
        };
        println!(
            "{:.0?}, and at most {} kB more heap",
            start.elapsed(),
            (peak - before) / 1_000
        );
        assert_eq!(redriven, LETTERS);
        assert!(peak - before < LETTERS * PAYLOAD_BYTES / 20);
        have_failed(2 * LETTERS).await;
        let depth = backend.depth("jobs").await.unwrap();
        assert_eq!((depth.pending, depth.dead_letters), (0, LETTERS));
    };
    tokio::select! {
        () = check => {}
        ended = fail_each => panic!("the consumer ended: {ended:?}"),
    }
}
