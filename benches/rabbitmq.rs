//! Throughput against the broker at `AMQP_URL`, beside bare lapin. Without that variable it is
//! skipped. An argument picks the workloads whose names contain it. `steady` takes minutes and
//! leaves 165 rungs behind, so it runs only if it is named.
//!
//! A broker's speed drifts, so the two take turns, and the ratio is the median of the pairs' ratios.

use std::time::{Duration, Instant};

use futures::executor::block_on;
use futures::{StreamExt, TryStreamExt, stream};
use lapin::options::BasicPublishOptions;
use lapin::types::{AMQPValue, FieldTable};
use lapin::{BasicProperties, Channel, Connection};
use membroker::{Admin, Backend, Envelope, QueueConfig, RabbitMqBackend, Uuid};

const JOBS: usize = 3_000;
const DROPPED: usize = 10_000;
const PAIRS: usize = 11;
const AT_ONCE: [u16; 2] = [1, 32];
/// Each set bit of a delay is a stop on the ladder.
const DELAYS_MILLIS: [u64; 2] = [0b1000_0000, 0b1111_1111];
const STEADY_FOR: Duration = Duration::from_secs(180);
const STEADY_PAUSE: Duration = Duration::from_millis(25);
/// Fifteen rungs for each priority.
const STEADY_LONGEST_MILLIS: u64 = (1 << 15) - 1;

struct Rig {
    backend: RabbitMqBackend,
    bare: Connection,
    queue: QueueConfig,
    job: Envelope,
}

impl Rig {
    async fn new(url: &str) -> Self {
        let runtime = async_rs::Runtime::async_global_executor();
        let bare = Connection::connect_with_runtime(url, Default::default(), runtime);
        let queue = QueueConfig::new(format!("bench-{}", Uuid::new_v4()));
        let backend = RabbitMqBackend::connect(url).await.unwrap();
        backend.declare(std::slice::from_ref(&queue)).await.unwrap();
        Self {
            bare: bare.await.unwrap(),
            job: Envelope::new(&queue.name, [0; 64]),
            backend,
            queue,
        }
    }

    async fn publish(&self, at_once: u16, delay: Option<Duration>) {
        let publish = async |_| self.backend.publish(&self.job, delay).await.unwrap();
        (stream::iter(0..JOBS).for_each_concurrent(usize::from(at_once), publish)).await;
    }

    /// The same persistent message, with confirms, pipelined on one channel.
    async fn publish_bare(&self, channel: &Channel, at_once: u16) {
        let mut headers = FieldTable::default();
        for name in [
            "membroker-format",
            "membroker-attempt",
            "membroker-deferrals",
        ] {
            headers.insert(name.into(), AMQPValue::LongLongInt(1));
        }
        let properties = BasicProperties::default()
            .with_message_id(self.job.id.to_string().into())
            .with_priority(0)
            .with_delivery_mode(2)
            .with_headers(headers);
        let options = BasicPublishOptions {
            mandatory: true,
            immediate: false,
        };
        let publish = async |_| {
            let (queue, payload) = (self.queue.name.as_str().into(), &self.job.payload);
            let sent =
                channel.basic_publish("".into(), queue, options, payload, properties.clone());
            assert!(sent.await.unwrap().await.unwrap().is_ack());
        };
        (stream::iter(0..JOBS).for_each_concurrent(usize::from(at_once), publish)).await;
    }

    async fn consume(&self, at_once: u16) {
        let queue = self.queue.clone().with_prefetch(at_once);
        let jobs = self.backend.consume(&queue).await.unwrap().take(JOBS);
        (jobs.try_for_each_concurrent(None, |job| job.ack()).await).unwrap();
    }

    /// Its acks are only written: AMQP has no answer to them.
    async fn consume_bare(&self, at_once: u16) {
        let channel = self.bare.create_channel().await.unwrap();
        channel
            .basic_qos(at_once, Default::default())
            .await
            .unwrap();
        let queue = self.queue.name.as_str().into();
        let jobs = channel.basic_consume(queue, "".into(), Default::default(), Default::default());
        let ack = async |job: lapin::message::Delivery| job.ack(Default::default()).await.map(drop);
        let mut jobs = jobs.await.unwrap();
        (jobs
            .by_ref()
            .take(JOBS)
            .try_for_each_concurrent(None, ack)
            .await)
            .unwrap();
        channel.close(200, "OK".into()).await.unwrap();
    }

    /// How long the next call waits when a stream and all its deliveries but the first are dropped.
    async fn stall_after_dropping(&self) -> Duration {
        self.empty().await;
        for _ in 0..DROPPED.div_ceil(JOBS) {
            self.fill().await;
        }
        let unlimited = self.queue.clone().with_prefetch(0);
        let mut jobs = self.backend.consume(&unlimited).await.unwrap();
        let mut deliveries: Vec<_> = jobs.by_ref().take(DROPPED).try_collect().await.unwrap();
        let held = deliveries.remove(0);
        let start = Instant::now();
        drop((jobs, deliveries));
        self.backend.publish(&self.job, None).await.unwrap();
        let stall = start.elapsed();
        held.ack().await.unwrap();
        stall
    }

    async fn fill(&self) {
        self.publish(32, None).await;
    }

    async fn empty(&self) {
        self.backend.purge(&self.queue.name).await.unwrap();
    }

    /// Until the last job has reached its queue, which is where a ladder's work ends.
    async fn publish_delayed(&self, at_once: u16, delay: Duration) {
        self.publish(at_once, Some(delay)).await;
        while self.backend.depth(&self.queue.name).await.unwrap().pending < JOBS {
            futures_timer::Delay::new(Duration::from_millis(10)).await;
        }
    }

    /// How long each delayed publish takes, with 32 priorities, once their rungs exist. Sorted.
    async fn steady_latencies(&self) -> Vec<Duration> {
        let defer = async |priority, millis| {
            let (job, start) = (self.job.clone().with_priority(priority), Instant::now());
            let delay = Duration::from_millis(millis);
            self.backend.defer(&job, delay).await.unwrap();
            start.elapsed()
        };
        for priority in 0..32 {
            defer(priority, STEADY_LONGEST_MILLIS).await;
        }
        let (mut rng, mut latencies) = (fastrand::Rng::with_seed(1), Vec::new());
        let start = Instant::now();
        while start.elapsed() < STEADY_FOR {
            latencies.push(defer(rng.u8(..32), rng.u64(1..=STEADY_LONGEST_MILLIS)).await);
            futures_timer::Delay::new(STEADY_PAUSE).await;
        }
        latencies.sort();
        latencies
    }
}

/// Jobs a second.
async fn rate(prepare: impl AsyncFn(), work: impl AsyncFn()) -> f64 {
    prepare().await;
    let start = Instant::now();
    work().await;
    JOBS as f64 / start.elapsed().as_secs_f64()
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

async fn compare(name: &str, prepare: impl AsyncFn(), ours: impl AsyncFn(), bare: impl AsyncFn()) {
    let (mut our_rates, mut bare_rates) = (Vec::new(), Vec::new());
    for _ in 0..PAIRS {
        our_rates.push(rate(&prepare, &ours).await);
        bare_rates.push(rate(&prepare, &bare).await);
    }
    let ratios = our_rates
        .iter()
        .zip(&bare_rates)
        .map(|(ours, bare)| ours / bare);
    let ratio = median(ratios.collect());
    let (ours, bare) = (median(our_rates), median(bare_rates));
    println!("{name:<24} {ours:>7.0}/s, bare lapin {bare:>7.0}/s, ratio {ratio:.2}");
}

async fn run(rig: &Rig, filter: &str) {
    let channel = rig.bare.create_channel().await.unwrap();
    channel.confirm_select(Default::default()).await.unwrap();
    let (empty, fill) = (async || rig.empty().await, async || rig.fill().await);
    if "drop".contains(filter) {
        println!("{:<24} {:>9.2?}", "drop", rig.stall_after_dropping().await);
    }
    for at_once in AT_ONCE {
        let name = |workload| Some(format!("{workload}/{at_once}")).filter(|n| n.contains(filter));
        if let Some(name) = name("publish") {
            let ours = async || rig.publish(at_once, None).await;
            let bare = async || rig.publish_bare(&channel, at_once).await;
            compare(&name, &empty, ours, bare).await;
        }
        if let Some(name) = name("consume") {
            rig.empty().await;
            let bare = async || rig.consume_bare(at_once).await;
            compare(&name, &fill, async || rig.consume(at_once).await, bare).await;
        }
    }
    for millis in DELAYS_MILLIS {
        let stops = millis.count_ones();
        let name = format!("delayed/{stops}");
        if !name.contains(filter) {
            continue;
        }
        let work = async || rig.publish_delayed(32, Duration::from_millis(millis)).await;
        let mut rates = Vec::new();
        for _ in 0..3 {
            rates.push(rate(&empty, work).await);
        }
        let jobs = median(rates);
        let stops = jobs * f64::from(stops);
        println!("{name:<24} {jobs:>7.0}/s, or {stops:.0} stops/s");
    }
    if filter == "steady" {
        let latencies = rig.steady_latencies().await;
        let count = latencies.len();
        let [median, p99, p999, most] =
            [500, 990, 999, 1_000].map(|per_mille| latencies[(count - 1) * per_mille / 1_000]);
        println!(
            "{filter:<24} {count} publishes: median {median:.1?}, 99% {p99:.1?}, \
             99.9% {p999:.1?}, slowest {most:.1?}"
        );
    }
}

fn main() {
    let Ok(url) = std::env::var("AMQP_URL") else {
        return println!("skipped: AMQP_URL is not set");
    };
    let mut arguments = std::env::args().skip(1);
    let filter = arguments.find(|argument| !argument.starts_with('-'));
    block_on(async {
        let rig = Rig::new(&url).await;
        run(&rig, &filter.unwrap_or_default()).await;
        rig.backend.delete_queue(&rig.queue.name).await.unwrap();
    });
}
