//! In a binary of its own, because it sets the process's subscriber.
#![cfg(feature = "tracing")]

use std::io::{self, Write};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures::StreamExt;
use membroker::{Backend, Envelope, MemoryBackend, QueueConfig};

/// Collects the log, and calls the backend while it does so.
#[derive(Clone)]
struct Capture {
    text: Arc<Mutex<Vec<u8>>>,
    backend: MemoryBackend,
}

impl Write for Capture {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        assert_eq!(self.backend.queue_names(), ["q"]);
        self.text.lock().unwrap().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[tokio::test]
async fn each_event_is_traced_outside_the_lock_and_without_its_payload() {
    let backend = MemoryBackend::builder()
        .manual_clock()
        .history_limit(0)
        .build();
    let capture = Capture {
        text: Arc::default(),
        backend: backend.clone(),
    };
    let writer = capture.clone();
    let subscriber = tracing_subscriber::fmt().with_env_filter("membroker=debug");
    subscriber
        .without_time()
        .with_writer(move || writer.clone())
        .init();

    let job = Envelope::new("q", "secret").with_header("token", "secret");
    backend
        .publish(&job, Some(Duration::from_secs(2)))
        .await
        .unwrap();
    backend.advance(Duration::from_secs(3));
    let mut jobs = backend.consume(&QueueConfig::new("q")).await.unwrap();
    jobs.next()
        .await
        .unwrap()
        .unwrap()
        .dead_letter("two\nlines")
        .await
        .unwrap();

    let text = String::from_utf8(capture.text.lock().unwrap().clone()).unwrap();
    let about = format!("queue=\"q\" id={} attempt=1", job.id);
    assert_eq!(
        text.lines().collect::<Vec<_>>(),
        [
            format!("DEBUG membroker: published at=0ns {about} delay=2s"),
            format!("DEBUG membroker: released at=2s {about}"),
            format!("DEBUG membroker: delivered at=3s {about}"),
            format!("DEBUG membroker: dead-lettered at=3s {about} reason=\"two\\nlines\""),
        ]
    );
}
