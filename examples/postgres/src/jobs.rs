//! The background half of the service.

use std::time::Duration;

use membroker::{Backend, Job, JobError, QueueConfig, Worker};
use serde::{Deserialize, Serialize};
use tokio::sync::watch;
use tokio::task::JoinSet;

use crate::nightly::{self, Nightly};
use crate::{Shop, front_page, orders, outbox};

/// Less than the 30 s that Kubernetes allows.
const GRACE: Duration = Duration::from_secs(25);

#[derive(Serialize, Deserialize)]
pub enum Task {
    Charge { order: i32 },
    RefreshFrontPage,
}

impl Job for Task {
    fn queue() -> QueueConfig {
        QueueConfig::new("jobs")
    }
}

pub async fn handle(shop: Shop, task: Task) -> Result<(), JobError> {
    match task {
        Task::Charge { order } => orders::charge(&shop, order).await,
        Task::RefreshFrontPage => Ok(front_page::refresh(&shop.db).await?),
    }
}

/// Runs the workers and the relay until `stop` is ready, and lets the jobs that are running finish.
pub async fn run(
    shop: Shop,
    broker: impl Backend + Clone,
    stop: impl Future<Output = ()> + Send + 'static,
) -> anyhow::Result<()> {
    broker.declare(&[Task::queue(), Nightly::queue()]).await?;
    let (stopping, _) = watch::channel(false);
    let stopped = || {
        let mut stopping = stopping.subscribe();
        async move { drop(stopping.wait_for(|&is_stopping| is_stopping).await) }
    };
    let worker = |queue| Worker::new(broker.clone(), queue).grace(GRACE);

    let (for_tasks, db) = (shop.clone(), shop.db.clone());
    let tasks = Task::handler(move |task, _| handle(for_tasks.clone(), task));
    let nights = Nightly::handler(move |night, _| {
        let db = db.clone();
        async move { Ok(nightly::run(&db, night).await?) }
    });
    let mut workers = JoinSet::new();
    workers.spawn(worker(Task::queue()).run_until(stopped(), tasks));
    workers.spawn(worker(Nightly::queue()).run_until(stopped(), nights));

    // These end when this set is dropped. The relay can be cut off anywhere, and loses nothing.
    let mut helpers = JoinSet::new();
    helpers.spawn(outbox::relay(shop.db, broker));
    helpers.spawn(async move {
        stop.await;
        stopping.send_replace(true);
    });
    while let Some(ended) = workers.join_next().await {
        ended??;
    }
    Ok(())
}
