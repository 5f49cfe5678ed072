//! The cost of a message that is published, consumed and acked, beside a floor.

mod support;

use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use futures::future::join_all;
use membroker::{
    Admin, Backend, Bytes, DeliveryStream, Envelope, Fault, MemoryBackend, Op, Producer,
    QueueConfig, Select,
};
use support::{one_thread, time, workload};

fn main() {
    support::main(&[
        workload("floor", 100_000, floor),
        workload("backlog", 100_000, |count| backlog(&jobs(count, 1))),
        workload("four priorities", 100_000, |count| backlog(&jobs(count, 4))),
        workload("two threads", 100_000, |count| threads(count, 1)),
        workload("four threads", 100_000, |count| threads(count, 2)),
        workload("scattered delays", 100_000, scattered_delays),
        workload("new backend and 20 jobs", 1_000, new_backends),
        workload("scale: messages", 1_000_000, |n| backlog(&jobs(n, 1))),
        workload("scale: 1 MiB payloads", 100_000, large_payloads),
        workload("scale: 256 priorities", 20_000, |n| backlog(&jobs(n, 256))),
        workload("scale: 256 priorities", 200_000, |n| backlog(&jobs(n, 256))),
        workload("scale: consumers", 1_000, consumers),
        workload("scale: consumers", 10_000, consumers),
        workload("scale: put back", 100_000, put_back),
        workload("scale: redrive by id", 2_000, redrive_by_id),
        workload("scale: redrive by id", 20_000, redrive_by_id),
        workload("scale: put back", 1_000_000, put_back),
        workload("scale: named queues", 1_000, named_queues),
        workload("scale: named queues", 10_000, named_queues),
        workload("scale: waits", 1_000, waits),
        workload("scale: waits", 10_000, waits),
        workload("scale: faults", 1_000, faults),
        workload("scale: faults", 10_000, faults),
        workload("scale: concurrent", 4_000, concurrent),
        workload("scale: concurrent", 40_000, concurrent),
    ]);
}

fn jobs(count: usize, priorities: usize) -> Vec<Envelope> {
    let job = |number| Envelope::new("jobs", [0; 64]).with_priority((number % priorities) as u8);
    (0..count).map(job).collect()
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

/// The same envelopes, cloned through an unbounded channel into a `Vec`.
fn floor(count: usize) -> Duration {
    let jobs = jobs(count, 1);
    time(&one_thread(false), async {
        let (sender, receiver) = async_channel::unbounded();
        for job in &jobs {
            sender.send(job.clone()).await.unwrap();
        }
        let mut received = Vec::new();
        for _ in 0..count {
            received.push(receiver.recv().await.unwrap());
        }
        received
    })
}

fn backlog(jobs: &[Envelope]) -> Duration {
    time(&one_thread(false), async {
        let backend = MemoryBackend::new();
        publish_all(&backend, jobs).await;
        ack(&mut consume(&backend, "jobs", 16).await, jobs.len()).await;
    })
}

/// Each pair is a publisher and a consumer, with a thread each and a queue between them.
fn threads(count: usize, pairs: usize) -> Duration {
    let mut builder = tokio::runtime::Builder::new_multi_thread();
    let runtime = builder.worker_threads(2 * pairs).enable_time().build();
    let share = |pair| (0..count / pairs).map(move |_| Envelope::new(format!("q{pair}"), [0; 64]));
    let shares = Vec::from_iter((0..pairs).map(|pair| Arc::<[_]>::from_iter(share(pair))));
    time(&runtime.unwrap(), async {
        let backend = MemoryBackend::new();
        let mut tasks = Vec::new();
        for jobs in &shares {
            let (handle, jobs) = (backend.clone(), jobs.clone());
            let mut stream = consume(&backend, &jobs[0].queue, 16).await;
            tasks.push(tokio::spawn(async move {
                ack(&mut stream, count / pairs).await
            }));
            tasks.push(tokio::spawn(
                async move { publish_all(&handle, &jobs).await },
            ));
        }
        join_all(tasks).await.into_iter().for_each(Result::unwrap);
    })
}

/// Delays scattered over 60 s, on paused tokio.
fn scattered_delays(count: usize) -> Duration {
    let (jobs, mut rng) = (jobs(count, 1), fastrand::Rng::with_seed(1));
    let delays = Vec::from_iter((0..count).map(|_| Duration::from_millis(rng.u64(1..=60_000))));
    time(&one_thread(true), async {
        let backend = MemoryBackend::new();
        for (job, delay) in jobs.iter().zip(&delays) {
            backend.publish(job, Some(*delay)).await.unwrap();
        }
        ack(&mut consume(&backend, "jobs", 16).await, count).await;
    })
}

/// What a small test does, the making of its envelopes included.
fn new_backends(count: usize) -> Duration {
    time(&one_thread(false), async {
        for _ in 0..count {
            let backend = MemoryBackend::new();
            let producer = Producer::new(backend.clone(), QueueConfig::new("jobs"))
                .await
                .unwrap();
            for _ in 0..20 {
                producer.enqueue([0; 64]).await.unwrap();
            }
            ack(&mut consume(&backend, "jobs", 16).await, 20).await;
        }
    })
}

/// The jobs share one buffer, since so many would not fit in memory.
fn large_payloads(count: usize) -> Duration {
    let payload = Bytes::from(vec![0; 1 << 20]);
    let jobs = jobs(count, 1).into_iter();
    backlog(&Vec::from_iter(
        jobs.map(|job| job.with_payload(payload.clone())),
    ))
}

/// As many consumers as jobs, on one queue.
fn consumers(count: usize) -> Duration {
    let jobs = jobs(count, 1);
    time(&one_thread(false), async {
        let backend = MemoryBackend::new();
        let mut streams = Vec::new();
        for _ in 0..count {
            streams.push(consume(&backend, "jobs", 16).await);
        }
        publish_all(&backend, &jobs).await;
        for stream in &mut streams {
            ack(stream, 1).await;
        }
    })
}

/// Only the `close` is timed: it puts back all that two unlimited consumers were given.
fn put_back(count: usize) -> Duration {
    let (runtime, backend) = (one_thread(false), MemoryBackend::new());
    let _streams = [(); 2].map(|()| runtime.block_on(consume(&backend, "jobs", 0)));
    runtime.block_on(publish_all(&backend, &jobs(count, 1)));
    time(&runtime, backend.close())
}

/// A queue, a consumer and a deadline for each job, and one wait that names them all.
fn redrive_by_id(count: usize) -> Duration {
    let jobs = jobs(count, 1);
    time(&one_thread(false), async {
        let backend = MemoryBackend::new();
        publish_all(&backend, &jobs).await;
        let mut stream = consume(&backend, &jobs[0].queue, 16).await.take(count);
        while let Some(job) = stream.next().await {
            job.unwrap().dead_letter("no").await.unwrap();
        }
        for job in &jobs {
            let redriven = backend.redrive(&job.queue, Select::Id(job.id)).await;
            assert_eq!(redriven.unwrap(), 1);
        }
    })
}

fn named_queues(count: usize) -> Duration {
    let jobs = Vec::from_iter((0..count).map(|n| Envelope::new(format!("queue-{n}"), [0; 64])));
    let names = Vec::from_iter(jobs.iter().map(|job| job.queue.as_str()));
    time(&one_thread(false), async {
        let backend = MemoryBackend::builder().manual_clock().build();
        for (seconds, job) in (1..).zip(&jobs) {
            let mut stream = consume(&backend, &job.queue, 16).await;
            tokio::spawn(async move { ack(&mut stream, 1).await });
            let delay = Duration::from_secs(seconds);
            backend.publish(job, Some(delay)).await.unwrap();
        }
        backend.wait_drained_on(&names).await.unwrap();
    })
}

/// As many waits as jobs, and a worker that yields after each job.
fn waits(count: usize) -> Duration {
    let jobs = jobs(count, 1);
    time(&one_thread(false), async {
        let backend = MemoryBackend::new();
        publish_all(&backend, &jobs).await;
        let waits = Vec::from_iter((0..count).map(|_| tokio::spawn(backend.wait_idle())));
        let mut stream = consume(&backend, "jobs", 16).await;
        for _ in 0..count {
            tokio::task::yield_now().await;
            ack(&mut stream, 1).await;
        }
        for wait in waits {
            wait.await.unwrap().unwrap();
        }
    })
}

/// As many faults as publishes, each aimed at one of them.
fn faults(count: usize) -> Duration {
    let jobs = jobs(count, 1);
    time(&one_thread(false), async {
        let backend = MemoryBackend::new();
        (0..count).for_each(|call| backend.inject(Fault::on(Op::Publish).skip(call)));
        for job in &jobs {
            backend.publish(job, None).await.unwrap_err();
        }
    })
}

/// No limit to prefetch or to concurrency, and each job publishes another.
fn concurrent(count: usize) -> Duration {
    let (jobs, follow_up) = (jobs(count, 1), Envelope::new("audit", [0; 64]));
    time(&one_thread(false), async {
        let backend = MemoryBackend::new();
        publish_all(&backend, &jobs).await;
        let stream = consume(&backend, "jobs", 0).await.take(count);
        let handle = async |job: membroker::Result<Box<dyn membroker::Delivery>>| {
            backend.publish(&follow_up, None).await.unwrap();
            job.unwrap().ack().await.unwrap();
        };
        stream.for_each_concurrent(None, handle).await;
    })
}
