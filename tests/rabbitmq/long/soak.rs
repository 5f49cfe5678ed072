//! Random calls from several callers at once, with refusals, cancellations and cuts.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::time::Duration;

use fastrand::Rng;
use futures::future::{BoxFuture, join_all};
use futures::{FutureExt, StreamExt};
use membroker::{
    Admin, Backend, Delivery, DeliveryStream, Envelope, Error, QueueConfig, RabbitMqBackend,
    Result, Select, Uuid,
};

use super::heap_bytes;
use crate::node::Node;
use crate::proxy::{Proxy, THREAD_NAME};
use crate::support::*;

const ROUNDS: u64 = 10;
const CALLERS: u64 = 4;
const QUEUES: [&str; 2] = ["classic", "replicated"];

fn config(name: &str) -> QueueConfig {
    match name {
        "replicated" => QueueConfig::new(name).replicated(),
        _ => QueueConfig::new(name),
    }
}

struct Soak {
    backend: RabbitMqBackend,
    proxy: Proxy,
    /// Confirmed, and not yet given to `ack`.
    unfinished: RefCell<BTreeSet<Uuid>>,
    /// Given to `ack` in this round, which can be before the publisher has its confirmation.
    finished: RefCell<BTreeSet<Uuid>>,
}

struct Caller<'a> {
    soak: &'a Soak,
    rng: Rng,
    cuts: bool,
    streams: Vec<DeliveryStream>,
    deliveries: Vec<Box<dyn Delivery>>,
}

impl Caller<'_> {
    /// Makes the call, or drops it part of the way. Without cuts, only a refusal may fail it.
    async fn attempt<T>(&mut self, call: BoxFuture<'_, Result<T>>) -> Option<T> {
        let polls = match self.rng.u8(..4) {
            0 => self.rng.usize(1..6),
            _ => usize::MAX,
        };
        match in_time(cancel_after(polls, call)).await? {
            Ok(output) => Some(output),
            Err(Error::UnknownQueue(name)) if name == "missing" => None,
            Err(Error::Invalid(text)) if text.contains("other settings") => None,
            Err(Error::Disconnected) if self.cuts => None,
            Err(error) => panic!("{error}"),
        }
    }

    async fn call(&mut self) {
        let Soak { backend, proxy, .. } = self.soak;
        let name = ["classic", "classic", "replicated", "missing"][self.rng.usize(..4)];
        let delay = Duration::from_millis([0, 0, 0, 1, 6][self.rng.usize(..5)]);
        if self.cuts && self.rng.u32(..500) == 0 {
            proxy.cut();
        }
        match self.rng.u8(..100) {
            0..20 => {
                let job = Envelope::new(name, "job");
                if self
                    .attempt(backend.publish(&job, Some(delay)))
                    .await
                    .is_some()
                {
                    self.soak.unfinished.borrow_mut().insert(job.id);
                }
            }
            20..22 => {
                let conflicting = config("classic").with_max_priority(self.rng.u8(9..11));
                self.attempt(backend.declare(&[conflicting])).await;
            }
            22..27 => {
                let config = config(name).with_prefetch(self.rng.u16(1..6));
                let stream = self.attempt(backend.consume(&config)).await;
                self.streams.extend(stream);
                if self.streams.len() > 3 {
                    drop(self.streams.remove(0));
                }
            }
            27..31 => drop(self.attempt(backend.depth(name)).await),
            31..33 => drop(self.attempt(backend.list_dead_letters(name, 3)).await),
            33..35 => drop(self.attempt(backend.redrive(name, Select::All)).await),
            _ => match self.deliveries.pop() {
                Some(delivery) => self.settle(delivery, delay).await,
                None => self.read(),
            },
        }
    }

    fn read(&mut self) {
        for stream in &mut self.streams {
            match stream.next().now_or_never().flatten() {
                Some(Ok(delivery)) => self.deliveries.push(delivery),
                Some(Err(error)) => assert!(self.cuts && matches!(error, Error::Disconnected)),
                None => {}
            }
        }
    }

    async fn settle(&mut self, delivery: Box<dyn Delivery>, delay: Duration) {
        let settle = match self.rng.u8(..10) {
            0 => return,
            1 => delivery.requeue(),
            2 | 3 => delivery.retry_after(delay),
            4 => delivery.retry(Envelope::new("missing", ""), delay),
            5 => delivery.dead_letter("no"),
            _ => {
                self.soak
                    .finished
                    .borrow_mut()
                    .insert(delivery.envelope().id);
                delivery.ack()
            }
        };
        self.attempt(settle).await;
    }
}

impl Soak {
    /// Shows that the backend still works, and that no job has been lost.
    async fn drain(&self) {
        let mut unfinished = &self.unfinished.take() - &self.finished.take();
        eventually(async || {
            for name in QUEUES {
                let drain = async {
                    self.backend.redrive(name, Select::All).await?;
                    let mut jobs = self.backend.consume(&config(name)).await?;
                    let pause = Duration::from_millis(100);
                    while let Ok(Some(job)) = tokio::time::timeout(pause, jobs.next()).await {
                        let job = job?;
                        unfinished.remove(&job.envelope().id);
                        job.ack().await?;
                    }
                    Ok::<_, Error>(())
                };
                if drain.await.is_err() {
                    return false;
                }
            }
            unfinished.is_empty()
        })
        .await;
    }
}

#[derive(Debug)]
struct Usage {
    channels: usize,
    threads: usize,
    heap_bytes: usize,
}

impl Usage {
    fn now(node: &Node) -> Self {
        let channels = node.control(&["list_channels", "number"]).lines().count();
        let threads = std::fs::read_dir("/proc/self/task").unwrap();
        let names =
            threads.filter_map(|task| std::fs::read_to_string(task.ok()?.path().join("comm")).ok());
        Self {
            channels,
            threads: names.filter(|name| name.trim() != THREAD_NAME).count(),
            heap_bytes: heap_bytes(),
        }
    }
}

#[tokio::test]
#[ignore = "starts RabbitMQ"]
async fn after_random_calls_the_backend_works_and_holds_no_more_than_at_first() {
    let (seed, calls) = (setting("SOAK_SEED", 1), setting("SOAK_CALLS", 100_000));
    println!("seed {seed}");
    let node = Node::start("");
    let proxy = Proxy::start("127.0.0.1".into(), node.port);
    let uri = format!("amqp://guest:guest@{}", proxy.address);
    let soak = Soak {
        backend: RabbitMqBackend::connect(&uri).await.unwrap(),
        proxy,
        unfinished: RefCell::default(),
        finished: RefCell::default(),
    };
    soak.backend.declare(&QUEUES.map(config)).await.unwrap();

    let (mut rng, mut first) = (Rng::with_seed(seed), None);
    for round in 0..ROUNDS {
        let callers = (0..CALLERS).map(|_| Caller {
            soak: &soak,
            rng: rng.fork(),
            // A cut frees what a connection has leaked, so the later rounds go without.
            cuts: round < ROUNDS / 2,
            streams: Vec::new(),
            deliveries: Vec::new(),
        });
        join_all(callers.map(async |mut caller| {
            for _ in 0..calls / ROUNDS / CALLERS {
                caller.call().await;
            }
        }))
        .await;
        soak.drain().await;
        let usage = Usage::now(&node);
        println!("round {round}: {usage:?}");
        let first = first.get_or_insert_with(|| Usage::now(&node));
        // The pools hold as many channels as were ever in use at once, which varies.
        assert!(usage.channels <= first.channels + 40);
        assert!(usage.threads <= first.threads + 3);
        assert!(usage.heap_bytes <= first.heap_bytes + 2_000_000);
    }
}
