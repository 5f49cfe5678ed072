//! An apalis worker on the fake, through a retry, a lost ack, an outage and a day's wait.
//!
//! Run it with `cargo run --manifest-path examples/apalis/Cargo.toml`.

mod adapter;

use std::sync::{Arc, Mutex};
use std::time::Duration;

use apalis::prelude::{Attempt, BoxDynError, Data, WorkerBuilder, WorkerBuilderExt};
use membroker::{Backend, Envelope, Fault, MemoryBackend, Op, QueueConfig};
use serde::{Deserialize, Serialize};

use crate::adapter::Jobs;

const QUEUE: &str = "emails";
const DAY: Duration = Duration::from_secs(24 * 3600);

#[derive(Serialize, Deserialize)]
struct Email {
    to: String,
}

/// Who has been sent an email.
type Outbox = Arc<Mutex<Vec<String>>>;

async fn send(email: Email, attempt: Attempt, outbox: Data<Outbox>) -> Result<(), BoxDynError> {
    if email.to == "busy" && attempt.current() == 1 {
        return Err("the mailbox is busy".into());
    }
    outbox.lock().unwrap().push(email.to);
    Ok(())
}

#[tokio::main(flavor = "current_thread", start_paused = true)]
async fn main() -> Result<(), BoxDynError> {
    let broker = MemoryBackend::builder().strict().build();
    let queue = QueueConfig::new(QUEUE);
    broker.declare(std::slice::from_ref(&queue)).await?;

    let outbox = Outbox::default();
    let worker = WorkerBuilder::new("mailer")
        .backend(Jobs::new(broker.clone(), queue))
        .catch_panic()
        .data(outbox.clone())
        .build(send);
    let worker = tokio::spawn(worker.run());

    let enqueue = async |to: &str, delay| {
        let email = Envelope::json(QUEUE, &Email { to: to.into() })?;
        broker.publish(&email, delay).await
    };
    let sent = async || {
        broker.wait_drained().await?;
        Ok::<_, BoxDynError>(std::mem::take(&mut *outbox.lock().unwrap()))
    };

    // A handler that fails is tried again.
    enqueue("busy", None).await?;
    assert_eq!(sent().await?, ["busy"]);
    assert_eq!(broker.succeeded(QUEUE)[0].attempt, 2);

    // A lost ack runs the job twice, as it would in production.
    broker.inject(Fault::on(Op::Ack));
    enqueue("twice", None).await?;
    assert_eq!(sent().await?, ["twice", "twice"]);

    // A job that comes due in an outage runs once the broker is back.
    enqueue("patient", Some(Duration::from_secs(10))).await?;
    let outage = broker.outage();
    tokio::time::sleep(Duration::from_secs(300)).await;
    assert_eq!(broker.pending(QUEUE), 1);
    drop(outage);
    assert_eq!(sent().await?, ["patient"]);

    // A day passes at once.
    let scheduled_at = broker.elapsed();
    enqueue("tomorrow", Some(DAY)).await?;
    assert_eq!(sent().await?, ["tomorrow"]);
    assert_eq!((broker.elapsed() - scheduled_at).as_secs(), DAY.as_secs());

    // What is no email becomes a dead letter, and does not stop the worker.
    broker
        .publish(&Envelope::new(QUEUE, "not JSON"), None)
        .await?;
    assert!(sent().await?.is_empty());
    assert_eq!(broker.dead_letters(QUEUE).len(), 1);

    broker.close().await?;
    tokio::time::timeout(Duration::from_secs(60), worker).await???;
    for event in broker.history() {
        println!("{event}");
    }
    Ok(())
}
