//! Plain, delayed and retried jobs, with a record of each, while a test does harm to the broker.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant, UNIX_EPOCH};

use futures::StreamExt;
use membroker::{Backend, Delivery, Envelope, Error, QueueConfig, RabbitMqBackend, Result, Uuid};
use tokio::task::JoinHandle;
use tokio::time::sleep;

/// After a crash, a quorum queue can wait three minutes before it sends a message on again.
const RECOVERY_PATIENCE: Duration = Duration::from_secs(480);
const PUBLISHERS: usize = 6;
const DELAY: Duration = Duration::from_secs(1);
const PAUSE: Duration = Duration::from_millis(20);

#[derive(Default)]
struct Record {
    confirmed: Mutex<BTreeSet<Uuid>>,
    /// How often each job has had its last run.
    finished: Mutex<BTreeMap<Uuid, usize>>,
    /// Those of each kind, by `Kind as usize`.
    finished_by_kind: [AtomicUsize; 3],
    /// The longest time from the publish of a delayed job to its first run.
    slowest_delay: Mutex<Duration>,
    lasting_errors: Mutex<Vec<Error>>,
    stopping: AtomicBool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Plain,
    Delayed,
    Retried,
}

pub const KINDS: [Kind; 3] = [Kind::Plain, Kind::Delayed, Kind::Retried];

impl Record {
    fn note(&self, outcome: Result<()>) {
        if let Some(error) = outcome.err().filter(|error| !error.is_transient()) {
            self.lasting_errors.lock().unwrap().push(error);
        }
    }

    async fn publish(&self, backend: &RabbitMqBackend, queue: &str, kind: Kind) {
        while !self.stopping.load(SeqCst) {
            let job = Envelope::new(queue, [kind as u8]);
            let job = job.with_header("sent", now().as_millis().to_string());
            match backend
                .publish(&job, (kind == Kind::Delayed).then_some(DELAY))
                .await
            {
                Ok(()) => drop(self.confirmed.lock().unwrap().insert(job.id)),
                failure => self.note(failure),
            }
            sleep(PAUSE).await;
        }
    }

    async fn handle(&self, delivery: Box<dyn Delivery>) -> Result<()> {
        let job = delivery.envelope();
        let kind = KINDS[usize::from(job.payload[0])];
        if kind == Kind::Retried && job.attempt == 1 {
            return delivery.retry_after(DELAY).await;
        }
        let runs = {
            let mut finished = self.finished.lock().unwrap();
            *finished
                .entry(job.id)
                .and_modify(|runs| *runs += 1)
                .or_insert(1)
        };
        if kind == Kind::Delayed && runs == 1 {
            let sent = Duration::from_millis(job.headers["sent"].parse().unwrap());
            let mut slowest = self.slowest_delay.lock().unwrap();
            *slowest = now().saturating_sub(sent).max(*slowest);
        }
        self.finished_by_kind[kind as usize].fetch_add(1, SeqCst);
        delivery.ack().await
    }

    async fn work(&self, backend: &RabbitMqBackend, queue: &QueueConfig) {
        loop {
            match backend.consume(queue).await {
                Ok(jobs) => {
                    let handle = async |job: Result<_>| match job {
                        Ok(job) => self.note(self.handle(job).await),
                        Err(error) => self.note(Err(error)),
                    };
                    jobs.for_each_concurrent(None, handle).await;
                }
                Err(error) => self.note(Err(error)),
            }
            sleep(PAUSE).await;
        }
    }
}

pub struct Workload {
    record: Arc<Record>,
    publishers: Vec<JoinHandle<()>>,
    worker: JoinHandle<()>,
}

impl Workload {
    /// Needs a runtime with threads, since starting a node blocks the test's own.
    pub async fn start(backend: &RabbitMqBackend, queue: QueueConfig) -> Self {
        backend.declare(std::slice::from_ref(&queue)).await.unwrap();
        let record = Arc::new(Record::default());
        let publishers = (KINDS.into_iter().cycle().take(PUBLISHERS)).map(|kind| {
            let (record, backend, queue) = (record.clone(), backend.clone(), queue.name.clone());
            tokio::spawn(async move { record.publish(&backend, &queue, kind).await })
        });
        let publishers = publishers.collect();
        let (shared, backend) = (record.clone(), backend.clone());
        Self {
            worker: tokio::spawn(async move { shared.work(&backend, &queue).await }),
            publishers,
            record,
        }
    }

    /// Waits until 100 more jobs of each of these kinds are finished.
    pub async fn makes_progress(&self, kinds: &[Kind]) {
        let count = |&kind: &Kind| self.record.finished_by_kind[kind as usize].load(SeqCst);
        let counts = || Vec::from_iter(kinds.iter().map(count));
        let (start, before) = (Instant::now(), counts());
        let is_ahead = || (counts().iter().zip(&before)).all(|(now, before)| *now >= before + 100);
        assert!(
            comes_true(is_ahead).await,
            "from {before:?} to only {:?}",
            counts()
        );
        println!("{kinds:?} moved on in {:.0?}", start.elapsed());
    }

    pub async fn loses_nothing(self) {
        let record = &self.record;
        record.stopping.store(true, SeqCst);
        for publisher in self.publishers {
            publisher.await.unwrap();
        }
        let confirmed = record.confirmed.lock().unwrap().clone();
        let missing = || {
            let finished = record.finished.lock().unwrap();
            (confirmed.iter().filter(|id| !finished.contains_key(id))).count()
        };
        let start = Instant::now();
        comes_true(|| missing() == 0).await;
        self.worker.abort();
        let runs = record.finished.lock().unwrap().clone().into_values();
        println!(
            "{} confirmed, {} lost, {} duplicates; the last came {:.0?} after the load ended",
            confirmed.len(),
            missing(),
            runs.map(|runs| runs - 1).sum::<usize>(),
            start.elapsed(),
        );
        let slowest = *record.slowest_delay.lock().unwrap();
        println!("the slowest delay of {DELAY:?} took {slowest:.0?}");
        assert_eq!(missing(), 0);
        let errors = record.lasting_errors.lock().unwrap();
        assert!(errors.is_empty(), "a worker would stop on {:?}", errors[0]);
    }
}

fn now() -> Duration {
    UNIX_EPOCH.elapsed().unwrap()
}

async fn comes_true(is_so: impl Fn() -> bool) -> bool {
    let start = Instant::now();
    while !is_so() && start.elapsed() < RECOVERY_PATIENCE {
        sleep(PAUSE).await;
    }
    is_so()
}
