//! A small shop to watch in the dashboard, with jobs that fail, are deferred and are scheduled.
//!
//! `cargo run --example dashboard --features dashboard` serves it at port 7070, until Ctrl+C. Add
//! `-- 0` for any free port.

use std::error::Error;
use std::time::Duration;

use futures::future::try_join5;
use membroker::{Backend, Envelope, Job, JobError, MemoryBackend, QueueConfig, Worker, runtime};
use serde::{Deserialize, Serialize};

const SECOND: Duration = Duration::from_secs(1);
const CUSTOMERS: [&str; 5] = ["ada", "bo", "chen", "dara", "eli"];
const GOODS: [&str; 4] = ["teapot", "oolong, 200 g", "linen apron", "cast-iron pan"];

#[derive(Serialize, Deserialize)]
struct Order {
    order: u32,
    email: String,
    items: Vec<String>,
    cents: u32,
}

impl Job for Order {
    fn queue() -> QueueConfig {
        QueueConfig::new("orders")
    }
}

#[derive(Serialize, Deserialize)]
#[serde(tag = "send", rename_all = "snake_case")]
enum Email {
    Receipt { order: u32, to: String },
    ReviewRequest { order: u32, to: String },
}

impl Job for Email {
    fn queue() -> QueueConfig {
        QueueConfig::new("emails").with_prefetch(4)
    }
}

#[derive(Serialize, Deserialize)]
struct Shipment {
    order: u32,
    items: Vec<String>,
}

impl Job for Shipment {
    fn queue() -> QueueConfig {
        QueueConfig::new("shipments").with_prefetch(2)
    }
}

/// Takes the payment, and sends the jobs that follow. Their ids are derived from the order's, so if
/// this runs twice, their handlers can tell that they have copies.
async fn take_order(broker: &impl Backend, order: Order, job: Envelope) -> Result<(), JobError> {
    work_for(100..700).await;
    let Order {
        order,
        email,
        items,
        ..
    } = order;
    match (order % 17, order % 5, job.attempt) {
        (3, ..) => return Err(JobError::permanent("the card was declined")),
        (7, ..) => return Err("the fraud check answered 503 Service Unavailable".into()),
        (_, 0, 1) => return Err("the payment gateway timed out".into()),
        _ => {}
    }
    let receipt = Email::Receipt {
        order,
        to: email.clone(),
    };
    let review = Email::ReviewRequest { order, to: email };
    for (name, next, delay) in [
        ("shipment", Shipment { order, items }.envelope()?, None),
        ("receipt", receipt.envelope()?, None),
        ("review", review.envelope()?, Some(3_600 * SECOND)),
    ] {
        broker
            .publish(&next.with_id(job.derive_id(name)), delay)
            .await?;
    }
    Ok(())
}

async fn send_email(_: Email, _: Envelope) -> Result<(), JobError> {
    work_for(50..400).await;
    Ok(())
}

async fn ship(shipment: Shipment, job: Envelope) -> Result<(), JobError> {
    if shipment.order % 4 == 0 && job.deferrals == 0 {
        // It is out of stock, which is no fault of the job's.
        return Err(JobError::defer(20 * SECOND));
    }
    work_for(600..2_400).await;
    Ok(())
}

async fn resize_photo(_: Envelope) -> Result<(), JobError> {
    work_for(1_500..3_500).await;
    Ok(())
}

async fn work_for(millis: std::ops::Range<u64>) {
    runtime::sleep(Duration::from_millis(fastrand::u64(millis))).await;
}

async fn visit(broker: &impl Backend, order: u32) -> membroker::Result<()> {
    let customer = CUSTOMERS[fastrand::usize(..CUSTOMERS.len())];
    let items = fastrand::choose_multiple(GOODS.map(String::from), fastrand::usize(1..=2));
    let (email, cents) = (
        format!("{customer}@example.com"),
        fastrand::u32(900..12_000),
    );
    let job = Order {
        order,
        email,
        items,
        cents,
    }
    .envelope()?;
    let job = job.with_header("trace-id", format!("{:016x}", fastrand::u64(..)));
    broker.publish(&job, None).await?;

    if order % 25 == 1 {
        for _ in 0..8 {
            let photo = Envelope::new(
                "photos",
                b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\0\0\x04\0\0\0\x03\0",
            );
            broker.publish(&photo, None).await?;
        }
        // Nothing consumes this queue, and the dashboard points that out.
        let entry = Envelope::new("audit", format!("{customer} uploaded 8 photos"));
        broker.publish(&entry, None).await?;
    }
    Ok(())
}

async fn customers(broker: &impl Backend) -> membroker::Result<()> {
    for order in 1_001.. {
        match visit(broker, order).await {
            Err(error) if error.is_transient() => eprintln!("turned a customer away: {error}"),
            outcome => outcome?,
        }
        work_for(100..1_800).await;
    }
    Ok(())
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let port = std::env::args()
        .nth(1)
        .map_or(Ok(7070), |port| port.parse())?;
    let backend = MemoryBackend::builder().history_limit(100_000).build();
    let dashboard = backend.dashboard(port)?;
    println!("The shop's queues are at {}", dashboard.url());

    let worker = |queue| Worker::new(backend.clone(), queue).max_attempts(3);
    try_join5(
        worker(Order::queue()).run(Order::handler(|order, job| {
            take_order(&backend, order, job)
        })),
        worker(Email::queue()).run(Email::handler(send_email)),
        worker(Shipment::queue()).run(Shipment::handler(ship)),
        worker(QueueConfig::new("photos").with_prefetch(1)).run(resize_photo),
        customers(&backend),
    )
    .await?;
    Ok(())
}
