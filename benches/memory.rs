//! The cost of a message that is published, consumed and acked, beside a floor.
//!
//! Each benchmark returns what it filled, so freeing it is not timed.

use std::time::Duration;

use divan::Bencher;
use futures::StreamExt;
use membroker::{Backend, Bytes, DeliveryStream, Envelope, MemoryBackend, QueueConfig};
use tokio::runtime::{Builder, Runtime};

const SIZES: [usize; 2] = [100_000, 1_000_000];

fn main() {
    // glibc returns less memory to the kernel once it has seen a large block freed. Without this,
    // whichever benchmark comes first pays for page faults that the others, and the floor, do not.
    drop(divan::black_box(vec![0u8; 31 << 20]));
    divan::Divan::default()
        .sample_count(15)
        .sample_size(1)
        .config_with_args()
        .main();
}

fn jobs(count: usize, priorities: usize) -> Vec<Envelope> {
    let job = |number| Envelope::new("jobs", [0; 64]).with_priority((number % priorities) as u8);
    (0..count).map(job).collect()
}

fn one_thread() -> Runtime {
    Builder::new_current_thread().enable_time().build().unwrap()
}

fn measure<T>(bencher: Bencher, runtime: &Runtime, messages: usize, run: impl AsyncFn() -> T) {
    bencher
        .counter(messages)
        .bench_local(|| runtime.block_on(run()));
}

async fn consume(backend: &MemoryBackend, queue: &str, prefetch: u16) -> DeliveryStream {
    let config = QueueConfig::new(queue).with_prefetch(prefetch);
    backend.consume(&config).await.unwrap()
}

async fn publish_all(backend: &MemoryBackend, jobs: &[Envelope]) {
    for job in jobs {
        backend.publish(job, None).await.unwrap();
    }
}

async fn ack(stream: &mut DeliveryStream, count: usize) {
    for _ in 0..count {
        stream.next().await.unwrap().unwrap().ack().await.unwrap();
    }
}

fn backlog_of(bencher: Bencher, jobs: &[Envelope]) {
    measure(bencher, &one_thread(), jobs.len(), async || {
        let backend = MemoryBackend::new();
        publish_all(&backend, jobs).await;
        ack(&mut consume(&backend, "jobs", 16).await, jobs.len()).await;
        backend
    });
}

/// The same envelopes, cloned through an unbounded channel into a `Vec`.
#[divan::bench(args = SIZES)]
fn floor(bencher: Bencher, count: usize) {
    let jobs = jobs(count, 1);
    measure(bencher, &one_thread(), count, async || {
        let (sender, receiver) = async_channel::unbounded();
        for job in &jobs {
            sender.send(job.clone()).await.unwrap();
        }
        let mut received = Vec::new();
        for _ in 0..count {
            received.push(receiver.recv().await.unwrap());
        }
        received
    });
}

#[divan::bench(args = SIZES)]
fn backlog(bencher: Bencher, count: usize) {
    backlog_of(bencher, &jobs(count, 1));
}

#[divan::bench(args = SIZES)]
fn four_priorities(bencher: Bencher, count: usize) {
    backlog_of(bencher, &jobs(count, 4));
}

#[divan::bench(args = [20_000, 200_000])]
fn mixed_priorities(bencher: Bencher, count: usize) {
    backlog_of(bencher, &jobs(count, 256));
}

/// The jobs share one buffer, since 100,000 of the larger size would not fit in memory.
#[divan::bench(args = [64, 1 << 20])]
fn payload_bytes(bencher: Bencher, size: usize) {
    let payload = Bytes::from(vec![0; size]);
    let jobs = jobs(SIZES[0], 1).into_iter();
    backlog_of(
        bencher,
        &Vec::from_iter(jobs.map(|job| job.with_payload(payload.clone()))),
    );
}

#[divan::bench(args = SIZES)]
fn two_threads(bencher: Bencher, count: usize) {
    let runtime = Builder::new_multi_thread()
        .worker_threads(2)
        .enable_time()
        .build()
        .unwrap();
    let jobs = std::sync::Arc::new(jobs(count, 1));
    measure(bencher, &runtime, count, async || {
        let backend = MemoryBackend::new();
        let mut stream = consume(&backend, "jobs", 16).await;
        let (handle, jobs) = (backend.clone(), jobs.clone());
        let consumer = tokio::spawn(async move { ack(&mut stream, count).await });
        let publisher = tokio::spawn(async move { publish_all(&handle, &jobs).await });
        publisher.await.unwrap();
        consumer.await.unwrap();
        backend
    });
}

/// 100,000 jobs, dealt round-robin.
#[divan::bench(args = [10, 10_000])]
fn consumers(bencher: Bencher, consumers: usize) {
    let jobs = jobs(SIZES[0], 1);
    measure(bencher, &one_thread(), jobs.len(), async || {
        let backend = MemoryBackend::new();
        let mut streams = Vec::new();
        for _ in 0..consumers {
            streams.push(consume(&backend, "jobs", 16).await);
        }
        for (number, job) in jobs.iter().enumerate() {
            backend.publish(job, None).await.unwrap();
            ack(&mut streams[number % consumers], 1).await;
        }
        (backend, streams)
    });
}

/// One job and one deadline for each queue, drained on a manual clock. The smaller case is repeated
/// on fresh backends, so that both handle 10,000 jobs.
#[divan::bench(args = [100, 10_000])]
fn queues(bencher: Bencher, queues: usize) {
    let jobs = Vec::from_iter((0..queues).map(|n| Envelope::new(format!("queue-{n}"), [0; 64])));
    measure(bencher, &one_thread(), 10_000, async || {
        let mut backends = Vec::new();
        for _ in 0..10_000 / queues {
            let backend = MemoryBackend::builder().manual_clock().build();
            for (seconds, job) in (1..).zip(&jobs) {
                let mut stream = consume(&backend, &job.queue, 16).await;
                tokio::spawn(async move { ack(&mut stream, 1).await });
                let delay = Duration::from_secs(seconds);
                backend.publish(job, Some(delay)).await.unwrap();
            }
            backend.wait_drained().await.unwrap();
            backends.push(backend);
        }
        backends
    });
}

/// Only the `close` is timed: it puts back all that two unlimited consumers were given.
#[divan::bench(args = SIZES)]
fn put_back(bencher: Bencher, count: usize) {
    let (runtime, jobs) = (one_thread(), jobs(count, 1));
    let fill = async || {
        let backend = MemoryBackend::new();
        let streams = [
            consume(&backend, "jobs", 0).await,
            consume(&backend, "jobs", 0).await,
        ];
        publish_all(&backend, &jobs).await;
        (backend, streams)
    };
    (bencher
        .counter(count)
        .with_inputs(|| runtime.block_on(fill())))
    .bench_local_refs(|(backend, _)| runtime.block_on(backend.close()));
}

/// Delays scattered over 60 s, on paused tokio. The name sorts last on purpose: once a process has
/// paused one runtime, tokio's clock is slower to read in all of them.
#[divan::bench(args = SIZES)]
fn virtual_delays(bencher: Bencher, count: usize) {
    let runtime = Builder::new_current_thread()
        .enable_time()
        .start_paused(true)
        .build()
        .unwrap();
    let (jobs, mut rng) = (jobs(count, 1), fastrand::Rng::with_seed(1));
    let delays = Vec::from_iter((0..count).map(|_| Duration::from_millis(rng.u64(1..=60_000))));
    measure(bencher, &runtime, count, async || {
        let backend = MemoryBackend::new();
        for (job, delay) in jobs.iter().zip(&delays) {
            backend.publish(job, Some(*delay)).await.unwrap();
        }
        ack(&mut consume(&backend, "jobs", 16).await, count).await;
        backend
    });
}
