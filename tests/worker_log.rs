//! In a binary of its own, because subscribers affect the whole process.
#![cfg(any(feature = "tracing", feature = "rabbitmq"))]

use std::io::{self, Write};
use std::sync::mpsc::{Sender, channel};
use std::time::Duration;

use membroker::{Backend, Envelope, Fault, MemoryBackend, Op, QueueConfig, Worker, runtime};

struct Log(Sender<Vec<u8>>);

impl Write for Log {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0
            .send(bytes.to_vec())
            .map(|()| bytes.len())
            .map_err(io::Error::other)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// What is logged on this thread while `work` runs on a paused clock.
fn log_of(work: impl Future<Output = membroker::Result<()>>) -> String {
    let (sender, log) = channel();
    let subscriber = tracing_subscriber::fmt()
        .with_env_filter("membroker::worker=info,worker_log=info")
        .without_time()
        .with_writer(move || Log(sender.clone()));
    let run = || futures::executor::block_on(runtime::paused(work));
    tracing::subscriber::with_default(subscriber.finish(), run).unwrap();
    String::from_utf8(log.try_iter().flatten().collect()).unwrap()
}

#[test]
fn a_worker_logs_each_failure_and_subscription_but_no_payload() {
    let (backend, job) = (MemoryBackend::new(), Envelope::new("q", "secret"));
    backend.inject(Fault::on(Op::Consume));
    let worker = Worker::new(backend.clone(), QueueConfig::new("q")).max_attempts(2);
    let drained = async {
        backend.publish(&job, None).await.unwrap();
        backend.wait_drained().await.unwrap();
    };
    let text = log_of(worker.run_until(drained, async |_| Err("no".into())));
    let lines = text
        .lines()
        .filter_map(|line| line.split_once("membroker::worker: "));
    let about = format!("queue=\"q\" id={} attempt=1", job.id);
    let last_about = about.replace("attempt=1", "attempt=2");
    assert_eq!(
        Vec::from_iter(lines.map(|(_, line)| line)),
        [
            "a call to the broker failed queue=\"q\" cause=\"backend failed: injected fault on Consume, no effect\" pause=100ms",
            "subscribed queue=\"q\"",
            &format!("a job failed, and will be retried {about} cause=\"no\""),
            &format!("giving up on a job {last_about} cause=\"no\""),
        ]
    );
}

#[test]
fn each_handler_and_hook_runs_in_the_span_of_its_own_job() {
    let (backend, jobs) = (
        MemoryBackend::new(),
        ["a", "b"].map(|name| Envelope::new("q", name)),
    );
    let worker = Worker::new(backend.clone(), QueueConfig::new("q"))
        .on_outcome(|job, _, _| tracing::info!("outcome of {:?}", job.payload))
        .on_dead_letter(async |job, _| {
            runtime::sleep(Duration::from_secs(1)).await;
            tracing::info!("hook of {:?}", job.payload);
            Ok(())
        });
    let handler = |job: Envelope| {
        tracing::info!("call of {:?}", job.payload);
        async move {
            runtime::sleep(Duration::from_secs(1)).await;
            tracing::info!("poll of {:?}", job.payload);
            Err("no".into())
        }
    };
    let drained = async {
        for job in &jobs {
            backend.publish(job, None).await.unwrap();
        }
        backend.wait_drained().await.unwrap();
        tracing::info!("done");
    };
    let text = log_of(worker.max_attempts(2).run_until(drained, handler));

    let mut expected = vec![" INFO worker_log: done".to_owned()];
    for Envelope { id, payload, .. } in &jobs {
        for (attempt, places) in [(1, "call poll outcome"), (2, "call poll outcome hook")] {
            let span = format!("job{{queue=\"q\" id={id} attempt={attempt}}}");
            let line = |place| format!(" INFO {span}: worker_log: {place} of {payload:?}");
            expected.extend(places.split(' ').map(line));
        }
    }
    let mut lines = Vec::from_iter(text.lines().filter(|line| line.contains("worker_log")));
    lines.sort();
    expected.sort();
    assert_eq!(lines, expected);
}

#[test]
fn a_panic_in_on_outcome_is_logged_and_changes_nothing_for_the_job() {
    let backend = MemoryBackend::builder().survive_panics().build();
    let worker = Worker::new(backend.clone(), QueueConfig::new("q"));
    let worker = worker.on_outcome(|_, _, _| panic!("no such metric"));
    let drained = async {
        let job = Envelope::new("q", "");
        backend.publish(&job, None).await.unwrap();
        backend.wait_drained().await.unwrap();
    };
    let text = log_of(worker.run_until(drained, async |_| Ok(())));
    assert!(text.contains("`on_outcome` panicked") && text.contains("no such metric"));
    assert_eq!(backend.succeeded("q")[0].attempt, 1);
}

#[test]
fn a_worker_warns_of_a_job_from_its_third_interruption() {
    let backend = MemoryBackend::new();
    let text = log_of(async {
        for count in ["1", "2"] {
            let job = Envelope::new("q", "").with_header("membroker-interruptions", count);
            backend.publish(&job, None).await?;
        }
        drop(backend.crash());
        let drained = async { backend.wait_drained().await.unwrap() };
        let worker = Worker::new(backend.clone(), QueueConfig::new("q"));
        worker.run_until(drained, async |_| Ok(())).await
    });
    let lines = Vec::from_iter(text.lines().filter(|line| line.contains("unsettled")));
    let [second, third] = lines[..] else {
        panic!("{text}")
    };
    assert!(
        second.contains("INFO") && second.contains("interruption 2"),
        "{text}"
    );
    assert!(
        third.contains("WARN") && third.contains("interruption 3, so it waits"),
        "{text}"
    );
}

#[test]
fn a_worker_logs_each_job_that_it_does_not_run_again() {
    for (away, words) in [
        (1, "is left to that run"),
        (100, "had succeeded, and is acked"),
    ] {
        let backend = MemoryBackend::new();
        let trouble = async {
            backend
                .publish(&Envelope::new("q", ""), None)
                .await
                .unwrap();
            runtime::sleep(Duration::from_secs(20)).await;
            let outage = backend.outage();
            runtime::sleep(Duration::from_secs(away)).await;
            drop(outage);
            backend.wait_drained().await.unwrap();
        };
        let worker = Worker::new(backend.clone(), QueueConfig::new("q"));
        let text = log_of(worker.run_until(trouble, async |_| {
            runtime::sleep(Duration::from_secs(60)).await;
            Ok(())
        }));
        assert_eq!(text.matches(words).count(), 1, "{text}");
    }
}
