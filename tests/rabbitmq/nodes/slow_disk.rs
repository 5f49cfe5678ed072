//! Acks that a quorum queue is slow to store.

use futures::future::{join_all, try_join_all};
use futures::{StreamExt, TryStreamExt};
use membroker::{Backend, Delivery, DeliveryStream, Envelope, QueueConfig, RabbitMqBackend};

use crate::node::Node;
use crate::support::*;

const JOBS: usize = 200;
/// Stops the log that all quorum queues write to, for two seconds.
const STALL_THE_DISK: &str = "sys:suspend(ra_log_wal), \
    spawn(fun() -> timer:sleep(2000), sys:resume(ra_log_wal) end), ok.";

/// What a consumer does before it closes its backend.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Stop {
    AckTogether,
    AckInTurn,
    DropStreamAckTogether,
    DropStreamAckInTurn,
}

pub const STOPS: [Stop; 4] = [
    Stop::AckTogether,
    Stop::AckInTurn,
    Stop::DropStreamAckTogether,
    Stop::DropStreamAckInTurn,
];

/// A consumer that holds all the jobs of a replicated queue.
pub struct Stopping {
    how: Stop,
    backend: RabbitMqBackend,
    queue: QueueConfig,
    stream: Option<DeliveryStream>,
    held: Vec<Box<dyn Delivery>>,
}

impl Stopping {
    pub async fn new(node: &Node, how: Stop) -> Self {
        let backend = node.connect().await;
        let queue = QueueConfig::new(format!("{how:?}")).replicated();
        let queue = queue.with_prefetch(JOBS as u16);
        backend.declare(std::slice::from_ref(&queue)).await.unwrap();
        let job = Envelope::new(&queue.name, "acked");
        let publishes = (0..JOBS).map(|_| backend.publish(&job, None));
        try_join_all(publishes).await.unwrap();
        let mut stream = backend.consume(&queue).await.unwrap();
        let held = stream.by_ref().take(JOBS).try_collect().await.unwrap();
        let keeps_stream = matches!(how, Stop::AckTogether | Stop::AckInTurn);
        Self {
            stream: keeps_stream.then_some(stream),
            how,
            backend,
            queue,
            held,
        }
    }

    /// Acks them all, closes, and counts those that come back.
    pub async fn comebacks(self, node: &Node) -> usize {
        let acks = self.held.into_iter().map(|job| job.ack());
        match self.how {
            Stop::AckTogether | Stop::DropStreamAckTogether => {
                try_join_all(acks).await.unwrap();
            }
            Stop::AckInTurn | Stop::DropStreamAckInTurn => {
                for ack in acks {
                    ack.await.unwrap();
                }
            }
        }
        self.backend.close().await.unwrap();
        drop(self.stream);

        let (successor, last) = (
            node.connect().await,
            Envelope::new(&self.queue.name, "last"),
        );
        successor.publish(&last, None).await.unwrap();
        let mut stream = successor.consume(&self.queue).await.unwrap();
        for comebacks in 0.. {
            let delivery = next(&mut stream).await;
            let is_last = delivery.envelope() == &last;
            delivery.ack().await.unwrap();
            if is_last {
                successor.close().await.unwrap();
                return comebacks;
            }
        }
        unreachable!()
    }
}

#[tokio::test]
#[ignore = "starts RabbitMQ"]
async fn an_ack_outlives_a_clean_stop_though_its_queue_has_yet_to_store_it() {
    let node = Node::start("");
    let consumers = join_all(STOPS.map(|how| Stopping::new(&node, how))).await;
    node.control(&["eval", STALL_THE_DISK]);
    let comebacks = join_all(consumers.into_iter().map(|each| each.comebacks(&node))).await;
    assert_eq!(comebacks, [0; 4], "after {STOPS:?}");
}
