//! How a worker recovers, on any broker. The fake runs these in paused time, and RabbitMQ in real.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::pin::pin;
use std::time::Duration;

use futures::FutureExt;
use futures::channel::oneshot;
use futures::future::{Either, Shared, join_all, pending, select, try_join_all};
use membroker::{Admin, Backend, Envelope, JobError, QueueConfig, Worker, runtime};

const COUNT_HEADER: &str = "membroker-interruptions";
const PATIENCE: Duration = Duration::from_secs(240);
/// With the default, a poison job takes about a day to end.
const MOST_INTERRUPTIONS: u32 = 3;

/// A broker with one declared queue.
pub trait Broker {
    type Client: Admin + Clone;

    /// A new connection, as a process that starts has.
    async fn connect(&self) -> Self::Client;

    fn config(&self) -> QueueConfig;
}

/// Ready once it has been opened.
struct Gate {
    opener: Cell<Option<oneshot::Sender<()>>>,
    opened: Shared<oneshot::Receiver<()>>,
}

impl Gate {
    fn new() -> Self {
        let (opener, opened) = oneshot::channel();
        let (opener, opened) = (Cell::new(Some(opener)), opened.shared());
        Self { opener, opened }
    }

    fn open(&self) {
        self.opener.take();
    }

    async fn passed(&self) {
        let _ = self.opened.clone().await;
    }
}

async fn in_time<T>(work: impl Future<Output = T>) -> T {
    let outcome = runtime::timeout(PATIENCE, work).await;
    outcome.expect("the worker did not get there")
}

pub async fn fill(broker: &impl Broker, payloads: impl Iterator<Item = String>) {
    let (client, queue) = (broker.connect().await, broker.config().name);
    let jobs = Vec::from_iter(payloads.map(|payload| Envelope::new(&queue, payload)));
    for some in jobs.chunks(100) {
        let publishes = some.iter().map(|job| client.publish(job, None));
        try_join_all(publishes).await.unwrap();
    }
    client.close().await.unwrap();
}

pub fn numbered(count: usize) -> impl Iterator<Item = String> {
    (0..count).map(|number| number.to_string())
}

/// Runs a worker until `death`. Its connection then goes before anything of it is polled or dropped.
async fn live<F: Future<Output = Result<(), JobError>>>(
    broker: &impl Broker,
    death: impl Future,
    handler: impl Fn(Envelope) -> F,
) {
    let client = broker.connect().await;
    let worker = Worker::new(client.clone(), broker.config());
    let worker = pin!(worker.max_interruptions(MOST_INTERRUPTIONS).run(handler));
    if let Either::Right((outcome, _)) = select(pin!(death), worker).await {
        panic!("the worker ended by itself: {outcome:?}");
    }
    client.close().await.unwrap();
}

/// Crashes a worker once `jobs` handlers are running at the same time.
pub async fn crash_with_running(broker: &impl Broker, jobs: usize) {
    let (started, all_started) = (Cell::new(0), Gate::new());
    let handler = |_| {
        if started.replace(started.get() + 1) + 1 == jobs {
            all_started.open();
        }
        pending()
    };
    in_time(live(broker, all_started.passed(), handler)).await;
}

/// Works until `jobs` different jobs have succeeded, each of which takes `length`.
pub async fn work_off(broker: &impl Broker, jobs: usize, length: Duration) {
    let (done, all_done) = (RefCell::new(BTreeSet::new()), Gate::new());
    let handler = async |job: Envelope| {
        runtime::sleep(length).await;
        done.borrow_mut().insert(job.id);
        if done.borrow().len() == jobs {
            all_done.open();
        }
        Ok(())
    };
    let client = broker.connect().await;
    let worker = Worker::new(client.clone(), broker.config());
    let work = worker.run_until(all_done.passed(), &handler);
    in_time(work).await.unwrap();
    assert_eq!(
        client.depth(&broker.config().name).await.unwrap().pending,
        0
    );
    client.close().await.unwrap();
}

/// The neighbours are still running at the first two deaths, and are done before the third.
pub async fn poison_is_the_only_dead_letter(
    broker: &impl Broker,
    neighbours: usize,
    workers: usize,
) {
    let (before, after) = (neighbours / 2, neighbours - neighbours / 2);
    let poison = std::iter::once("poison".to_owned());
    fill(
        broker,
        numbered(before).chain(poison).chain(numbered(after)),
    )
    .await;

    let (deaths, two_deaths, all_done) = (Cell::new(0), Gate::new(), Gate::new());
    let done = RefCell::new(BTreeSet::new());
    let supervise = async |_| {
        loop {
            let death = Gate::new();
            let handler = async |job: Envelope| {
                if job.payload == "poison" {
                    if deaths.get() >= 2 {
                        all_done.passed().await;
                    }
                    runtime::sleep(Duration::from_millis(300)).await;
                    death.open();
                    return pending().await;
                }
                two_deaths.passed().await;
                done.borrow_mut().insert(job.id);
                if done.borrow().len() == neighbours {
                    all_done.open();
                }
                Ok(())
            };
            live(broker, death.passed(), &handler).await;
            if deaths.replace(deaths.get() + 1) == 1 {
                two_deaths.open();
            }
        }
    };
    let (client, queue) = (broker.connect().await, broker.config().name);
    let outcome = async {
        loop {
            runtime::sleep(Duration::from_millis(100)).await;
            let dead = client.list_dead_letters(&queue, 10).await.unwrap();
            assert!(
                dead.iter().all(|(job, _)| job.payload == "poison"),
                "{dead:?}"
            );
            if !dead.is_empty() && done.borrow().len() == neighbours {
                return;
            }
        }
    };
    let fleet = join_all((0..workers).map(&supervise));
    in_time(select(pin!(outcome), fleet)).await;
    // It can be counted for a death at which it had not started, or miss one in a crowd.
    assert!((3..=6).contains(&deaths.get()), "{deaths:?}");
}

/// Every worker is stopped with `running` handlers, which outlast its grace period, and as many jobs
/// again that a rate limit has kept from starting.
pub async fn deploys_cost_nothing(broker: &impl Broker, running: usize, deploys: usize) {
    let jobs = 2 * running;
    fill(broker, numbered(jobs)).await;
    for _ in 0..deploys {
        let (started, enough) = (Cell::new(0), Gate::new());
        let handler = |_| {
            if started.replace(started.get() + 1) + 1 == running {
                enough.open();
            }
            pending()
        };
        let client = broker.connect().await;
        let worker = Worker::new(client.clone(), broker.config())
            .rate_limit(1, Duration::from_millis(20))
            .grace(Duration::from_millis(10));
        let work = worker.run_until(enough.passed(), handler);
        in_time(work).await.unwrap();
        client.close().await.unwrap();
    }
    none_is_counted(broker, jobs).await;
}

/// Each worker stops as its first job starts, while the others are on their way to it.
pub async fn brief_workers_raise_no_count(broker: &impl Broker, waiting: usize, workers: usize) {
    fill(broker, numbered(waiting)).await;
    for _ in 0..workers {
        let (client, started) = (broker.connect().await, Gate::new());
        let job = Envelope::new(broker.config().name, "one more");
        client.publish(&job, None).await.unwrap();
        let handler = |_| {
            started.open();
            async { Ok(()) }
        };
        let worker = Worker::new(client.clone(), broker.config()).max_interruptions(0);
        let work = worker.run_until(started.passed(), handler);
        in_time(work).await.unwrap();
        // With no interruption allowed, a single count would have made one.
        let depth = client.depth(&job.queue).await.unwrap();
        assert_eq!(depth.dead_letters, 0, "on `{}`", job.queue);
        client.close().await.unwrap();
    }
    none_is_counted(broker, waiting).await;
}

async fn none_is_counted(broker: &impl Broker, jobs: usize) {
    let client = broker.connect().await;
    let mut stream = client.consume(&broker.config()).await.unwrap();
    for _ in 0..jobs {
        let job = in_time(futures::StreamExt::next(&mut stream)).await;
        let job = job.unwrap().unwrap();
        let envelope = job.envelope();
        let is_counted = job.redelivered() || envelope.headers.contains_key(COUNT_HEADER);
        assert!(!is_counted && envelope.attempt == 1, "{job:?}");
        job.ack().await.unwrap();
    }
    client.close().await.unwrap();
}
