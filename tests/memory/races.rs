//! Real threads and real timers, racing with faults, outages, dropped streams and `close`.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::thread;
use std::time::Duration;

use fastrand::Rng;
use futures::StreamExt;
use membroker::{Backend, Error, Fault, MemoryBackend, Op, QueueConfig, QueueStats, Uuid};

use crate::support::*;

const JOBS_PER_PUBLISHER: usize = 60;

fn total(stats: QueueStats) -> usize {
    let unfinished = stats.delayed + stats.deferred + stats.pending + stats.in_flight;
    unfinished + stats.acked + stats.dead_lettered + stats.abandoned + stats.dropped
}

/// Bounds the number of accepted messages from the callers' side.
#[derive(Default)]
struct Ledger {
    /// Calls that may add a message, counted before the call.
    begun: AtomicUsize,
    /// Those that did and did not add one, counted after the call.
    added: AtomicUsize,
    refused: AtomicUsize,
}

impl Ledger {
    /// `adds` tells from the outcome's text whether the call added a message.
    async fn track(
        &self,
        call: impl Future<Output = membroker::Result<()>>,
        adds: fn(&str) -> bool,
    ) -> bool {
        self.begun.fetch_add(1, SeqCst);
        let outcome = call
            .await
            .map_or_else(|error| error.to_string(), |()| "ok".into());
        let added = adds(&outcome);
        if added { &self.added } else { &self.refused }.fetch_add(1, SeqCst);
        added
    }

    fn check(&self, backend: &MemoryBackend) {
        let (at_least, refused) = (self.added.load(SeqCst), self.refused.load(SeqCst));
        let counted = total(backend.stats("q"));
        let at_most = self.begun.load(SeqCst) - refused;
        assert!(
            (at_least..=at_most).contains(&counted),
            "{at_least} <= {counted} <= {at_most}"
        );
    }
}

fn stores_next(outcome: &str) -> bool {
    outcome == "ok" || outcome.contains("after its effect") || outcome.contains("before the ack")
}

fn stores_a_second_copy(outcome: &str) -> bool {
    outcome.contains("before the ack")
}

fn short_delay(rng: &mut Rng) -> Duration {
    Duration::from_micros(rng.u64(0..3) * 500)
}

fn inject_every_fault(backend: &MemoryBackend, rng: &mut Rng) {
    let stores = [Op::Retry, Op::Defer, Op::DeadLetter];
    let others = [Op::Publish, Op::Consume, Op::Ack, Op::Requeue];
    let mut faults = Vec::from(stores.map(|op| Fault::on(op).before_ack()));
    for op in stores.into_iter().chain(others) {
        faults.extend([Fault::on(op), Fault::on(op).after_effect()]);
    }
    for fault in faults {
        backend.inject(fault.randomly(rng.f64() / 5.0, rng.u64(..)));
    }
}

/// Gives the ids that the backend accepted.
async fn publish_all(backend: &MemoryBackend, ledger: &Ledger, mut rng: Rng) -> Vec<Uuid> {
    let mut accepted = Vec::new();
    while accepted.len() < JOBS_PER_PUBLISHER && !backend.is_closed() {
        let job = job("").with_priority(rng.u8(0..3));
        let call = backend.publish(&job, Some(short_delay(&mut rng)));
        if ledger.track(call, stores_next).await {
            accepted.push(job.id);
        }
        thread::yield_now();
    }
    accepted
}

async fn work(backend: &MemoryBackend, ledger: &Ledger, mut rng: Rng) {
    while !backend.is_closed() {
        let queue = QueueConfig::new("q").with_prefetch(rng.u16(0..4));
        let Ok(stream) = backend.consume(&queue).await else {
            thread::yield_now();
            continue;
        };
        let mut stream = stream.take(rng.usize(1..30));
        while let Some(item) = stream.next().await {
            let job = match item {
                Err(Error::Disconnected) => break,
                item => item.unwrap(),
            };
            let delay = short_delay(&mut rng);
            match rng.u8(0..10) {
                0 => drop(job),
                1 => _ = job.requeue().await,
                2 => _ = ledger.track(job.retry_after(delay), stores_next).await,
                3 => _ = ledger.track(job.defer_for(delay), stores_next).await,
                4 => {
                    _ = ledger
                        .track(job.dead_letter("no"), stores_a_second_copy)
                        .await
                }
                _ => _ = job.ack().await,
            }
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Close {
    WhenDrained,
    Midway,
}

fn race(seed: u64, close: Close) {
    println!("seed {seed}");
    let mut rng = Rng::with_seed(seed);
    let builder = if seed % 2 == 0 {
        manual()
    } else {
        MemoryBackend::builder()
    };
    let backend = &builder.requeue_on_drop().build();
    inject_every_fault(backend, &mut rng);
    let (ledger, done) = (&Ledger::default(), &AtomicBool::new(false));

    let accepted: Vec<Uuid> = thread::scope(|scope| {
        let publishers = [rng.fork(), rng.fork()]
            .map(|rng| scope.spawn(move || block_on(publish_all(backend, ledger, rng))));
        for rng in [rng.fork(), rng.fork(), rng.fork()] {
            scope.spawn(move || block_on(work(backend, ledger, rng)));
        }
        scope.spawn(move || {
            while !done.load(SeqCst) {
                ledger.check(backend);
                thread::yield_now();
            }
        });
        let _stop = StopOnDrop { backend, done };

        for published in [10, 40, 70] {
            let far_enough = |backend: &MemoryBackend| total(backend.stats("q")) >= published;
            block_on(backend.wait_until(far_enough)).unwrap();
            let _outage = backend.outage();
            thread::yield_now();
        }
        if close == Close::Midway {
            block_on(backend.close()).unwrap();
        }
        let accepted = publishers
            .map(|publisher| publisher.join().unwrap())
            .concat();
        if close == Close::WhenDrained {
            block_on(backend.wait_drained()).unwrap();
        }
        accepted
    });

    assert_eq!(total(backend.stats("q")), ledger.added.load(SeqCst));
    assert_eq!(
        (backend.stats("q").in_flight, backend.stats("q").abandoned),
        (0, 0)
    );
    if close == Close::WhenDrained {
        let dead = backend
            .dead_letters("q")
            .into_iter()
            .map(|(envelope, _)| envelope);
        let finished = backend.succeeded("q").into_iter().chain(dead);
        let finished: BTreeSet<_> = finished.map(|envelope| envelope.id).collect();
        assert_eq!(finished, BTreeSet::from_iter(accepted));
    }
}

/// Ends the other threads, after a failed assertion too.
struct StopOnDrop<'a> {
    backend: &'a MemoryBackend,
    done: &'a AtomicBool,
}

impl Drop for StopOnDrop<'_> {
    fn drop(&mut self) {
        self.done.store(true, SeqCst);
        block_on(self.backend.close()).unwrap();
    }
}

fn seeds() -> std::ops::Range<u64> {
    0..std::env::var("RACE_SEEDS").map_or(40, |seeds| seeds.parse().unwrap())
}

#[test]
fn under_faults_and_outages_messages_are_conserved_and_every_job_is_finished() {
    seeds().for_each(|seed| race(seed, Close::WhenDrained));
}

#[test]
fn a_close_in_the_thick_of_it_conserves_messages_and_ends_every_worker() {
    seeds().for_each(|seed| race(seed, Close::Midway));
}

/// Each job is published only when the last is done, so one lost wake-up stops everything.
#[test]
fn no_wake_up_is_lost_between_a_publisher_a_timer_a_worker_and_a_wait() {
    // A wait checks once more at its time-out, which would hide a lost wake-up.
    let backend = MemoryBackend::builder().wait_timeout(Duration::MAX).build();
    let mut stream = block_on(consume(&backend, 1));
    let worker = thread::spawn(move || {
        block_on(async {
            while let Some(job) = stream.next().await {
                job.unwrap().ack().await.unwrap();
            }
        });
    });
    block_on(async {
        for round in 1..=2_000 {
            publish_after(&backend, "", Duration::from_micros(round % 4 * 20)).await;
            backend.wait_drained().await.unwrap();
            assert_eq!(backend.stats("q").succeeded as u64, round);
        }
        backend.close().await.unwrap();
    });
    worker.join().unwrap();
}
