//! Throughput against the broker at `AMQP_URL`. Without that variable these are skipped.

use std::time::Duration;

use divan::Bencher;
use futures::executor::block_on;
use futures::{StreamExt, TryStreamExt};
use membroker::{Backend, Envelope, QueueConfig, RabbitMqBackend, Uuid};

const JOBS: usize = 2_000;
const AT_ONCE: [u16; 2] = [1, 32];

fn main() {
    if std::env::var_os("AMQP_URL").is_none() {
        return println!("skipped: AMQP_URL is not set");
    }
    divan::Divan::default()
        .sample_count(5)
        .sample_size(1)
        .config_with_args()
        .main();
}

/// A queue of its own, deleted on drop.
struct Rig {
    backend: RabbitMqBackend,
    queue: QueueConfig,
}

impl Rig {
    fn new() -> Self {
        let backend = block_on(RabbitMqBackend::connect(&url())).unwrap();
        let queue = QueueConfig::new(format!("bench-{}", Uuid::new_v4()));
        block_on(backend.declare(std::slice::from_ref(&queue))).unwrap();
        Self { backend, queue }
    }

    fn filled() -> Self {
        let rig = Self::new();
        rig.publish(32, None);
        rig
    }

    fn publish(&self, at_once: u16, delay: Option<Duration>) {
        let job = Envelope::new(&self.queue.name, [0; 64]);
        let publish = async |_| self.backend.publish(&job, delay).await.unwrap();
        block_on(futures::stream::iter(0..JOBS).for_each_concurrent(usize::from(at_once), publish));
    }
}

impl Drop for Rig {
    fn drop(&mut self) {
        block_on(async {
            let runtime = async_rs::Runtime::async_global_executor();
            let connection =
                lapin::Connection::connect_with_runtime(&url(), Default::default(), runtime)
                    .await?;
            let channel = connection.create_channel().await?;
            channel
                .queue_delete(self.queue.name.as_str().into(), Default::default())
                .await
        })
        .unwrap();
    }
}

fn url() -> String {
    std::env::var("AMQP_URL").unwrap()
}

#[divan::bench(args = AT_ONCE)]
fn publish(bencher: Bencher, at_once: u16) {
    (bencher.counter(JOBS).with_inputs(Rig::new))
        .bench_local_refs(|rig| rig.publish(at_once, None));
}

#[divan::bench(args = AT_ONCE)]
fn publish_delayed(bencher: Bencher, at_once: u16) {
    let delay = Some(Duration::from_millis(100));
    (bencher.counter(JOBS).with_inputs(Rig::new))
        .bench_local_refs(|rig| rig.publish(at_once, delay));
}

#[divan::bench(args = AT_ONCE)]
fn consume_and_ack(bencher: Bencher, at_once: u16) {
    (bencher.counter(JOBS).with_inputs(Rig::filled)).bench_local_refs(|rig| {
        let queue = rig.queue.clone().with_prefetch(at_once);
        let jobs = block_on(rig.backend.consume(&queue)).unwrap();
        block_on(
            jobs.take(JOBS)
                .try_for_each_concurrent(None, |job| job.ack()),
        )
        .unwrap();
    });
}
