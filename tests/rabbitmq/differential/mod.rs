//! Random scripts, run step by step on the strict fake and on RabbitMQ, which must agree on every
//! error and every delivery. `DIFFERENTIAL_SEEDS` asks for more scripts.

mod admin;
mod cut;

use std::time::Duration;

use fastrand::Rng;
use futures::{FutureExt, StreamExt};
use membroker::{
    Backend, Delivery, DeliveryStream, Envelope, Error, EventKind, MemoryBackend, QueueConfig,
    RabbitMqBackend, Result,
};

use crate::proxy::Proxy;
use crate::support::*;

const STEPS: usize = 150;
const DELAY: Duration = Duration::from_millis(4);

/// One of a thing for each side.
struct Twins<T> {
    fake: T,
    real: T,
}

struct Consumer {
    streams: Twins<DeliveryStream>,
    queue: String,
    /// The length of the fake's history when it started.
    since: usize,
}

struct Run {
    rng: Rng,
    fake: MemoryBackend,
    real: RabbitMqBackend,
    proxy: Proxy,
    /// The last is never declared.
    queues: [Queue; 3],
    markers: Queue,
    consumers: Vec<Consumer>,
    deliveries: Vec<Twins<Box<dyn Delivery>>>,
    compared: usize,
}

#[track_caller]
fn agree<T>(fake: Result<T>, real: Result<T>) -> Option<Twins<T>> {
    let kind = |outcome: &Result<T>| outcome.as_ref().err().map(std::mem::discriminant);
    assert_eq!(
        kind(&fake),
        kind(&real),
        "fake: {:?}, real: {:?}",
        fake.as_ref().err(),
        real.as_ref().err()
    );
    Some(Twins {
        fake: fake.ok()?,
        real: real.ok()?,
    })
}

fn take<T>(rng: &mut Rng, items: &mut Vec<T>) -> Option<T> {
    (!items.is_empty()).then(|| items.remove(rng.usize(..items.len())))
}

impl Run {
    async fn new(seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        let (real, proxy) = connect_through_proxy("").await;
        let fake = MemoryBackend::builder().strict().manual_clock().build();
        let queues = [(); 3].map(|()| Queue::undeclared());
        let configs = [0, 1].map(|n| queues[n].config().with_max_priority(rng.u8(0..4)));
        agree(fake.declare(&configs).await, real.declare(&configs).await);
        let markers = Queue::declared(&real).await;
        Self {
            rng,
            fake,
            real,
            proxy,
            queues,
            markers,
            consumers: Vec::new(),
            deliveries: Vec::new(),
            compared: 0,
        }
    }

    fn queue(&mut self) -> &Queue {
        &self.queues[[0, 0, 0, 0, 0, 0, 0, 1, 1, 2][self.rng.usize(..10)]]
    }

    fn job(&mut self, step: usize) -> Envelope {
        let priority = [0, 0, 0, 1, 2, 3, 255][self.rng.usize(..7)];
        self.queue().job(&step.to_string()).with_priority(priority)
    }

    /// Equal delays of one priority keep their order, so once a marker is through, so is `job`.
    async fn let_pass(&self, job: &Envelope, delay: Duration) {
        if !delay.is_zero() {
            self.fake.advance(delay);
            // On the job's own rungs, which are those of its queue's maximum for a level above it.
            let priority = match self.fake.queue_config(&job.queue) {
                Some(config) if job.priority < 32 => job.priority.min(config.max_priority),
                _ => job.priority,
            };
            let marker = self.markers.job("").with_priority(priority);
            self.real.defer(&marker, delay).await.unwrap();
            let mut stream = self.real.consume(&self.markers.config()).await.unwrap();
            next(&mut stream).await.ack().await.unwrap();
        }
    }

    async fn step(&mut self, step: usize) {
        match self.rng.u8(..100) {
            0..25 => {
                let job = self.job(step);
                let delay = if self.rng.u8(..4) == 0 {
                    DELAY
                } else {
                    Duration::ZERO
                };
                println!(
                    "{step}: publish at {} after {delay:?} to {}",
                    job.priority, job.queue
                );
                agree(
                    self.fake.defer(&job, delay).await,
                    self.real.defer(&job, delay).await,
                );
                self.let_pass(&job, delay).await;
            }
            25..32 => {
                let prefetch = [0, 1, 1, 1, 2, 2, 3][self.rng.usize(..7)];
                let config = self.queue().config();
                let config = (self.fake.queue_config(&config.name).unwrap_or(config))
                    .with_prefetch(prefetch);
                println!("{step}: consume {config:?}");
                self.consume(&config).await;
            }
            32..67 if !self.consumers.is_empty() => {
                let index = self.rng.usize(..self.consumers.len());
                self.poll(index).await;
            }
            67..92 => self.settle(step).await,
            92..98 => self.drop_stream(step),
            98 => self.cut().await,
            _ => {}
        }
    }

    /// Says whether there was a delivery.
    async fn poll(&mut self, index: usize) -> bool {
        let Twins { fake, real } = &mut self.consumers[index].streams;
        // Twice, because the fake now and then yields before a redelivery.
        let Some(fake) = fake
            .next()
            .now_or_never()
            .or_else(|| fake.next().now_or_never())
        else {
            let extra = real.next().now_or_never();
            assert!(extra.is_none(), "only RabbitMQ delivered {extra:?}");
            return false;
        };
        let fake = fake.unwrap().unwrap();
        println!("stream {index} yields {:?}", fake.envelope().payload);
        let real = next(real).await;
        assert_eq!(
            (fake.envelope(), fake.redelivered()),
            (real.envelope(), real.redelivered())
        );
        self.deliveries.push(Twins { fake, real });
        self.compared += 1;
        true
    }

    fn has_rival_with_room(&self, queue: &str) -> bool {
        let stats = self.fake.stats(queue);
        stats.consumers > 1 && stats.pending == 0
    }

    async fn consume(&mut self, config: &QueueConfig) {
        let streams = agree(
            self.fake.consume(config).await,
            self.real.consume(config).await,
        );
        let (queue, since) = (config.name.clone(), self.fake.history().len());
        self.consumers.extend(streams.map(|streams| Consumer {
            streams,
            queue,
            since,
        }));
    }

    fn drop_stream(&mut self, step: usize) {
        let Some(consumer) = take(&mut self.rng, &mut self.consumers) else {
            return;
        };
        // A known difference: RabbitMQ can hand a rival the unread messages in the order in which
        // they had arrived, which is not their queue order if one was a redelivery.
        let history = self.fake.history();
        let had_redelivery = history[consumer.since..]
            .iter()
            .any(|event| event.kind == EventKind::Requeued);
        if had_redelivery && self.has_rival_with_room(&consumer.queue) {
            return self.consumers.push(consumer);
        }
        println!("{step}: drop a stream of {}", consumer.queue);
    }

    async fn settle(&mut self, step: usize) {
        let Some(twins) = take(&mut self.rng, &mut self.deliveries) else {
            return;
        };
        // A known difference: a full consumer that no message has passed by goes last when it
        // regains room on the fake, and keeps its place on RabbitMQ.
        if self.has_rival_with_room(&twins.fake.envelope().queue) {
            return self.deliveries.push(twins);
        }
        let Twins { fake, real } = twins;
        let (choice, successor) = (self.rng.u8(..9), self.job(step));
        // On its own queue, a successor's release would race the ack that follows its publish.
        let elsewhere = successor.queue != fake.envelope().queue;
        let delay = if elsewhere { DELAY } else { Duration::ZERO };
        println!(
            "{step}: settle {:?} in way {choice}",
            fake.envelope().payload
        );
        let settle = async |delivery: Box<dyn Delivery>| match choice {
            0 | 1 => delivery.requeue().await,
            2 => delivery.retry(successor.clone(), delay).await,
            3 => delivery.retry_after(Duration::ZERO).await,
            4 => delivery.defer_for(Duration::ZERO).await,
            5 => delivery.dead_letter("no").await,
            6 => Ok(()),
            _ => delivery.ack().await,
        };
        agree(settle(fake).await, settle(real).await);
        self.let_pass(&successor, delay).await;
    }

    async fn cut(&mut self) {
        println!("cut");
        // A round trip, so that earlier drops have been dealt with.
        let mut watcher = self.real.consume(&self.markers.config()).await.unwrap();
        drop(self.fake.outage());
        self.proxy.cut();
        assert!(matches!(
            in_time(watcher.next()).await,
            Some(Err(Error::Disconnected))
        ));
        for consumer in self.consumers.drain(..) {
            let Twins { mut fake, mut real } = consumer.streams;
            agree(
                fake.next().await.unwrap(),
                in_time(real.next()).await.unwrap(),
            );
        }
        for queue in &self.queues[..2] {
            queue.comes_to_rest(self.fake.pending(&queue.0)).await;
        }
    }

    /// Compares all that is left.
    async fn finish(&mut self) {
        for index in 0..2 {
            let config = self.queues[index].config().with_prefetch(0);
            self.consume(&config).await;
            assert_eq!(
                self.fake.dead_letters(&config.name),
                self.real.dead_letters(&config.name).await.unwrap()
            );
        }
        for index in 0..self.consumers.len() {
            while self.poll(index).await {}
        }
        // Which shows that RabbitMQ has no message more than the fake.
        self.cut().await;
    }
}

async fn compare_scripts(step: impl AsyncFn(&mut Run, usize)) {
    let seeds = setting("DIFFERENTIAL_SEEDS", 20);
    let mut compared = 0;
    for seed in 0..seeds {
        println!("seed {seed}");
        let mut run = Run::new(seed).await;
        for number in 0..STEPS {
            step(&mut run, number).await;
        }
        run.finish().await;
        compared += run.compared;
    }
    println!("{compared} results agreed");
    assert!(compared as u64 > 10 * seeds);
}

#[tokio::test]
#[ignore = "needs RabbitMQ"]
async fn the_strict_fake_and_rabbitmq_deliver_the_same_in_the_same_order() {
    compare_scripts(Run::step).await;
}
