//! Processes with default settings, on a strict fake that times acks out as RabbitMQ does.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::future::pending;
use std::pin::pin;
use std::time::Duration;

use futures::channel::oneshot;
use futures::future::{join_all, select};
use membroker::{
    Backend, Connection, Envelope, EventKind, MemoryBackend, QueueConfig, Worker, runtime,
};

use super::take;
use crate::support::*;

const RESTART: Duration = Duration::from_secs(5);

/// One start of a process.
struct Life {
    connection: Connection,
    killer: oneshot::Sender<()>,
}

/// A job's payload is its length in milliseconds, or `poison`, or `hang`.
pub struct Fleet {
    pub backend: MemoryBackend,
    lives: RefCell<BTreeMap<usize, Life>>,
    pub deaths: Cell<usize>,
    pub runs: Cell<usize>,
}

/// Runs `size` processes beside `script`, until that ends.
pub fn with_fleet(size: usize, script: impl AsyncFnOnce(&Fleet)) {
    // With no limit in real time, which a large fleet can exceed on a busy machine.
    futures::executor::block_on(runtime::paused(async {
        let builder = MemoryBackend::builder().strict();
        let backend = builder.ack_timeout(30 * MINUTE).build();
        declare(&backend, "q").await;
        let fleet = Fleet {
            backend,
            lives: RefCell::default(),
            deaths: Cell::new(0),
            runs: Cell::new(0),
        };
        let processes = join_all((0..size).map(|number| fleet.supervise(number)));
        select(processes, pin!(script(&fleet))).await;
    }));
}

impl Fleet {
    async fn supervise(&self, number: usize) {
        loop {
            let (connection, (killer, killed)) = (self.backend.connect(), oneshot::channel());
            let worker = Worker::new(connection.clone(), QueueConfig::new("q"));
            let life = Life {
                connection: connection.clone(),
                killer,
            };
            self.lives.borrow_mut().insert(number, life);
            let handler = async |job: Envelope| {
                self.runs.set(self.runs.get() + 1);
                match &*text(&job) {
                    "poison" => self.kill(number),
                    "hang" => {}
                    millis => return take(MILLI * millis.parse()?).await,
                }
                pending().await
            };
            {
                // The connection goes before the worker is dropped, as in a real death.
                let work = pin!(worker.run(&handler));
                select(killed, work).await;
                connection.close().await.unwrap();
            }
            runtime::sleep(RESTART).await;
        }
    }

    pub fn kill(&self, number: usize) {
        if let Some(life) = self.lives.borrow_mut().remove(&number) {
            life.killer.send(()).unwrap();
            self.deaths.set(self.deaths.get() + 1);
        }
    }

    /// Kills the process 3 s after each start, until `end`.
    pub async fn crash_loop(&self, number: usize, end: Duration) {
        while self.backend.elapsed() < end {
            runtime::sleep(3 * SECOND).await;
            self.kill(number);
            runtime::sleep(RESTART).await;
        }
    }

    pub fn cut(&self, number: usize) {
        self.lives.borrow()[&number].connection.cut();
    }

    /// Sends `count` jobs of that length, `apart` from each other.
    pub async fn send(&self, count: u32, length: Duration, apart: Duration) {
        for number in 0..count {
            let millis = length.as_millis().to_string();
            publish_after(&self.backend, &millis, apart * number).await;
        }
    }

    /// The time within which 99 in 100 healthy jobs have been acked, from when each was due.
    /// `Duration::MAX` if fewer have. It is printed too, for `--nocapture`.
    pub fn time_for_99_in_100(&self) -> Duration {
        let (mut due, mut took) = (BTreeMap::new(), BTreeMap::new());
        for event in self.backend.history() {
            let id = event.envelope.id;
            match event.kind {
                _ if text(&event.envelope).parse::<u32>().is_err() => {}
                EventKind::Published => {
                    due.insert(id, event.at + event.delay.unwrap_or_default());
                    took.insert(id, Duration::MAX);
                }
                EventKind::Succeeded => drop(took.insert(id, event.at - due[&id])),
                _ => {}
            }
        }
        let mut times = Vec::from_iter(took.into_values());
        times.sort();
        let time = times[(times.len() * 99).div_ceil(100) - 1];
        println!(
            "99 in 100 of {} jobs: {time:.1?}; {} runs, {} deaths, {} dead letters",
            times.len(),
            self.runs.get(),
            self.deaths.get(),
            self.backend.stats("q").dead_lettered,
        );
        time
    }

    #[track_caller]
    pub fn assert_all_succeed(&self, jobs: usize, within: Duration) {
        let (time, stats) = (self.time_for_99_in_100(), self.backend.stats("q"));
        assert_eq!((stats.succeeded, stats.dead_lettered), (jobs, 0));
        assert!(time <= within, "99 in 100 took {time:?}");
    }
}
