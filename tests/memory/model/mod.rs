//! Random scripts run on the backend and on a naive model, which must agree after every step.
//!
//! `MODEL_SEED` and `MODEL_STEPS` choose another seed or a longer run.

mod compare;
mod naive;
mod steps;
mod terms;

use std::cell::Cell;
use std::task::Poll;
use std::time::Duration;

use futures::executor::block_on;
use futures::{FutureExt, StreamExt};
use membroker::{
    Admin, Connection, Delivery, DeliveryStream, Envelope, Error, InjectedFault, MemoryBackend, Op,
    Outage, QueueConfig,
};
use proptest::sample::Index;
use proptest::test_runner::{Config, RngSeed, TestRunner};

use self::compare::{NAMES, tag};
use self::steps::{Script, Step};
use self::terms::*;

const MEAN_SCRIPT_STEPS: usize = 100;

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |value| value.parse().expect(name))
}

#[test]
fn the_backend_agrees_with_a_naive_model_after_every_step() {
    let seed = setting("MODEL_SEED", 1);
    println!("MODEL_SEED={seed}");
    let mut runner = TestRunner::new(Config {
        cases: (setting("MODEL_STEPS", 20_000) / MEAN_SCRIPT_STEPS as u64) as u32,
        rng_seed: RngSeed::Fixed(seed),
        failure_persistence: None,
        ..Config::default()
    });
    let steps = Cell::new(0);
    let outcome = runner.run(&steps::script(MEAN_SCRIPT_STEPS), |script| {
        steps.set(steps.get() + script.steps.len());
        run(script);
        Ok(())
    });
    outcome.unwrap_or_else(|failure| panic!("MODEL_SEED={seed}: {failure}"));
    println!("{} steps agreed", steps.get());
}

fn run(script: Script) {
    let mut builder = MemoryBackend::builder().manual_clock();
    let mut model = naive::Broker::default();
    if script.strict {
        (builder, model.strict) = (builder.strict(), true);
    }
    if script.requeue_on_drop {
        (builder, model.requeue_on_drop) = (builder.requeue_on_drop(), true);
    }
    if let Some(limit) = script.history_limit {
        builder = builder.history_limit(limit);
    }
    if let Some(seconds) = script.ack_timeout {
        builder = builder.ack_timeout(Duration::from_secs(seconds));
        model.ack_timeout = Some(seconds);
    }
    let mut pair = Pair {
        connections: Vec::new(),
        backend: builder.build(),
        model,
        streams: Vec::new(),
        deliveries: Vec::new(),
        outages: Vec::new(),
    };
    for (number, step) in script.steps.into_iter().enumerate() {
        pair.take(step, number);
        compare::everything(&pair.backend, &pair.model, script.history_limit);
    }
}

/// The backend and the model, and each handle with its twin.
struct Pair {
    backend: MemoryBackend,
    connections: Vec<Connection>,
    model: naive::Broker,
    streams: Vec<(DeliveryStream, usize)>,
    deliveries: Vec<(Box<dyn Delivery>, naive::Delivery)>,
    outages: Vec<Outage>,
}

impl Pair {
    fn take(&mut self, step: Step, tag: usize) {
        let Self {
            backend,
            connections,
            model,
            ..
        } = self;
        let connection = model.client.checked_sub(1).map(|index| &connections[index]);
        let client: &dyn Admin = connection.map_or(backend, |connection| connection);
        match step {
            Step::Declare(queues) => {
                let config =
                    |&(q, max): &(usize, u8)| QueueConfig::new(NAMES[q]).with_max_priority(max);
                let configs: Vec<_> = queues.iter().map(config).collect();
                assert_eq!(finish(client.declare(&configs)), model.declare(&queues));
            }
            Step::Publish(job) => {
                let job = Job { tag, ..job };
                let (envelope, delay) = real_job(job);
                let call = match job.hold {
                    true => client.defer(&envelope, delay),
                    false => client.publish(&envelope, Some(delay).filter(|d| !d.is_zero())),
                };
                assert_eq!(finish(call), model.publish(job));
            }
            Step::Consume { queue, prefetch } => {
                let config = QueueConfig::new(NAMES[queue]).with_prefetch(prefetch);
                match (
                    finish(client.consume(&config)),
                    model.consume(queue, prefetch.into()),
                ) {
                    (Ok(stream), Ok(twin)) => self.streams.push((stream, twin)),
                    (real, twin) => assert_eq!(real.map(drop), twin.map(drop)),
                }
            }
            Step::Poll(which) => self.poll(which),
            Step::DropStream(which) => {
                if let Some((_stream, twin)) = pick(&mut self.streams, which) {
                    model.drop_stream(twin);
                }
            }
            Step::Settle(which, Settle::Replace(job)) => {
                self.settle(which, Settle::Replace(Job { tag, ..job }));
            }
            Step::Settle(which, settle) => self.settle(which, settle),
            Step::DropDelivery(which) => {
                if let Some((_delivery, twin)) = pick(&mut self.deliveries, which) {
                    model.drop_delivery(twin);
                }
            }
            Step::Advance(seconds) => {
                backend.advance(Duration::from_secs(seconds));
                model.advance(seconds);
            }
            Step::Wait { drained, queue } => self.look(drained, queue),
            Step::Inject(fault) => {
                backend.inject(real_fault(&fault));
                model.faults.push(fault);
            }
            Step::ClearFaults => {
                backend.clear_faults();
                model.faults.clear();
            }
            Step::BeginOutage => {
                self.outages.push(backend.outage());
                model.begin_outage();
            }
            Step::Crash => {
                self.outages.push(backend.crash());
                model.crash();
            }
            Step::EndOutage => {
                self.outages.pop();
                model.outages = self.outages.len();
            }
            Step::Close => {
                assert_eq!(finish(client.close()), Ok(()));
                model.close();
            }
            Step::Connect => connections.push(backend.connect()),
            Step::Use(which) => model.client = which.index(connections.len() + 1),
            Step::Cut => {
                if let Some(connection) = connection {
                    connection.cut();
                    model.cut();
                }
            }
            Step::Purge(queue) => {
                assert_eq!(finish(client.purge(NAMES[queue])), model.purge(queue))
            }
        }
    }

    fn poll(&mut self, which: Index) {
        if self.streams.is_empty() {
            return;
        }
        let (stream, consumer) = which.get_mut(&mut self.streams);
        let (expected, twin) = self.model.poll(*consumer);
        let polled = match stream.next().now_or_never() {
            None => Polled::Nothing,
            Some(None) => Polled::Ended,
            Some(Some(Err(Error::Disconnected))) => Polled::Disconnected,
            Some(Some(item)) => {
                let delivery = item.unwrap();
                let (tag, redelivered) = (tag(delivery.envelope()), delivery.redelivered());
                self.deliveries.extend(twin.map(|twin| (delivery, twin)));
                Polled::Message { tag, redelivered }
            }
        };
        assert_eq!(polled, expected);
    }

    fn settle(&mut self, which: Index, settle: Settle) {
        let Some((delivery, twin)) = pick(&mut self.deliveries, which) else {
            return;
        };
        let call = match settle {
            Settle::Ack => delivery.ack(),
            Settle::DeadLetter => delivery.dead_letter("no"),
            Settle::Requeue => delivery.requeue(),
            Settle::Replace(job) => match real_job(job) {
                (next, delay) if job.hold => delivery.defer(next, delay),
                (next, delay) => delivery.retry(next, delay),
            },
        };
        assert_eq!(finish(call), self.model.settle(twin, settle));
    }

    /// Lets a wait check once, which may make the clock jump.
    fn look(&mut self, drained: bool, queue: Option<usize>) {
        let Self { backend, model, .. } = self;
        let queue = queue.filter(|&queue| model.exists[queue]);
        let start = || match (drained, queue) {
            (false, None) => backend.wait_idle().boxed(),
            (false, Some(queue)) => backend.wait_idle_on(&[NAMES[queue]]).boxed(),
            (true, None) => backend.wait_drained().boxed(),
            (true, Some(queue)) => backend.wait_drained_on(&[NAMES[queue]]).boxed(),
        };
        // A call may yield before it does anything, but not twice running. So make one yield now.
        while backend.wait_idle_on(&[]).now_or_never().is_some() {}
        let finished = matches!(
            block_on(async { futures::poll!(start()) }),
            Poll::Ready(Ok(()))
        );

        let (mut idle, mut scheduled, mut workers_idle) = (true, false, true);
        for each in 0..NAMES.len() {
            let stats = compare::stats(model, each);
            let busy = stats.pending + stats.in_flight > 0;
            workers_idle &= !(busy && stats.consumers > 0);
            if queue.is_none_or(|queue| queue == each) {
                idle &= !busy;
                scheduled |= stats.delayed + stats.deferred > 0;
            }
        }
        assert_eq!(finished, idle && !(drained && scheduled));
        if drained && idle && scheduled && workers_idle {
            model.advance(model.next_deadline().map_or(0, |due| due - model.now));
        }
    }
}

fn pick<T>(items: &mut Vec<T>, which: Index) -> Option<T> {
    (!items.is_empty()).then(|| items.remove(which.index(items.len())))
}

fn finish<T>(call: impl Future<Output = membroker::Result<T>>) -> Result<T, Failure> {
    block_on(call).map_err(|error| match error {
        Error::ShutDown => Failure::ShutDown,
        Error::Disconnected => Failure::Disconnected,
        Error::Invalid(_) => Failure::Invalid,
        Error::UnknownQueue(_) => Failure::UnknownQueue,
        Error::Backend(source) if source.is::<InjectedFault>() => Failure::Injected,
        other => panic!("unexpected error: {other}"),
    })
}

fn real_job(job: Job) -> (Envelope, Duration) {
    let envelope = Envelope::new(NAMES[job.queue], job.tag.to_string());
    (
        envelope.with_priority(job.priority),
        Duration::from_secs(job.delay),
    )
}

fn real_fault(fault: &Fault) -> membroker::Fault {
    let mut real = membroker::Fault::on(match fault.call {
        Call::Declare => Op::Declare,
        Call::Publish => Op::Publish,
        Call::Defer => Op::Defer,
        Call::Consume => Op::Consume,
        Call::Ack => Op::Ack,
        Call::Retry => Op::Retry,
        Call::DeadLetter => Op::DeadLetter,
        Call::Requeue => Op::Requeue,
    });
    if let Some(queue) = fault.queue {
        real = real.queue(NAMES[queue]);
    }
    real = match fault.times {
        Some(times) => real.times(times),
        None => real.randomly(1.0, 0),
    };
    match fault.effect {
        Effect::None => real.skip(fault.skip),
        Effect::BeforeAck => real.skip(fault.skip).before_ack(),
        Effect::Full => real.skip(fault.skip).after_effect(),
    }
}
