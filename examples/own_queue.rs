//! Explores code that talks to its queue through a trait of its own, by implementing that trait on a `Process`.
//!
//! Run it with `cargo run --example own_queue`.
//!
//! This queue has a visibility time-out: a job that is not deleted in time goes to the next receiver. The
//! adapter keeps each delivery under a receipt, and a timer puts it back. The explorer finds a send that
//! outlasts the time-out. A test of your own would use plain `Explorer::thorough()`, and expect a pass.
//!
//! If your trait can also send a job, call `process.publish` for that. If it can extend a job's visibility,
//! replace the timer.
//!
//! The adapter differs from a real visibility time-out in one way. After a crash or a lost connection, the
//! job comes back at once, and not when its time is up.

use futures::StreamExt;
use membroker::explore::{Explorer, Mishap, Process, effect};
use membroker::{
    Backend, BoxedError, Bytes, Delivery, Envelope, Error, QueueConfig, async_trait, runtime,
};
use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::Duration;

// Production code, which stays as it is.
struct Message {
    receipt: u64,
    body: Bytes,
}

#[async_trait]
trait Queue: Send + Sync {
    async fn receive(&self, visibility: Duration) -> Result<Message, BoxedError>;
    async fn delete(&self, receipt: u64) -> Result<(), BoxedError>;
}

async fn serve<F: Future>(queue: impl Queue, send: impl Fn(Bytes) -> F) -> Result<(), BoxedError> {
    loop {
        let message = queue.receive(Duration::from_secs(300)).await?;
        send(message.body).await;
        queue.delete(message.receipt).await?;
    }
}

// The adapter.
struct Explored {
    process: Process,
    received: Arc<Mutex<BTreeMap<u64, Box<dyn Delivery>>>>,
    receipts: AtomicU64,
}

#[async_trait]
impl Queue for Explored {
    async fn receive(&self, visibility: Duration) -> Result<Message, BoxedError> {
        // One job for each call, so that no other waits unseen in a prefetch buffer.
        let mut jobs = self
            .process
            .consume(&QueueConfig::new("emails").with_prefetch(1))
            .await?;
        let job = jobs.next().await.ok_or(Error::ShutDown)??;
        let (receipt, body) = (
            self.receipts.fetch_add(1, SeqCst),
            job.envelope().payload.clone(),
        );
        self.received.lock().unwrap().insert(receipt, job);

        let received = Arc::clone(&self.received);
        runtime::spawn(async move {
            runtime::sleep(visibility).await;
            // A strict backend puts back a delivery that is dropped.
            received.lock().unwrap().remove(&receipt);
        });
        Ok(Message { receipt, body })
    }

    async fn delete(&self, receipt: u64) -> Result<(), BoxedError> {
        let job = self.received.lock().unwrap().remove(&receipt);
        match job {
            Some(job) => Ok(job.ack().await?),
            None => Ok(()), // The receipt has run out, and the job is somebody else's.
        }
    }
}

async fn search() -> String {
    // A crash would also send the email twice, and would be found first.
    let found = Explorer::thorough()
        .only([Mishap::Slow])
        .check(async |run| {
            run.backend().declare(&[QueueConfig::new("emails")]).await?;
            run.backend()
                .publish(&Envelope::new("emails", "welcome"), None)
                .await?;
            let sent = Arc::new(AtomicU64::new(0));
            for name in ["mailer-1", "mailer-2"] {
                let sent = Arc::clone(&sent);
                run.supervise(name, move |process| {
                    let queue = Explored {
                        process,
                        received: Arc::default(),
                        receipts: AtomicU64::new(0),
                    };
                    let sent = Arc::clone(&sent);
                    serve(queue, move |_| {
                        let sent = Arc::clone(&sent);
                        effect("smtp/send", async move { sent.fetch_add(1, SeqCst) })
                    })
                });
            }
            run.finish().await?;
            (sent.load(SeqCst) == 1)
                .then_some(())
                .ok_or("the email was sent twice".into())
        });
    found
        .await
        .expect_err("the explorer finds the bug")
        .to_string()
}

#[tokio::main(flavor = "current_thread", start_paused = true)]
async fn main() {
    println!("{}", search().await);
}

#[tokio::test(start_paused = true)]
async fn a_slow_send_outlasts_the_visibility_time_out() {
    let report = search().await;
    assert!(
        report.contains("fails if `smtp/send` takes longer than about 5m"),
        "{report}"
    );
}
