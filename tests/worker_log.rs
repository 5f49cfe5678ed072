//! In a binary of its own, because it sets the process's subscriber.
#![cfg(feature = "tracing")]

use std::io::{self, Write};
use std::sync::mpsc::{Sender, channel};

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

#[tokio::test]
async fn a_worker_logs_each_failure_and_subscription_but_no_payload() {
    let (sender, log) = channel();
    let subscriber = tracing_subscriber::fmt().with_env_filter("membroker::worker=info");
    subscriber.with_writer(move || Log(sender.clone())).init();

    let (backend, job) = (MemoryBackend::new(), Envelope::new("q", "secret"));
    backend.inject(Fault::on(Op::Consume));
    let worker = Worker::new(backend.clone(), QueueConfig::new("q")).max_attempts(2);
    let drained = async {
        backend.publish(&job, None).await.unwrap();
        backend.wait_drained().await.unwrap();
    };
    runtime::paused(worker.run_until(drained, async |_| Err("no".into())))
        .await
        .unwrap();

    let text = String::from_utf8(log.try_iter().flatten().collect()).unwrap();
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
